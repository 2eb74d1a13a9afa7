"""The ways in which a state gets its next one: pure, live by replay and snapshots, or on a lease."""

from __future__ import annotations

import time
from collections import OrderedDict
from collections.abc import Awaitable, Sequence
from dataclasses import asdict, dataclass
from typing import Any, cast

from envwire import EnvironmentFailed, InvalidState, StateLost, Unavailable, values, wire
from envwire.errors import HistoryNeeded
from envwire.v1 import envwire_pb2 as pb
from envwire_server.worker import failures, recording
from envwire_server.worker.cache import Cache, Shelf
from envwire_server.worker.call import Call
from envwire_server.worker.instances import Instance, Snapshot, Source
from envwire_server.worker.loading import Blueprint
from envwire_server.worker.pace import Pace
from envwire_server.worker.recording import Outcome
from envwire_server.worker.seal import Position

_REMEMBERED_STATES = 50_000


@dataclass(slots=True)
class CacheCounts:
    """Since they were last taken."""

    cache_hits: int = 0
    cache_misses: int = 0
    replayed_steps: int = 0

    def take(self) -> dict[str, int]:
        if not (self.cache_hits or self.cache_misses or self.replayed_steps):
            return {}
        taken = asdict(self)
        self.cache_hits = self.cache_misses = self.replayed_steps = 0
        return taken


class Engine:
    """Each method records the environment's answer in the new position."""

    def __init__(self, blueprint: Blueprint, pace: Pace) -> None:
        self._blueprint, self._name, self._pace = blueprint, blueprint.spec.name, pace
        self.counts = CacheCounts()

    async def reset(self, at: Position) -> Outcome:
        raise NotImplementedError

    async def step(self, call: Call) -> Outcome:
        raise NotImplementedError

    async def checkpoint(self, call: Call) -> None:
        pass

    def release(self, at: Position) -> None:
        pass


class Pure(Engine):
    async def reset(self, at: Position) -> Outcome:
        answer = await self._pace.run(None, self._blueprint.prototype.reset, at.task, at.seed)
        return recording.record(answer, at)

    async def step(self, call: Call) -> Outcome:
        answer = await self._pace.run(None, self._blueprint.prototype.step, values.unpack(call.at.hidden), call.action)
        return recording.record(answer, call.to)


class Live(Engine):
    """An instance leaves its shelf to step, and returns only on success: a failed action enters no history."""

    def __init__(self, blueprint: Blueprint, pace: Pace, source: Source, cache: Cache, shelf: Shelf) -> None:
        super().__init__(blueprint, pace)
        self._source, self._cache, self._shelf = source, cache, shelf

    async def reset(self, at: Position) -> Outcome:
        instance = await self._source.instance()
        try:
            outcome = await instance.reset(at)
        except BaseException:
            self._cache.discard(instance)
            raise
        self._keep(instance, at)
        return outcome

    async def step(self, call: Call) -> Outcome:
        if instance := self._take(call.at):
            self.counts.cache_hits += 1
        else:
            instance = await self._miss(call)
            self.counts.cache_misses += 1
        try:
            outcome = await instance.step(call.action, call.to)
        except BaseException:
            self._cache.discard(instance)
            raise
        self._keep(instance, call.to)
        return outcome

    def release(self, at: Position) -> None:
        if instance := self._take(at):
            self._source.retire(instance)

    async def _miss(self, call: Call) -> Instance:
        raise NotImplementedError

    def _take(self, at: Position) -> Instance | None:
        instance: Any = self._shelf.take(at.actions + at.fingerprint)
        if instance is not None and instance.results != at.results:  # The same actions once went another way.
            self._shelf.put(at.actions + at.fingerprint, instance)
            return None
        return instance  # type: ignore[no-any-return]

    def _keep(self, instance: Instance, at: Position) -> None:
        if at.ended:
            self._source.retire(instance)
        else:
            self._shelf.put(at.actions + at.fingerprint, instance)


class Leased(Live):
    """For `branching = "none"`: the one instance is all there is."""

    def __init__(self, blueprint: Blueprint, pace: Pace, source: Source, cache: Cache) -> None:
        super().__init__(blueprint, pace, source, cache, cache.leases)
        self._running = 0

    async def reset(self, at: Position) -> Outcome:
        if len(self._shelf) + self._running >= self._cache.instances.full_capacity:
            raise Unavailable(
                f"{self._name!r} has no room for another episode; finish or release some, "
                "or raise its pool's `max_episodes`"
            )
        return await self._holding_a_lease(super().reset(at))

    async def step(self, call: Call) -> Outcome:
        try:
            return await self._holding_a_lease(super().step(call))
        except Unavailable as outage:  # The SDK would retry that, and a step that has started never runs again.
            raise EnvironmentFailed(f"{self._name!r} met an outage: {outage}") from outage

    async def _holding_a_lease(self, work: Awaitable[Outcome]) -> Outcome:
        self._running += 1
        try:
            return await work
        finally:
            self._running -= 1

    async def _miss(self, call: Call) -> Instance:
        raise StateLost(
            f"{self._name!r} cannot branch or replay, and this state is not the newest of a running episode: "
            "it was stepped or released, its lease ran out, or its worker is gone. Reset to start again."
        )


class Replayed(Live):
    """Rebuilds a state by taking its history's actions again, and checks that the results are the same."""

    async def _miss(self, call: Call) -> Instance:
        return await self._replay(self._path_to(call.at, call.history), call.history, call.at)

    def _path_to(self, at: Position, history: Sequence[pb.Action]) -> list[Position]:
        """The episode's positions from its first to `at`, without their results."""
        if at.step and not history:
            raise HistoryNeeded(f"{self._name!r} must replay this episode: send the call again with its history")
        path = [Position.first(self._blueprint.fingerprint, at.episode_id, at.task, at.seed)]
        for action in history[: at.step + 1]:
            path.append(path[-1].after(action.text, action.tool_calls))
        if path[-1].actions != at.actions:
            raise InvalidState("the state's history does not match its seal; pass a state back as you got it")
        return path

    async def _replay(
        self, path: list[Position], history: Sequence[pb.Action], at: Position, start: Instance | None = None
    ) -> Instance:
        """Walk the path, from a `start` that stands at its first position or else from a reset."""
        turn, instance = time.monotonic(), start or await self._source.instance()
        try:
            if start is None:
                await instance.reset(path[0])
            for position in path[1:]:
                turn = await self._pace.take_turns(turn)
                position.results = instance.results
                action = history[position.step - 1]
                self.counts.replayed_steps += 1
                await instance.step(wire.read_action(action.text, action.tool_calls), position)
                if position.ended:
                    break
            if instance.results != at.results:
                raise self._diverged("its results differ")
            await self._pace.take_turns(turn)
        except BaseException as error:
            self._cache.discard(instance)
            if failures.is_environments_own(error):
                raise self._diverged(f"it raised {failures.describe(error, in_full=False)}") from error
            raise
        return instance

    def _diverged(self, how: str) -> StateLost:
        return StateLost(
            f"{self._name!r} did not repeat itself when this episode was replayed: {how}. "
            "It depends on more than its task, seed and actions; `envwire check` helps to find on what."
        )


class Snapshotted(Replayed):
    """For `copy` and `fork`: a state that is stepped twice, or checkpointed, earns a snapshot."""

    def __init__(
        self, blueprint: Blueprint, pace: Pace, source: Source, cache: Cache, shelf: Shelf, snapshots: Shelf
    ) -> None:
        super().__init__(blueprint, pace, source, cache, shelf)
        self._snapshots = snapshots
        self._stepped = OrderedDict[bytes, None]()
        self._replaying: set[bytes] = set()
        self._has_warned = False

    async def step(self, call: Call) -> Outcome:
        outcome = await super().step(call)
        self._note_stepped(call.at)
        return outcome

    async def checkpoint(self, call: Call) -> None:
        at = call.at
        if self._find_snapshot(at) is None:
            self._note_stepped(at)
            instance = self._take(call.at) or await self._miss(call)
            await self._save(instance, at)
            self._keep(instance, at)

    def release(self, at: Position) -> None:
        super().release(at)
        if snapshot := self._snapshots.take(_snapshot_key(at)):
            self._cache.discard(snapshot)

    async def _miss(self, call: Call) -> Instance:
        at = call.at
        while at.actions in self._replaying:  # Share that replay, by way of the snapshot that it leaves.
            self._note_stepped(at)
            await self._pace.wait()
        if (instance := await self._resume(at)) is not None:
            if instance.results == at.results:
                return instance
            self._cache.discard(instance)
        path = self._path_to(at, call.history)
        self._replaying.add(at.actions)
        try:
            depth = next((p.step for p in reversed(path[:-1]) if self._find_snapshot(p)), 0)
            start = await self._resume(path[depth])
            instance = await self._replay(path[depth:] if start else path, call.history, at, start)
            if at.actions in self._stepped:
                await self._save(instance, at)
            return instance
        finally:
            self._replaying.discard(at.actions)

    def _find_snapshot(self, at: Position) -> Snapshot | None:
        return cast("Snapshot | None", self._snapshots.touch(_snapshot_key(at)))

    async def _resume(self, at: Position) -> Instance | None:
        snapshot = self._find_snapshot(at)
        try:
            return await snapshot.resume(at) if snapshot else None
        except Exception as error:
            if broken := self._snapshots.take(_snapshot_key(at)):
                self._cache.discard(broken)
            self._warn(error)
            return None

    async def _save(self, instance: Instance, at: Position) -> None:
        try:
            if self._find_snapshot(at) is None:
                self._snapshots.put(_snapshot_key(at), await instance.snapshot())
        except Exception as error:
            self._warn(error)
        except BaseException:
            self._cache.discard(instance)
            raise

    def _warn(self, error: Exception) -> None:
        if not self._has_warned:
            self._has_warned = True
            reason = failures.describe(error, in_full=isinstance(error, StateLost | EnvironmentFailed))
            failures.log.warning("a snapshot of %r failed, so it is replayed instead: %s", self._name, reason)

    def _note_stepped(self, at: Position) -> None:
        self._stepped[at.actions] = None
        if len(self._stepped) > _REMEMBERED_STATES:
            self._stepped.popitem(last=False)


def _snapshot_key(at: Position) -> bytes:
    return b"snapshot" + at.actions + at.fingerprint
