"""Turns calls into jobs for the pool that serves their environment."""

from __future__ import annotations

import secrets
from collections.abc import Iterable

from envwire import InvalidRequest, hints, wire
from envwire.v1 import envwire_pb2 as pb
from envwire_server.pool.job import Caller, Job, Traits
from envwire_server.pool.pool import Pool
from envwire_server.worker.link import address_of


class Router:
    def __init__(self) -> None:
        self.routes: dict[str, tuple[Pool, Traits]] = {}
        self._pinned: dict[str, frozenset[str]] = {}
        self._pools: list[Pool] = []

    def add(self, pool: Pool, environments: Iterable[Traits]) -> None:
        self._pools.append(pool)
        for traits in environments:
            self.routes[traits.name] = pool, traits
            self._pinned[traits.name] = _pinned_kinds(traits)

    def submit(self, call: pb.Call, caller: Caller) -> Job | bytes:
        """A queued job, which `dispatch` sets going, or else the reply itself."""
        kind = call.WhichOneof("request")
        if kind == "list_environments":
            listing = pb.ListEnvironmentsResponse(environments=[traits.spec for _, traits in self.routes.values()])
            return pb.StreamResponse(replies=[pb.Reply(id=call.id, list_environments=listing)]).SerializeToString()
        if kind is None:
            return wire.error_frame(call.id, InvalidRequest("the call has no request that this server knows"))
        address = address_of(call, kind)
        name, episode_id = address.environment, address.episode_id
        if name not in self.routes:
            return wire.error_frame(call.id, hints.unknown("environment", name, self.routes))
        if not episode_id:
            address.episode_id = episode_id = secrets.token_hex(12)
        pool, traits = self.routes[name]
        episode = hash(episode_id) if kind in self._pinned[name] else None
        job = Job(call.id, call.SerializeToString(), caller, traits, episode)
        pool.place(job)
        return job

    def dispatch(self) -> None:
        for pool in self._pools:
            pool.dispatch()


def _pinned_kinds(traits: Traits) -> frozenset[str]:
    """The calls that go to their episode's worker. For overlapping calls, that is only a way to spread them."""
    on_an_instance = frozenset({"reset", "step", "checkpoint", "release"})
    if traits.overlaps or traits.runs_once:
        return on_an_instance | {"score", "reveal"}
    return frozenset() if traits.spec.branching == pb.BRANCHING_PURE else on_an_instance
