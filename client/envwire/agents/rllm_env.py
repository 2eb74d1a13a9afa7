"""An envwire environment in the shape of rLLM's `BaseEnv`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from envwire.agents.episode import Episode
from envwire.env import Env
from envwire.errors import InvalidRequest


class RllmEnv(Episode):
    """rLLM checks for its own base class, so give it `class Mine(RllmEnv, BaseEnv)`."""

    idx: Any = None

    def __init__(self, env: Env, task: int = 0, seed: int = 0) -> None:
        super().__init__(env)
        self.task, self.seed = task, seed

    @classmethod
    def from_dict(cls, info: Mapping[str, Any]) -> RllmEnv:
        """From a row of a data set joined with `env_args`, which between them give `env`, `task` and `seed`."""
        if missing := {"env", "task"} - info.keys():
            raise InvalidRequest(f"no {missing.pop()!r}: put `env` in env_args, and `task` in each row")
        return cls(info["env"], info["task"], info.get("seed", 0))

    @staticmethod
    def is_multithread_safe() -> bool:
        return True

    def reset(self, task: Mapping[str, Any] | None = None) -> tuple[str, dict[str, Any]]:
        """rLLM's workflows give the row here, and its engine gives it to `from_dict`."""
        if task is None:
            return self._begin(self.task, self.seed)
        if "task" not in task:
            raise InvalidRequest("each row needs a `task`, which is the task's number")
        return self._begin(task["task"], task.get("seed", self.seed))

    def step(self, action: Any) -> tuple[str, float, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self._advance(action)
        return observation, reward, terminated or truncated, info
