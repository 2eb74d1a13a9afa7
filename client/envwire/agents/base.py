"""The agent interface, which is that of rLLM 0.2."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from envwire.agents import Action
from envwire.agents.trajectory import Step, Trajectory
from envwire.conversation import Message, Tool


class BaseAgent(ABC):
    """Stands between a model and an environment, for one rollout: builds the prompts and reads the replies."""

    @property
    def chat_completions(self) -> list[Message]:
        """The messages that the model answers next."""
        return []

    @property
    def offered_tools(self) -> Sequence[Tool]:
        """The tools that the policy is to offer the model beside the messages."""
        return ()

    @property
    def trajectory(self) -> Trajectory:
        return Trajectory()

    def update_from_env(self, observation: Any, reward: float, done: bool, info: dict[str, Any], **kwargs: Any) -> None:
        """Take in a reset or a step. The engine gives its text, and the whole `Observation` as `turn`."""
        raise NotImplementedError(f"{type(self).__name__} must define update_from_env")

    def update_from_model(self, response: str, **kwargs: Any) -> Action:
        """Decide on an action. The engine gives the model's text, and its whole `Reply` as `reply`."""
        raise NotImplementedError(f"{type(self).__name__} must define update_from_model")

    @abstractmethod
    def reset(self) -> None:
        """Forget the episode."""

    def get_current_state(self) -> Step | None:
        """The last step."""
        steps = self.trajectory.steps
        return steps[-1] if steps else None
