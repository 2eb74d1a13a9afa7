"""envwire: every environment is a pure `step(state, action)`, on any replica."""

from envwire.conversation import Action, Image, Observation, Tool, ToolCall, ToolResult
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
from envwire.signals import RewardType, Signal, SignalBundle
from envwire.state import EnvironmentSpec, State, StateMetadata, StepResult

__all__ = [
    "Action",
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
    "Unauthenticated",
    "Unavailable",
    "WorkerCrashed",
]
