"""What an environment's author writes against."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Generic, Literal, TypeVar

from envwire.conversation import Action, Observation, Tool
from envwire.signals import Signal, SignalBundle

Hidden = TypeVar("Hidden")


@dataclass(slots=True)
class TimeStep(Generic[Hidden]):
    """What `reset` and `step` return.

    `hidden` is sealed and comes back to the next `step`. Everything else is sent as it is, so keep
    ground truth out of it. `success` says whether the task is solved, where that means anything.
    """

    observation: str | Observation
    _: KW_ONLY
    hidden: Hidden | None = None
    rewards: SignalBundle = SignalBundle()  # noqa: RUF009 (it is frozen)
    terminated: bool = False
    truncated: bool = False
    success: bool | None = None
    info: Mapping[str, Any] = field(default_factory=dict)


class BaseEnvironment:
    """What both kinds of environment may declare, on the class, in `__init__` or in `setup`.

    Options are the constructor's keyword arguments. Raise `InvalidRequest` for a wrong one. The message
    of an `EnvwireError` reaches the caller; that of any other exception is withheld, as it may hold
    ground truth.
    """

    version: str = "1"
    """Change it whenever behaviour changes: states of another version are refused."""
    num_tasks: int | None = None
    max_steps: int | None = None
    signals: Sequence[str] = ()
    tools: Sequence[Tool] = ()
    deterministic: bool = True
    truncation_pays: bool = True
    """False where running out of steps is a failure to answer. That step keeps only penalties, and has no judge."""

    def setup(self) -> Awaitable[None] | None:
        """Load shared data, once for each worker. Every instance gets the attributes that this sets."""
        return None

    def close(self) -> Awaitable[None] | None:
        """Free what this instance holds."""
        return None

    def identity(self) -> object:
        """What decides behaviour, such as a hash of the data and some options; asked for after `setup`.

        States move only between environments with an equal identity and version. None stands for the id
        and the options. Define this where those hold paths, or where there is data.
        """
        return None

    def own_hidden(self, hidden: Any) -> Any:
        """What reward functions and judges get as `hidden`. Define this where it also holds bookkeeping."""
        return hidden

    def reference(self, task: int, seed: int) -> Sequence[str | Action] | None:
        """Actions that solve this task, where they are known. Only `envwire check` asks for them."""
        return None

    def example_actions(self) -> Sequence[str | Action]:
        """Well-formed actions for `envwire check` to play with."""
        return ()


class Environment(BaseEnvironment, ABC, Generic[Hidden]):
    """A pure environment: all that changes is in `hidden`. One instance serves every episode."""

    @abstractmethod
    def reset(self, task: int, seed: int) -> TimeStep[Hidden] | Awaitable[TimeStep[Hidden]]: ...

    @abstractmethod
    def step(self, hidden: Hidden, action: Action) -> TimeStep[Hidden] | Awaitable[TimeStep[Hidden]]: ...


class LiveEnvironment(BaseEnvironment, ABC):
    """A mutable environment: one instance for each running episode."""

    branching: Literal["replay", "copy", "fork", "none"] = "replay"
    global_random: bool | Literal["random", "numpy"] = True
    """Which global generators each episode has its own state of, seeded from its task and seed."""
    reusable: bool = False
    """True where `reset` wipes every trace of an earlier episode, so that an instance can play another."""

    @abstractmethod
    def reset(self, task: int, seed: int) -> TimeStep[None] | Awaitable[TimeStep[None]]: ...

    @abstractmethod
    def step(self, action: Action) -> TimeStep[None] | Awaitable[TimeStep[None]]: ...

    def digest(self) -> object:
        """Inner state that a replay must also reproduce, as any value that `hidden` could be."""
        return None

    def snapshot(self) -> object:
        """With `branching = "copy"`: all that changed since `reset`. Undefined, the instance is deep-copied."""
        raise NotImplementedError

    def restore(self, snapshot: Any) -> None:
        """Go to a `snapshot`, on an instance that was just reset with the same task and seed."""
        raise NotImplementedError


def only_penalties(rewards: SignalBundle) -> SignalBundle:
    """The same signals, with 0 for each reward that would add to the total."""
    return SignalBundle(map(_without_gain, rewards.signals))


def _without_gain(signal: Signal) -> Signal:
    if signal.reward is None:
        return signal
    return replace(signal, reward=min(signal.reward, 0.0) if signal.weight >= 0 else max(signal.reward, 0.0))
