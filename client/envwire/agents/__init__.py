"""The agent's side of an episode."""

from dataclasses import dataclass
from typing import Any

__all__ = ["Action"]


@dataclass
class Action:
    """An agent's decision. `step` takes one that holds a str or an `envwire.Action`."""

    action: Any = None
