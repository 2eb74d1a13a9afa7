"""An episode that remembers where it is, for interfaces whose environments are mutable."""

from __future__ import annotations

import contextlib
from typing import Any

from envwire.agents.translation import action_of, text_of
from envwire.env import Env
from envwire.errors import EnvwireError, InvalidRequest
from envwire.state import State


class Episode:
    def __init__(self, env: Env) -> None:
        self.env = env
        self.state: State | None = None
        """Where the episode is. It has the whole observation, and can be kept and set again to branch."""

    def close(self) -> None:
        """Leave the episode. The env stays open, as others may share it."""
        state, self.state = self.state, None
        if state and not state.metadata.is_terminal and self.env.spec.branching != "pure":
            with contextlib.suppress(EnvwireError):
                self.env.release(state)

    def _begin(self, task: int, seed: int) -> tuple[str, dict[str, Any]]:
        Episode.close(self)
        self.state = self.env.reset(task, seed)
        return text_of(self.state.observation), dict(self.state.metadata.info)

    def _advance(self, action: Any) -> tuple[str, float, bool, bool, dict[str, Any]]:
        if self.state is None:
            raise InvalidRequest("call reset before step")
        result = self.env.step(self.state, action_of(action))
        self.state = result.next_state
        info = result.info | {"signals": result.rewards, "success": result.success}
        return text_of(self.state.observation), result.rewards.total, result.terminated, result.truncated, info
