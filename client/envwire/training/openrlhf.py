"""OpenRLHF: what its reward file and its agent file define. Each is two lines: see docs/training/openrlhf.md."""

from __future__ import annotations

import copy
import functools
import itertools
import logging
import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import Any

from envwire.errors import EnvwireError, InvalidRequest
from envwire.tools.formats import END_OF_TURN
from envwire.training.failures import or_raise
from envwire.training.replies import as_written
from envwire.training.rollouts import Player, Room
from envwire.training.scoring import Scorer
from envwire.training.source import EnvOrAddress
from envwire.training.tasks import Task
from envwire.training.templates import ChatTemplate

_log = logging.getLogger(__name__)
_END_OF_TURN = re.compile(rf"{END_OF_TURN.pattern}|(?:<end_of_turn>|<turn\|>|<eos>|<\|end\|>)\s*\Z")


def reward_function(source: EnvOrAddress) -> Callable[[list[str], list[str], list[str]], dict[str, Any]]:
    """The `reward_func` of the file that `--reward.remote_url` names."""
    scorer = Scorer(source)

    def reward_func(queries: list[str], prompts: list[str], labels: list[str]) -> dict[str, Any]:
        try:
            (query,), (prompt,) = queries, prompts  # OpenRLHF asks for one sample at a time.
            response = as_written(prompt, _END_OF_TURN.sub("", _response(query, prompt)))
            score = or_raise(scorer.score(labels, [response])[0])
        except EnvwireError as error:
            _log.error("no reward: %s", error)  # OpenRLHF catches it, and says so only at the level INFO.
            raise
        return {"rewards": score.total, "scores": score.total, "extra_logs": score.logs()}

    return reward_func


def agent_executor(source: EnvOrAddress, *, max_steps: int | None = None, **template_options: Any) -> type:
    """The `AgentExecutor` of the file that `--train.agent_func_path` names."""
    from openrlhf.utils.agent import AgentExecutorBase

    player = Player(source, max_steps=max_steps)
    # Ray unpickles the tokenizer anew for each call, so the object itself is no key.
    templates: dict[str, ChatTemplate] = {}

    class AgentExecutor(AgentExecutorBase):  # type: ignore[misc]
        async def execute(
            self,
            prompt: str,
            label: str,
            sampling_params: Any,
            max_length: int,
            hf_tokenizer: Any,
            llm_engine: Any,
            images: object = None,
        ) -> dict[str, Any]:
            if (name := getattr(hf_tokenizer, "name_or_path", "")) not in templates:
                templates[name] = ChatTemplate(hf_tokenizer, **template_options)
            generate = functools.partial(_generate, llm_engine, sampling_params)
            task, room = Task.parse(label), Room(total=max_length)
            episode = or_raise(await player.play(task, templates[name], generate, room, one_sample=True))
            (sample,), score = episode.samples, episode.score
            before = [0] * len(sample.prompt_ids)
            logprobs = [*map(float, before), *sample.logprobs]
            return {
                "prompt": prompt,
                "label": label,
                "observation_tokens": sample.prompt_ids + sample.completion_ids,
                "action_ranges": _ranges(before + sample.mask),
                "rollout_log_probs": None if sampling_params.logprobs is None else logprobs,
                "reward": score.total,
                "scores": score.total,
                "truncated": episode.ran_out,
                "extra_logs": episode.logs(),
            }

    return AgentExecutor


async def _generate(engine: Any, shared: Any, context: list[int], most: int) -> tuple[list[int], list[float] | None]:
    params = copy.deepcopy(shared)
    params.max_tokens = min(shared.max_tokens or most, most)
    output = (await engine.generate(context, params)).outputs[0]
    ids = list(output.token_ids)
    if params.logprobs is None:
        return ids, None
    return ids, [choices[id].logprob for id, choices in zip(ids, output.logprobs, strict=True)]


def _ranges(mask: Sequence[int]) -> list[tuple[int, int]]:
    edges = [at for at, (before, after) in enumerate(itertools.pairwise([0, *mask, 0])) if before != after]
    return list(zip(edges[::2], edges[1::2], strict=True))


def _response(query: str, prompt: str) -> str:
    """A query is the prompt and the response, decoded. Grading all of it would find answers in the prompt."""
    if query.startswith(prompt):
        return query[len(prompt) :]
    # Decoding may not give the prompt back: Qwen's tokenizers normalise, and SentencePiece moves white space.
    for spelling in (prompt, unicodedata.normalize("NFC", prompt)):
        visible = "".join(spelling.split())
        found = list(itertools.islice(re.finditer(r"\S", query), len(visible)))
        if "".join(letter[0] for letter in found) == visible:
            response, space = query[found[-1].end() if found else 0 :], prompt[len(prompt.rstrip()) :]
            return re.sub(rf"\A ?{re.escape(space)}", "", response) if space else response
    raise InvalidRequest("the query does not begin with its prompt, which OpenRLHF may have cut; raise --data.max_len")
