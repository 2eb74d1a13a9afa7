"""What a caller holds: states, the results of steps, and an environment's description."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

from envwire.conversation import Observation, Tool
from envwire.signals import SignalBundle

Facts = tuple[int, str, int, bool, str]
"""A state's metadata as it arrives, with `info` as JSON."""


@dataclass(frozen=True)
class StateMetadata:
    step: int
    episode_id: str
    task: int
    is_terminal: bool = False
    info: dict[str, Any] = field(default_factory=dict, hash=False)


@dataclass(frozen=True)
class State:
    """One point in one episode. It can be stepped any number of times, on any replica that has the key."""

    observation: Observation
    hidden: Any = field(repr=False, hash=False)
    """The seal, as opaque bytes. In the inline runtime, the environment's plain value."""
    metadata: StateMetadata
    replica: str = field(default="", repr=False, compare=False)
    """The name of the replica that made this state: a hint that saves replays."""
    inline_seal: bytes | None = field(default=None, repr=False, compare=False)
    """The seal, where `hidden` is the plain value."""

    facts: ClassVar[Facts]

    @property
    def seal(self) -> bytes:
        return self.inline_seal or self.hidden

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, State):
            return NotImplemented
        # The seal stands for `hidden`, which may be an array, and for all metadata but `info`, which may vary.
        return self.seal == other.seal and self.observation == other.observation

    def __hash__(self) -> int:
        return hash(self.metadata)

    def to_bytes(self) -> bytes:
        """The state with its whole conversation, in a form that later releases can read."""
        from envwire import storage

        return storage.dump_state(self)

    @staticmethod
    def from_bytes(data: bytes) -> State:
        """Read what `to_bytes` wrote. Raises `InvalidState` where it is damaged."""
        from envwire import storage

        return storage.load_state(data)


@dataclass(frozen=True)
class StepResult:
    next_state: State
    rewards: SignalBundle
    terminated: bool = False
    truncated: bool = False
    success: bool | None = None
    """Whether the task is solved; None where there is no such notion, or no verdict yet."""
    info: dict[str, Any] = field(default_factory=dict, hash=False)

    @property
    def done(self) -> bool:
        return self.terminated or self.truncated


@dataclass(frozen=True)
class EnvironmentSpec:
    name: str
    version: str
    num_tasks: int | None
    """None where any number is a task."""
    max_steps: int | None
    signals: tuple[str, ...]
    tools: tuple[Tool, ...]
    branching: Literal["pure", "replay", "copy", "fork", "none"]
    deterministic: bool
    fingerprint: str = ""
    """Changes with the data, the version and the options. Where two are equal, a task and seed mean the same.
    Added signals and attempts change only a second part, after a "+"."""


class _OnFirstUse:
    """Derives an attribute that an instance was made without. Most callers never read a step's metadata."""

    def __init__(self, owner: type, name: str, derive: Callable[[Any], object]) -> None:
        self._name, self._derive = name, derive
        setattr(owner, name, self)

    def __get__(self, instance: object, owner: type) -> object:
        return self if instance is None else vars(instance).setdefault(self._name, self._derive(instance))


def _metadata_from_facts(state: State) -> StateMetadata:
    step, episode_id, task, is_terminal, info = state.facts
    return StateMetadata(step, episode_id, task, is_terminal, json.loads(info) if info else {})


def _facts_from_metadata(state: State) -> Facts:
    known = state.metadata
    return known.step, known.episode_id, known.task, known.is_terminal, json.dumps(known.info)


_OnFirstUse(State, "metadata", _metadata_from_facts)
_OnFirstUse(State, "facts", _facts_from_metadata)
_OnFirstUse(StepResult, "info", lambda result: result.next_state.metadata.info)
