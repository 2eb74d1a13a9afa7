"""The record of a rollout. The first fields of `Step` and `Trajectory` are those of rLLM 0.2."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, cast

from envwire.agents.policy import Reply
from envwire.conversation import Message
from envwire.signals import SignalBundle
from envwire.state import State

Ending = Literal["terminated", "truncated", "max_steps", "max_tokens", "timeout", "failed"]
"""The first two are the environment's own ends, and the next three are the engine's limits."""

_Conversation = list[Message] | Callable[[], list[Message]]


@dataclass
class Step:
    """One reply of the model, and what came of it."""

    prompt_ids: list[int] = field(default_factory=list, repr=False)
    response_ids: list[int] = field(default_factory=list, repr=False)
    logprobs: list[float] = field(default_factory=list, repr=False)
    chat_completions: list[Message] = field(default_factory=list, repr=False)
    """The conversation up to and with this reply. May be given as a function that builds it when it is read."""
    observation: Any = None
    thought: str = ""
    action: Any = None
    model_response: str = ""
    model_output: Reply | None = field(default=None, repr=False)
    info: dict[str, Any] = field(default_factory=dict)
    reward: float = 0.0
    done: bool = False
    mc_return: float = 0.0
    """The discounted return from this step on. NaN in a failed rollout."""
    signals: SignalBundle = SignalBundle()  # noqa: RUF009 (it is frozen)
    state: State | None = field(default=None, repr=False)
    """The state that the action was taken in. Start a rollout from it to try something else."""
    next_state: State | None = field(default=None, repr=False)

    if TYPE_CHECKING:
        _conversation: _Conversation = field(init=False)


class _BuiltWhenRead:
    """Were each step to hold its conversation, a rollout's memory would grow with the square of its length."""

    def __get__(self, step: Step | None, owner: type) -> list[Message]:
        if step is None:
            return []
        held = step._conversation
        return held() if callable(held) else held

    def __set__(self, step: Step, held: _Conversation) -> None:
        step._conversation = held


Step.chat_completions = cast(Any, _BuiltWhenRead())


@dataclass(frozen=True)
class Failure:
    """Why a rollout has no result."""

    source: Literal["environment", "policy", "agent", "timeout"]
    kind: str
    """The exception's class."""
    message: str
    traceback: str = field(default="", repr=False)

    def __str__(self) -> str:
        return f"{self.source}: {self.kind}: {self.message}"


@dataclass(frozen=True)
class Start:
    """Where a rollout begins: at a task's reset, or else at `state`."""

    task: int = 0
    seed: int = 0
    sample: int = 0
    """Its number within its group."""
    state: State | None = None
    earlier: Sequence[Step] = field(default=(), repr=False)
    """The steps that led to `state`. Without them, the agent recalls the actions, and not the model's own words."""


@dataclass
class Trajectory:
    uid: str = field(default_factory=lambda: os.urandom(16).hex())
    name: str = "agent"
    task: Any = None
    steps: list[Step] = field(default_factory=list)
    reward: float | None = 0.0
    """The sum of the steps' rewards. None where the rollout failed."""
    info: dict[str, Any] = field(default_factory=dict)
    start: Start = Start()
    state: State | None = field(default=None, repr=False)
    """The last state. None where even the reset failed."""
    success: bool | None = None
    """The verdict in the last step. None where it gave none, as at a limit: count that as unsolved."""
    ending: Ending | None = None
    failure: Failure | None = None
    seconds: float = 0.0

    @property
    def signals(self) -> dict[str, float]:
        """Each numeric signal's sum over the steps, without its weight."""
        sums: dict[str, float] = {}
        for step in self.steps:
            for signal in step.signals.signals:
                if signal.reward is not None:
                    sums[signal.name] = sums.get(signal.name, 0.0) + signal.reward
        return sums

    def branch(self, index: int) -> Start:
        """The start of a rollout that shares the steps before `index`, and then goes its own way."""
        earlier = (*self.start.earlier, *self.steps[:index])
        return Start(self.start.task, self.start.seed, state=self.steps[index].state, earlier=earlier)
