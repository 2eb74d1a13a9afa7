"""One live episode's instance of its environment, and snapshots of it, inside the worker."""

from __future__ import annotations

import copy
from typing import Any, Protocol

from envwire import Action, LiveEnvironment, StateLost
from envwire_server.worker import recording
from envwire_server.worker.cache import Cache, Kept
from envwire_server.worker.loading import Blueprint
from envwire_server.worker.pace import Pace
from envwire_server.worker.randomness import EpisodeRandom, twisters_for
from envwire_server.worker.recording import Outcome
from envwire_server.worker.seal import Position

_SPARES = 1024


class Snapshot(Kept):
    async def resume(self, at: Position) -> Instance:
        """A new instance at this state. The snapshot stays as it is."""
        raise NotImplementedError


class Instance(Kept):
    __slots__ = ()

    async def reset(self, at: Position) -> Outcome:
        raise NotImplementedError

    async def step(self, action: Action, at: Position) -> Outcome:
        """Take the action, and record its result in the new position `at`."""
        raise NotImplementedError

    async def snapshot(self) -> Snapshot:
        raise NotImplementedError


class Source(Protocol):
    async def instance(self) -> Instance:
        """An instance that is yet to be reset."""

    def retire(self, instance: Instance) -> None:
        """Take back a sound instance whose episode does not need it."""


class LocalSource:
    """Makes instances in this process, and keeps spare ones where the environment is `reusable`."""

    def __init__(self, blueprint: Blueprint, pace: Pace, cache: Cache) -> None:
        self.blueprint, self.pace, self.cache = blueprint, pace, cache
        self.twisters = twisters_for(blueprint.prototype.global_random)
        self.has_close = _defines(blueprint.prototype, "close")
        self._spares = cache.shelf(_SPARES) if blueprint.prototype.reusable else None

    async def instance(self) -> LocalInstance:
        spare = self._spares and self._spares.take_newest()
        return spare if isinstance(spare, LocalInstance) else LocalInstance(self)

    def retire(self, instance: Instance) -> None:
        if self._spares is None:
            self.cache.discard(instance)
        else:
            self._spares.put(id(instance).to_bytes(8, "big"), instance)

    def random_for(self, at: Position) -> EpisodeRandom | None:
        return EpisodeRandom(self.twisters, at.task, at.seed) if self.twisters else None


class LocalInstance(Instance):
    __slots__ = ("env", "random", "source")

    def __init__(self, source: LocalSource, env: Any = None, random: EpisodeRandom | None = None) -> None:
        super().__init__(source.pace, needs_closing=source.has_close)
        self.source, self.env, self.random = source, env, random

    async def reset(self, at: Position) -> Outcome:
        answer = await self.start(at)
        outcome = recording.record(answer, at, self.env)
        self.results = at.results
        return outcome

    async def step(self, action: Action, at: Position) -> Outcome:
        if self.random is None and not self.pace.overlaps:  # The usual case, without a coroutine's cost.
            answer = self.env.step(action)
        else:
            answer = await self.pace.run(self.random, self.env.step, action)
        outcome = recording.record(answer, at, self.env)
        self.results = at.results
        return outcome

    async def snapshot(self) -> Snapshot:
        if not _defines(self.env, "snapshot"):
            return _DeepCopy(self.duplicate())
        return _OwnSnapshot(self, await self.pace.run(None, self.env.snapshot))

    async def close(self) -> None:
        if self.env is not None:
            await self.pace.run(None, self.env.close)

    async def start(self, at: Position) -> Any:
        if self.env is None:
            self.env = await self.pace.run(self.source.random_for(at), self.source.blueprint.create)
        self.random = self.source.random_for(at)  # Afresh, as a reused instance skips the constructor.
        return await self.pace.run(self.random, self.env.reset, at.task, at.seed)

    def duplicate(self) -> LocalInstance:
        twin = LocalInstance(self.source, self.source.blueprint.deep_copy(self.env), copy.copy(self.random))
        twin.results = self.results
        twin.check_digest(self.packed_digest())
        return twin

    def packed_digest(self) -> bytes:
        return recording.pack("digest()", self.env.digest())

    def check_digest(self, expected: bytes) -> None:
        if self.packed_digest() != expected:
            self.source.cache.discard(self)
            raise StateLost("a copy has another digest() than its original")


class _DeepCopy(Snapshot):
    def __init__(self, original: LocalInstance) -> None:
        super().__init__(original.pace, original.results, needs_closing=original.needs_closing)
        self._original = original

    async def resume(self, at: Position) -> Instance:
        return self._original.duplicate()

    async def close(self) -> None:
        await self._original.close()


class _OwnSnapshot(Snapshot):
    """What the environment's `snapshot()` gave, copied each way in case it shares lists with an instance."""

    def __init__(self, instance: LocalInstance, saved: object) -> None:
        super().__init__(instance.pace, instance.results, needs_closing=False)
        self._source, self._saved = instance.source, instance.source.blueprint.deep_copy(saved)
        self._random, self._digest = copy.copy(instance.random), instance.packed_digest()

    async def resume(self, at: Position) -> Instance:
        instance = await self._source.instance()
        try:
            await instance.start(at)
            saved = self._source.blueprint.deep_copy(self._saved)
            await self.pace.run(instance.random, instance.env.restore, saved)
        except BaseException:
            self._source.cache.discard(instance)
            raise
        instance.check_digest(self._digest)
        instance.random, instance.results = copy.copy(self._random), self.results
        return instance


def _defines(env: LiveEnvironment, method: str) -> bool:
    return getattr(type(env), method) is not getattr(LiveEnvironment, method)
