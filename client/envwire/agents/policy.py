"""What answers an agent's messages: a model, or anything that stands in for one."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any

from envwire.conversation import Message, Tool, ToolCall
from envwire.errors import EnvwireError

if TYPE_CHECKING:
    from envwire.agents.trajectory import Trajectory


@dataclass(slots=True)
class Reply:
    """One answer of a model. Token counts that are left out are taken from the ids, where there are any."""

    text: str = ""
    _: KW_ONLY
    tool_calls: Sequence[ToolCall] = ()
    reasoning: str = ""
    """Reasoning that the model's server took out of `text`."""
    finish_reason: str | None = None
    """As OpenAI words it: "stop", "tool_calls", or "length" for a reply that was cut off."""
    prompt_tokens: int | None = None
    response_tokens: int | None = None
    prompt_ids: list[int] = field(default_factory=list, repr=False)
    response_ids: list[int] = field(default_factory=list, repr=False)
    logprobs: list[float] = field(default_factory=list, repr=False)
    signed_reasoning: Sequence[dict[str, Any]] = field(default=(), repr=False)
    """Blocks that the API wants back unchanged in later turns."""

    def __post_init__(self) -> None:
        if self.prompt_tokens is None and self.prompt_ids:
            self.prompt_tokens = len(self.prompt_ids)
        if self.response_tokens is None and self.response_ids:
            self.response_tokens = len(self.response_ids)


class OutOfTokens(Exception):
    """A policy raises this where the conversation no longer fits.

    The rollout ends, and keeps its rewards. One whose first prompt does not fit has failed.
    """


class PolicyUnusable(EnvwireError):
    """No rollout can succeed, as with a wrong key or model. This stops the whole run."""


class Policy(ABC):
    """The full interface. The engine also takes a plain or async function from messages to a str or a `Reply`."""

    def begin(self, trajectory: Trajectory) -> Policy:
        """The policy for one rollout. Return a new object to keep state, and leave results in `trajectory.info`."""
        return self

    @abstractmethod
    async def reply(self, messages: list[Message], tools: Sequence[Tool], max_tokens: int | None) -> Reply:
        """Answer the last message, and change none. `max_tokens` is what is left of the rollout's budget."""

    async def close(self) -> None:  # noqa: B027 (few policies hold anything)
        """Free what is tied to the running event loop. The policy may be used again afterwards."""
