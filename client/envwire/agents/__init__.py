"""The agent's side of an episode: agents, policies, and the engine that rolls them out."""

import importlib
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from envwire import hints

if TYPE_CHECKING:
    from envwire.agents.anthropic_policy import AnthropicPolicy as AnthropicPolicy
    from envwire.agents.base import BaseAgent as BaseAgent
    from envwire.agents.chat import ChatAgent as ChatAgent
    from envwire.agents.chat import ToolAgent as ToolAgent
    from envwire.agents.engine import AgentExecutionEngine as AgentExecutionEngine
    from envwire.agents.gymnasium_env import GymnasiumEnv as GymnasiumEnv
    from envwire.agents.openai_policy import OpenAIPolicy as OpenAIPolicy
    from envwire.agents.policy import OutOfTokens as OutOfTokens
    from envwire.agents.policy import Policy as Policy
    from envwire.agents.policy import PolicyUnusable as PolicyUnusable
    from envwire.agents.policy import Reply as Reply
    from envwire.agents.rllm_env import RllmEnv as RllmEnv
    from envwire.agents.text_tools import TextTools as TextTools
    from envwire.agents.trajectory import Failure as Failure
    from envwire.agents.trajectory import Start as Start
    from envwire.agents.trajectory import Step as Step
    from envwire.agents.trajectory import Trajectory as Trajectory

# Loaded on first use: every worker imports this package, and needs only `Action`.
_MODULES = {
    "AgentExecutionEngine": "engine",
    "AnthropicPolicy": "anthropic_policy",
    "BaseAgent": "base",
    "ChatAgent": "chat",
    "Failure": "trajectory",
    "GymnasiumEnv": "gymnasium_env",
    "OpenAIPolicy": "openai_policy",
    "OutOfTokens": "policy",
    "Policy": "policy",
    "PolicyUnusable": "policy",
    "Reply": "policy",
    "RllmEnv": "rllm_env",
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
        try:
            return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
        except ModuleNotFoundError as error:
            raise hints.install("gymnasium" if name == "GymnasiumEnv" else "eval", error) from None
