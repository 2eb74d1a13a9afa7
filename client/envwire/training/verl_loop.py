"""veRL's agent loop, which plays whole episodes."""

from __future__ import annotations

import functools
import time
import uuid
from typing import Any

from verl.experimental.agent_loop.agent_loop import AgentLoopBase, AgentLoopOutput

from envwire.training.failures import or_raise
from envwire.training.rollouts import Player, Room
from envwire.training.tasks import Task
from envwire.training.templates import ChatTemplate

# veRL makes a loop for each rollout, so what is worth keeping is kept here.
_player_at = functools.cache(Player)
_template_of = functools.cache(ChatTemplate)


class AgentLoop(AgentLoopBase):  # type: ignore[misc]
    def __init__(self, *args: Any, address: str, max_steps: int | None = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._player = _player_at(address, max_steps=max_steps)
        self._template = _template_of(self.tokenizer, **self.apply_chat_template_kwargs)
        self._request_id = uuid.uuid4().hex  # Keeps the turns on one server, which has their prefix cached.
        self._reported: dict[str, Any] = {}
        self._seconds = 0.0

    async def run(self, sampling_params: dict[str, Any], **row: Any) -> AgentLoopOutput | list[AgentLoopOutput]:
        task = Task.parse(row["reward_model"]["ground_truth"]).under(row["raw_prompt"])
        prompt, response = self.rollout_config.prompt_length, self.rollout_config.response_length
        generate, room = functools.partial(self._generate, sampling_params), Room(prompt, response, prompt + response)
        takes_many = "session_id" in row  # Only the v1 trainer's worker passes it, and only that takes a list.
        episode = or_raise(await self._player.play(task, self._template, generate, room, one_sample=not takes_many))
        logs = episode.logs()
        turn_scores = [step.reward for step in episode.trajectory.steps]
        outputs = [
            AgentLoopOutput(
                prompt_ids=sample.prompt_ids,
                response_ids=sample.completion_ids,
                response_mask=sample.mask,
                response_logprobs=sample.logprobs if sampling_params.get("logprobs") else None,
                reward_score=episode.score.total,
                num_turns=2 * len(turn_scores),
                metrics={"generate_sequences": self._seconds},
                multi_modal_data={},
                extra_fields={
                    **self._reported,
                    "reward_extra_info": logs,
                    "turn_scores": turn_scores,
                    "tool_rewards": [],
                },
            )
            for sample in episode.samples
        ]
        return outputs if len(outputs) > 1 else outputs[0]

    async def _generate(
        self, sampling_params: dict[str, Any], context: list[int], most: int
    ) -> tuple[list[int], list[float] | None]:
        began = time.perf_counter()
        output = await self.server_manager.generate(
            request_id=self._request_id, prompt_ids=context, sampling_params=sampling_params | {"max_tokens": most}
        )
        self._seconds += time.perf_counter() - began
        # veRL judges staleness by the oldest and the newest weights that took part.
        oldest = self._reported.get("min_global_steps")
        self._reported |= output.extra_fields | ({} if oldest is None else {"min_global_steps": oldest})
        return output.token_ids, output.log_probs
