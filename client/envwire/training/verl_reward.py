"""veRL's reward manager, for one reply. Unlike a reward function, it sees the prompt and the sampled tokens."""

from __future__ import annotations

import asyncio
from typing import Any

from verl.experimental.reward_loop.reward_manager.base import RewardManagerBase

from envwire.errors import InvalidRequest
from envwire.training.replies import PROMPT_END_TOKENS, ReplyDecoder
from envwire.training.verl import compute_score


class RewardManager(RewardManagerBase):  # type: ignore[misc]
    def __init__(self, config: Any, tokenizer: Any, compute_score: object = None, **_: object) -> None:
        super().__init__(config, tokenizer, compute_score)
        self._address, self._decoder = config.reward.get("address"), ReplyDecoder(tokenizer)
        if not self._address:
            raise InvalidRequest("name the server with +reward.address=HOST:PORT")

    async def run_single(self, data: Any) -> dict[str, Any]:
        row = data[-1:][0]
        response = await asyncio.to_thread(self._response, row.batch)
        reference = row.non_tensor_batch["reward_model"]["ground_truth"]
        scores = await compute_score("", response, reference, address=self._address, opens_reasoning=False)
        return {"reward_score": scores["score"], "reward_extra_info": scores}

    def _response(self, tensors: Any) -> str:
        prompt, response = tensors["prompts"], tensors["responses"]
        prompt_mask, response_mask = tensors["attention_mask"].bool().split([len(prompt), len(response)])
        prompt_end = self._decoder.text(prompt[prompt_mask][-PROMPT_END_TOKENS:].tolist())
        return self._decoder.reply(prompt_end, response[response_mask].tolist())
