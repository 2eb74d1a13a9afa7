"""Turns calls into jobs for the pool that serves their environment."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Iterable
from typing import Any, NamedTuple

from envwire import InvalidRequest, frames, hints
from envwire.v1 import envwire_pb2 as pb
from envwire_server.gateway.traffic import Traffic
from envwire_server.pool.job import Caller, Job, Traits
from envwire_server.pool.pool import Pool

_ON_AN_INSTANCE = frozenset({pb.CALL_KIND_RESET, pb.CALL_KIND_STEP, pb.CALL_KIND_CHECKPOINT, pb.CALL_KIND_RELEASE})
_ON_AN_ENVIRONMENT = _ON_AN_INSTANCE | {pb.CALL_KIND_SCORE, pb.CALL_KIND_REVEAL}
_KIND_AND_ENVIRONMENT = operator.itemgetter(1, 2)


class Route(NamedTuple):
    pool: Pool
    traits: Traits
    traffic: Traffic
    pinned_kinds: frozenset[int]
    """The calls that go to their episode's worker. For overlapping calls, that is only a way to spread them."""


class Router:
    def __init__(self) -> None:
        self.routes: dict[str, Route] = {}
        self.pools: list[Pool] = []

    def add(self, pool: Pool, environments: Iterable[Traits]) -> None:
        self.pools.append(pool)
        for traits in environments:
            pinned: frozenset[int] = frozenset() if traits.spec.branching == pb.BRANCHING_PURE else _ON_AN_INSTANCE
            if traits.overlaps or traits.runs_once:
                pinned = _ON_AN_ENVIRONMENT
            self.routes[traits.name] = Route(pool, traits, Traffic(), pinned)

    def submit(self, calls: Iterable[frames.Call], caller: Caller) -> tuple[list[Job], list[frames.Reply]]:
        """Queued jobs, which `dispatch` sets going, and the replies to the calls that need no worker."""
        jobs: list[Job] = []
        replies: list[frames.Reply] = []
        for (kind, name), alike in itertools.groupby(calls, _KIND_AND_ENVIRONMENT):
            if name not in self.routes or kind not in _ON_AN_ENVIRONMENT:
                replies += [self._answer_here(call[0], kind, name) for call in alike]
                continue
            pool, traits, traffic, pinned_kinds = self.routes[name]
            is_pinned, watched = kind in pinned_kinds, traffic.watch(kind, caller)
            group = [Job(call, watched, traits, hash(call[3]) if is_pinned else None) for call in alike]
            pool.place(group)
            jobs += group
        return jobs, replies

    def cancel(self, job: Job) -> None:
        job.cancel()
        self.routes[job.traits.name].pool.withdraw_cancelled()

    def dispatch(self) -> None:
        for pool in self.pools:
            pool.dispatch()

    def environment_statuses(self) -> list[pb.EnvironmentStatus]:
        """Any thread may ask."""
        statuses = []
        for name, (pool, _, traffic, _) in self.routes.copy().items():
            calls = sum(sum(histogram.counts) for histogram in traffic.seconds.copy().values())
            cache: dict[str, Any] = dict(pool.counters.cache.get(name, ()))
            errors = dict(traffic.errors)
            statuses.append(pb.EnvironmentStatus(name=name, pool=pool.name, calls=calls, errors=errors, **cache))
        return statuses

    def _answer_here(self, call_id: int, kind: int, name: str) -> frames.Reply:
        if kind == pb.CALL_KIND_LIST_ENVIRONMENTS:
            routes = [self.routes[name]] if name in self.routes else self.routes.values()
            specs = [route.traits.spec for route in routes]
            return frames.detailed_reply(call_id, pb.ReplyDetails(environments=specs))
        if kind not in _ON_AN_ENVIRONMENT:
            return frames.error_reply(call_id, InvalidRequest("the call has no kind that this server knows"))
        return frames.error_reply(call_id, hints.unknown("environment", name, self.routes))
