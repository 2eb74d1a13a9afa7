"""Turns calls into jobs for the pool that serves their environment."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from envwire import InvalidRequest, hints, wire
from envwire.v1 import envwire_pb2 as pb
from envwire_server.pool.job import Caller, Job, Traits
from envwire_server.pool.pool import Pool

_ON_AN_INSTANCE = frozenset({pb.CALL_KIND_RESET, pb.CALL_KIND_STEP, pb.CALL_KIND_CHECKPOINT, pb.CALL_KIND_RELEASE})
_ON_AN_ENVIRONMENT = _ON_AN_INSTANCE | {pb.CALL_KIND_SCORE, pb.CALL_KIND_REVEAL}


class Route(NamedTuple):
    pool: Pool
    traits: Traits
    pinned_kinds: frozenset[int]
    """The calls that go to their episode's worker. For overlapping calls, that is only a way to spread them."""


class Router:
    def __init__(self) -> None:
        self.routes: dict[str, Route] = {}
        self._pools: list[Pool] = []

    def add(self, pool: Pool, environments: Iterable[Traits]) -> None:
        self._pools.append(pool)
        for traits in environments:
            pinned: frozenset[int] = frozenset() if traits.spec.branching == pb.BRANCHING_PURE else _ON_AN_INSTANCE
            if traits.overlaps or traits.runs_once:
                pinned = _ON_AN_ENVIRONMENT
            self.routes[traits.name] = Route(pool, traits, pinned)

    def submit(self, call: pb.Call, caller: Caller) -> Job | bytes:
        """A queued job, which `dispatch` sets going, or else the reply itself."""
        route, kind = self.routes.get(call.environment), call.kind
        if route is None or kind not in _ON_AN_ENVIRONMENT:
            return self._answer_here(call)
        pool, traits, pinned_kinds = route
        episode = hash(call.episode_id) if kind in pinned_kinds else None
        job = Job(call.id, call.SerializeToString(), caller, traits, episode)
        pool.place(job)
        return job

    def dispatch(self) -> None:
        for pool in self._pools:
            pool.dispatch()

    def _answer_here(self, call: pb.Call) -> bytes:
        if call.kind == pb.CALL_KIND_LIST_ENVIRONMENTS:
            listing = pb.Reply(id=call.id, environments=[route.traits.spec for route in self.routes.values()])
            return pb.StreamResponse(replies=[listing]).SerializeToString()
        if call.kind not in _ON_AN_ENVIRONMENT:
            return wire.error_frame(call.id, InvalidRequest("the call has no kind that this server knows"))
        return wire.error_frame(call.id, hints.unknown("environment", call.environment, self.routes))
