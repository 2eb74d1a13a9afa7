"""One step, as an added signal sees it."""

from dataclasses import dataclass, field
from typing import Any

from envwire.conversation import Action
from envwire.signals import SignalBundle


@dataclass(frozen=True, kw_only=True)
class Turn:
    """The argument of a reward function. An observation's text includes its tool results and messages."""

    task: int
    seed: int
    step: int
    """1 for an episode's first action. With `attempts`, the number of the attempt."""
    prompt: str
    """The episode's first observation."""
    before: str
    """The observation that the action answers."""
    action: Action
    after: str
    """The observation that the environment gave for it."""
    hidden: Any = field(repr=False)
    """As it was before the action."""
    next_hidden: Any = field(repr=False)
    done: bool
    """Whether the episode, or the attempt, ends here."""
    success: bool | None
    signals: SignalBundle
    """The environment's own."""
    info: dict[str, Any]
