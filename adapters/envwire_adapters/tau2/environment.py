"""The options, and loading the library. An episode's state is its transcript, so a sampled user needs no replay."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from envwire import Action, Environment, InvalidRequest, TimeStep
from envwire_adapters.checkout import Checkout

if TYPE_CHECKING:
    from envwire_adapters.tau2.conversation import Conversation

_CHECKOUT = Checkout(
    "sierra-research/tau2-bench",
    "tau2/registry.py",
    needs="Python 3.12 or 3.13, aiohttp, `pip install -e` of its checkout, and the checkout's data folder",
    source="src",
)

Episode = dict[str, Any]
"""The `task`, the `messages` so far, and the counts of `turns` and `mistakes`."""


class Tau2Environment(Environment[Episode]):
    signals = ("reward", "db", "env_assertion", "action", "communicate", "nl_assertion")
    truncation_pays = False

    def __init__(
        self,
        domain: str,
        /,
        *,
        path: str | Path | None = None,
        split: str = "base",
        solo: bool = False,
        base_url: str | None = None,
        model: str | None = None,
        judge_model: str | None = None,
        api_key_env: str | None = None,
        request: Mapping[str, Any] | None = None,
        max_steps: int = 100,
    ) -> None:
        if (base_url is None) != (model is None) or not (solo or model):
            raise InvalidRequest(
                "a model plays the user: give `base_url` and `model` for an OpenAI-compatible endpoint. "
                "The mock and telecom domains can also be played without a user, with solo=true."
            )
        self._path, self._choice, self.max_steps = path, (domain, split, solo), max_steps
        self._models = {"the simulated user": model, "the judge": judge_model or model}
        self._base_url, self._access = base_url, (api_key_env, request)

    def setup(self) -> None:
        os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")  # Or importing it downloads a price list.
        with _CHECKOUT.loading(self._path):
            from envwire_adapters.actor import Actor
            from envwire_adapters.tau2.conversation import Conversation
            from envwire_adapters.tau2.domain import Domain

            self._domain = domain = Domain(*self._choice)
        self._conversation = Conversation
        self._actors = [
            Actor(part, self._base_url, model, *self._access)
            for part, model in self._models.items()
            if self._base_url and model
        ]
        if domain.needs_judge and not self._actors:
            raise InvalidRequest("some of these tasks are judged by a model: give `base_url` and `model`")
        self.num_tasks, self.tools = len(domain.tasks), domain.agent_tools()
        self.deterministic = domain.solo and not domain.needs_judge

    def identity(self) -> object:
        return self._domain.digest(), self.max_steps, [actor.settings for actor in self._actors]

    def example_actions(self) -> Sequence[Action]:
        return self._domain.solution(self._domain.tasks[0])

    def reference(self, task: int, seed: int) -> Sequence[Action] | None:
        """With a user, what the agent must say is not known."""
        return self._domain.solution(self._domain.tasks[task]) if self._domain.solo else None

    async def reset(self, task: int, seed: int) -> TimeStep[Episode]:
        return await self._resume({"task": task, "messages": [], "turns": 0, "mistakes": 0}).open()

    async def step(self, hidden: Episode, action: Action) -> TimeStep[Episode]:
        return await self._resume(hidden).answer(action, is_last=hidden["turns"] + 1 == self.max_steps)

    async def close(self) -> None:
        for actor in self._actors:
            await actor.close()

    def _resume(self, episode: Episode) -> Conversation:
        return self._conversation(self._domain, episode, *self._actors)
