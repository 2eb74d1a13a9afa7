"""An envwire environment as a Gymnasium one."""

from __future__ import annotations

from typing import Any

import gymnasium

from envwire.agents.episode import Episode
from envwire.env import Env

_ANY_NUMBER = 2**31  # Some libraries take no larger seed.


class _AnyText(gymnasium.spaces.Text):
    """Gymnasium's own holds only the characters that are listed, up to a length."""

    def __init__(self) -> None:
        super().__init__(max_length=16)  # For `sample`.

    def contains(self, x: Any) -> bool:
        return isinstance(x, str)


class GymnasiumEnv(Episode, gymnasium.Env[str, Any]):
    """Each reset draws a task, unless one is given here or in `options={"task": ...}`."""

    def __init__(self, env: Env, task: int | None = None) -> None:
        super().__init__(env)
        self.task = task
        self.observation_space, self.action_space = _AnyText(), _AnyText()

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[str, dict[str, Any]]:
        super().reset(seed=seed)
        task = (options or {}).get("task", self.task)
        return self._begin(
            self._draw(self.env.spec.num_tasks or _ANY_NUMBER) if task is None else task,
            self._draw(_ANY_NUMBER) if seed is None else seed,
        )

    def step(self, action: Any) -> tuple[str, float, bool, bool, dict[str, Any]]:
        return self._advance(action)

    def _draw(self, count: int) -> int:
        return int(self.np_random.integers(min(count, 2**63)))
