"""Answers calls for a set of environments. Every runtime is a way to drive this."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import os
import time
from collections.abc import Callable, Coroutine, Iterator
from typing import Any, Protocol

from envwire import EnvwireError, frames
from envwire_server.worker import engines, failures, forked
from envwire_server.worker.added.engine import wrap
from envwire_server.worker.assignment import Assignment, Entry
from envwire_server.worker.cache import Cache
from envwire_server.worker.call import Call, Draft
from envwire_server.worker.forking import ForkSource
from envwire_server.worker.instances import LocalSource
from envwire_server.worker.loading import load
from envwire_server.worker.pace import TO_EVENT_LOOP, Blocking, Overlapping, Pace, Scope, hand_over
from envwire_server.worker.receipts import Receipts
from envwire_server.worker.rules import Rules
from envwire_server.worker.seal import Position, Sealer

Answer = Callable[[Call], Coroutine[Any, Any, Draft]]

_RECENT_SECONDS = 30.0
_FORKED_CALLS_AT_ONCE = min(max(2 * (os.cpu_count() or 1), 8), 32)


class Runtime(Protocol):
    """What the stepper needs of whoever drives it."""

    may_fork: bool

    def run_async(self, work: Coroutine[Any, Any, Any]) -> object:
        """Run this to its end on the event loop that `async` environments will use."""

    def announce(self) -> Scope:
        """See `Overlapping`."""

    def detach(self) -> None:
        """In a forked child, close the descriptors that belong to the worker."""

    def failed(self, cause: BaseException) -> None:
        """The exception behind the error that the running call is about to get."""


class Stepper:
    def __init__(self, assignment: Assignment, runtime: Runtime) -> None:
        self.cache = Cache(assignment.bounds)
        self._recent_seals = recent = dict[bytes, Position]()
        self._next_forgetting = 0.0
        self.served = {each.name: Served(each, assignment, runtime, self.cache, recent) for each in assignment.entries}
        self._sealers = {served.blueprint.fingerprint: served.sealer for served in self.served.values()}

    def answer(self, row: frames.Call) -> Coroutine[Any, Any, Draft]:
        """Admits the call at once, and runs it when the coroutine is driven."""
        served = self.served[row[2]]
        try:
            return served.answer(served.rules.admit(row))
        except EnvwireError as error:
            return _refuse(row[0], error)

    def seal(self, at: Position) -> bytes:
        return self._sealers[at.fingerprint].seal(at)

    def drop_idle(self) -> None:
        self.cache.drop_idle()
        if time.monotonic() > self._next_forgetting:  # Those of cancelled calls never come back.
            self._next_forgetting = time.monotonic() + _RECENT_SECONDS
            self._recent_seals.clear()

    def take_counts(self) -> dict[str, dict[str, int]]:
        return {name: counts for name, served in self.served.items() if (counts := served.counts.take())}

    def chores(self) -> Iterator[Coroutine[Any, Any, None]]:
        """What is to be done between calls, driven as a call is."""
        while self.cache.discarded:
            kept = self.cache.discarded.popleft()
            yield _close(kept.pace, kept.close)

    def last_chores(self) -> Iterator[Coroutine[Any, Any, None]]:
        self.cache.clear()
        yield from self.chores()
        for served in self.served.values():
            pace = served.local_pace
            yield _close(pace, functools.partial(pace.run, None, served.blueprint.prototype.close))
            if served.blueprint.additions:
                yield _close(served.signals_pace, served.blueprint.additions.close)


class Served:
    """One environment with all that serves it."""

    def __init__(
        self, entry: Entry, assignment: Assignment, runtime: Runtime, cache: Cache, recent_seals: dict[bytes, Position]
    ) -> None:
        self.blueprint = blueprint = load(entry, runtime.run_async)
        self.spec, self._reveal, self._runtime = blueprint.spec, assignment.reveal, runtime
        overlapping = Overlapping(entry.name, assignment.bounds.timeout, runtime.announce)
        self.local_pace: Pace = overlapping if blueprint.is_async else Blocking()
        forks = self.spec.branching == "fork" and runtime.may_fork and forked.SUPPORTED
        self.pace: Pace = overlapping if forks else self.local_pace
        self.sealer = Sealer(entry.keys, entry.name, blueprint.fingerprint, recent_seals)
        engine = self._fork_engine(assignment, cache) if forks else self._local_engine(cache)
        self.counts = engine.counts
        engine = wrap(engine, blueprint, self.pace, overlapping, cache)
        self.rules = Rules(blueprint, engine, self.pace, self.sealer, assignment.reveal)
        self.answer: Answer = self._answer
        if forks:
            self.answer = functools.partial(self._answer_from_forks, asyncio.Semaphore(_FORKED_CALLS_AT_ONCE))
        elif self.spec.branching == "none":
            self.answer = functools.partial(Receipts(entry.name, self.pace, self.sealer).once, self._answer)
        if self.pace.overlaps:
            self.answer = functools.partial(_on_event_loop, self.answer)
        self.signals_pace = overlapping if blueprint.additions and blueprint.additions.waits else self.pace
        self.overlaps = self.signals_pace.overlaps
        """Its calls end on the event loop, and leave the worker free."""

    async def _answer(self, call: Call) -> Draft:
        try:
            return await self.rules.methods[call.kind](call)
        except failures.ProcessDied:
            raise
        except (Exception, SystemExit) as cause:
            self._runtime.failed(cause)
            return frames.error_reply(call.id, failures.typed(self.spec.name, cause, self._reveal))

    async def _answer_from_forks(self, seats: asyncio.Semaphore, call: Call) -> Draft:
        async with seats:  # Or a burst would start more processes than the timeout has cores for.
            for _ in range(2):
                with contextlib.suppress(failures.ProcessDied):
                    return await self._answer(call)
        return frames.error_reply(call.id, failures.crashed(self.spec.name, "twice"))

    def _local_engine(self, cache: Cache) -> engines.Engine:
        blueprint, pace = self.blueprint, self.pace
        if self.spec.branching == "pure":
            return engines.Pure(blueprint, pace)
        source = LocalSource(blueprint, pace, cache)
        if self.spec.branching == "none":
            return engines.Leased(blueprint, pace, source, cache)
        if self.spec.branching == "copy":
            return engines.Snapshotted(blueprint, pace, source, cache, cache.instances, cache.snapshots)
        return engines.Replayed(blueprint, pace, source, cache, cache.instances)

    def _fork_engine(self, assignment: Assignment, cache: Cache) -> engines.Engine:
        local = LocalSource(self.blueprint, self.local_pace, cache)
        template = forked.Host(local, assignment.reveal, self._runtime.detach)
        source = ForkSource(template, self.pace, cache, assignment.bounds)
        return engines.Snapshotted(self.blueprint, self.pace, source, cache, cache.processes, cache.processes)


async def _refuse(call_id: int, error: EnvwireError) -> Draft:
    return frames.error_reply(call_id, error)


async def _on_event_loop(answer: Answer, call: Call) -> Draft:
    await hand_over(TO_EVENT_LOOP)
    return await answer(call)


async def _close(pace: Pace, close: Callable[[], Coroutine[Any, Any, None]]) -> None:
    if pace.overlaps:
        await hand_over(TO_EVENT_LOOP)
    try:
        await close()
    except (Exception, SystemExit) as error:
        failures.log.warning("close() raised %s", failures.describe(error, in_full=False))
