"""The agent's side of an episode: agents, policies, and the engine that rolls them out."""

import importlib
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from envwire.agents.base import BaseAgent as BaseAgent
    from envwire.agents.chat import ChatAgent as ChatAgent
    from envwire.agents.chat import ToolAgent as ToolAgent
    from envwire.agents.engine import AgentExecutionEngine as AgentExecutionEngine
    from envwire.agents.policy import OutOfTokens as OutOfTokens
    from envwire.agents.policy import Policy as Policy
    from envwire.agents.policy import PolicyUnusable as PolicyUnusable
    from envwire.agents.policy import Reply as Reply
    from envwire.agents.text_tools import TextTools as TextTools
    from envwire.agents.trajectory import Failure as Failure
    from envwire.agents.trajectory import Start as Start
    from envwire.agents.trajectory import Step as Step
    from envwire.agents.trajectory import Trajectory as Trajectory

# Loaded on first use: every worker imports this package, and needs only `Action`.
_MODULES = {
    "AgentExecutionEngine": "engine",
    "BaseAgent": "base",
    "ChatAgent": "chat",
    "Failure": "trajectory",
    "OutOfTokens": "policy",
    "Policy": "policy",
    "PolicyUnusable": "policy",
    "Reply": "policy",
    "Start": "trajectory",
    "Step": "trajectory",
    "TextTools": "text_tools",
    "ToolAgent": "chat",
    "Trajectory": "trajectory",
}


@dataclass
class Action:
    """An agent's decision. `step` takes one that holds a str or an `envwire.Action`."""

    action: Any = None


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
