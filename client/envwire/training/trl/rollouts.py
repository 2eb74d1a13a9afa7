"""TRL's `rollout_func`: whole episodes, whose replies are generated together."""

from __future__ import annotations

import asyncio
import functools
import logging
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from envwire.agents.loops import run_blocking
from envwire.conversation import Message
from envwire.env import Env
from envwire.errors import EnvwireError, InvalidRequest
from envwire.training.masks import Sample
from envwire.training.rollouts import Episode, Player, Room
from envwire.training.tasks import MESSAGE_KEY, Task
from envwire.training.templates import ChatTemplate
from envwire.training.trl.rewards import OUTCOMES

Sampled = tuple[list[int], list[float] | None]

_log = logging.getLogger(__name__)


def rollout_func(env: Env, *, max_steps: int | None = None) -> Callable[[list[list[Message]], Any], dict[str, Any]]:
    """`max_completion_length` limits a whole episode, with its observations."""
    player = Player(env, max_steps=max_steps)
    templates = weakref.WeakKeyDictionary[Any, ChatTemplate]()  # Holding a trainer would hold its model's memory.

    def roll_out(prompts: list[list[Message]], trainer: Any) -> dict[str, Any]:
        template = templates[trainer] = templates.get(trainer) or _template_of(trainer)
        episodes = run_blocking(_Rounds(trainer, template).play(player, list(map(_task_of, prompts))))
        # TRL wants tokens in every row, also in one that failed. None of these is trained on.
        blank = Sample([template.vocabulary.eos_id], [template.vocabulary.eos_id], [0], [0.0])
        samples = [episode.samples[0] if isinstance(episode, Episode) else blank for episode in episodes]
        return {
            "prompt_ids": [sample.prompt_ids for sample in samples],
            "completion_ids": [sample.completion_ids for sample in samples],
            "env_mask": [sample.mask for sample in samples],
            "logprobs": [sample.logprobs for sample in samples] if trainer.use_vllm else None,
            OUTCOMES: [episode.score if isinstance(episode, Episode) else episode for episode in episodes],
        }

    return roll_out


class _Rounds:
    """Generates once every episode waits or has ended, and in their order, so that timing decides nothing."""

    def __init__(self, trainer: Any, template: ChatTemplate) -> None:
        self._trainer, self._template = trainer, template
        self._waiting: dict[int, tuple[list[int], asyncio.Future[Sampled]]] = {}
        self._arrivals: asyncio.Queue[object] = asyncio.Queue()

    async def play(self, player: Player, tasks: Sequence[Task]) -> list[Episode | EnvwireError]:
        room = Room(completion=self._trainer.max_completion_length or Room.completion)
        episodes = [
            asyncio.create_task(
                player.play(task, self._template, functools.partial(self._ask, row), room, one_sample=True)
            )
            for row, task in enumerate(tasks)
        ]
        for episode in episodes:
            episode.add_done_callback(self._arrivals.put_nowait)
        try:
            await self._serve(len(episodes))
        finally:
            for episode in episodes:
                episode.cancel()
            await asyncio.gather(*episodes, return_exceptions=True)
        return [episode.result() for episode in episodes]

    async def _serve(self, expected: int) -> None:
        from accelerate.utils import gather_object

        while True:
            for _ in range(expected):
                if isinstance(arrival := await self._arrivals.get(), asyncio.Task):
                    arrival.result()  # A mistake in the set-up is raised at once.
            expected = len(self._waiting)
            # Generation can be collective, so each process takes part until all have finished.
            if not any(gather_object([expected])):
                return
            self._generate()

    async def _ask(self, row: int, context: list[int], most: int) -> Sampled:
        answer: asyncio.Future[Sampled] = asyncio.get_running_loop().create_future()
        self._waiting[row] = context, answer
        self._arrivals.put_nowait(row)
        return await answer

    def _generate(self) -> None:
        waiting = [self._waiting.pop(row) for row in sorted(self._waiting)]
        contexts = [context for context, _ in waiting] or [[self._template.vocabulary.eos_id]]
        # TRL's own tool loop generates with this: by vLLM or by the model, with the trainer's sampling settings.
        ids, logprobs, *_ = self._trainer._generate_single_turn(contexts, None, 1)
        for place, (_, answer) in enumerate(waiting):
            answer.set_result((ids[place], logprobs[place] if logprobs else None))


def _task_of(prompt: list[Message]) -> Task:
    """A message that the user has added to the prompt has no reference."""
    references = (message.get(MESSAGE_KEY) for message in prompt if isinstance(message, dict))
    return Task.parse(next(filter(None, references), prompt)).under(prompt)


def _template_of(trainer: Any) -> ChatTemplate:
    if trainer.tools:
        raise InvalidRequest(
            "with `tools` or `environment_factory`, TRL would ignore the mask and train on the environment's words; "
            "leave those out, as `rollout_func` offers the environment's tools itself"
        )
    template = ChatTemplate(trainer.processing_class, **trainer.chat_template_kwargs)
    if any(template.rewrites_after.values()):
        _log.warning(
            "The chat template drops earlier reasoning, but TRL takes one sample for each episode. "
            "The reasoning stays in the context, both in sampling and in training."
        )
    return template
