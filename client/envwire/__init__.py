"""envwire: every environment is a pure `step(state, action)`, on any replica."""

from envwire.client import AsyncClient, Client
from envwire.conversation import Action, Image, Observation, Tool, ToolCall, ToolResult
from envwire.env import AsyncEnv, Env
from envwire.environment import Environment, LiveEnvironment, TimeStep
from envwire.errors import (
    EnvironmentFailed,
    EnvwireError,
    InvalidRequest,
    InvalidState,
    StateLost,
    StepTimeout,
    Unauthenticated,
    Unavailable,
    WorkerCrashed,
)
from envwire.local import make
from envwire.signals import RewardType, Signal, SignalBundle
from envwire.state import EnvironmentSpec, State, StateMetadata, StepResult
from envwire.turn import Turn

__all__ = [
    "Action",
    "AsyncClient",
    "AsyncEnv",
    "Client",
    "Env",
    "Environment",
    "EnvironmentFailed",
    "EnvironmentSpec",
    "EnvwireError",
    "Image",
    "InvalidRequest",
    "InvalidState",
    "LiveEnvironment",
    "Observation",
    "RewardType",
    "Signal",
    "SignalBundle",
    "State",
    "StateLost",
    "StateMetadata",
    "StepResult",
    "StepTimeout",
    "TimeStep",
    "Tool",
    "ToolCall",
    "ToolResult",
    "Turn",
    "Unauthenticated",
    "Unavailable",
    "WorkerCrashed",
    "make",
]
