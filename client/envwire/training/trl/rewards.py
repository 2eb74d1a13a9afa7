"""TRL's reward functions: one for each signal, and one request for them all."""

from __future__ import annotations

import itertools
import logging
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from envwire.agents.loops import run_blocking
from envwire.conversation import Message
from envwire.env import Env
from envwire.errors import EnvwireError, InvalidRequest
from envwire.training.replies import ReplyDecoder, opener
from envwire.training.scoring import Score, Scorer
from envwire.training.tasks import MESSAGE_KEY
from envwire.training.trl.environments import finish

Completion = str | list[Message]
Outcome = Score | EnvwireError

OUTCOMES = "envwire_outcome"
"""The column in which `rollout_func` hands on what its episodes earned."""

_log = logging.getLogger(__name__)


def reward_funcs(env: Env) -> list[Callable[..., list[float | None]]]:
    """Each gives its signal times its weight, so that TRL's sum is the environment's total.

    A sample that kept failing is None in all of them, which leaves it out of its group.
    """
    batches = _Batches(env)
    return [_Reward(batches, signal) for signal in env.spec.signals or [None]]


class _Reward:
    """Without a signal, the total."""

    def __init__(self, batches: _Batches, signal: str | None) -> None:
        self._batches, self._signal, self.__name__ = batches, signal, signal or "reward"

    def __call__(self, completions: Sequence[Completion], **columns: Any) -> list[float | None]:
        outcomes, signal = self._batches.outcomes(self, completions, columns), self._signal
        if signal is None:
            return [outcome.total if isinstance(outcome, Score) else None for outcome in outcomes]
        return [outcome.weighted.get(signal, 0.0) if isinstance(outcome, Score) else None for outcome in outcomes]


@dataclass(frozen=True)
class _Batch:
    completions: Sequence[Completion]
    outcomes: list[Outcome]
    readers: set[_Reward]


class _Batches:
    """TRL calls the functions in turn with one list of completions. The first to see a list has it scored."""

    def __init__(self, env: Env) -> None:
        self._env, self._scorer = env, Scorer(env)
        self._last = _Batch((), [], set())

    def __reduce__(self) -> tuple[Any, ...]:
        return _Batches, (self._env,)

    def outcomes(self, reader: _Reward, completions: Sequence[Completion], columns: dict[str, Any]) -> list[Outcome]:
        batch = self._last
        if batch.completions is not completions or reader in batch.readers:
            batch = self._last = _Batch(completions, self._score(completions, columns), set())
            self._check_declared(batch.outcomes)
            _report(batch.outcomes, columns.get("log_metric"))
        batch.readers.add(reader)
        return batch.outcomes

    def _score(self, completions: Sequence[Completion], columns: dict[str, Any]) -> list[Outcome]:
        if OUTCOMES in columns:  # Its completions hold the environment's text too, and must never be graded.
            return list(columns[OUTCOMES])
        if any(isinstance(prompt, str) and MESSAGE_KEY in prompt for prompt in columns.get("prompts", ())[:1]):
            raise InvalidRequest(
                "the prompts are lists of messages spelt out as text, as a CSV file leaves them; "
                "keep the data set as Parquet or JSON Lines"
            )
        if columns.get("environments"):
            return run_blocking(finish(columns["environments"], list(map(_response, completions))))
        if self._env.spec.tools:
            raise InvalidRequest(
                f"the model was not shown the tools of {self._env.spec.name!r}; "
                "also give the trainer envwire's `rollout_func` or `environment_factory`"
            )
        if "task" not in columns:
            raise InvalidRequest("the data set has no column `task`; make it with `envwire.training.dataset`")
        return self._scorer.score(columns["task"], _replies(completions, columns))

    def _check_declared(self, outcomes: list[Outcome]) -> None:
        """No function would report such a signal, and its reward would be lost."""
        declared = self._env.spec.signals
        for outcome in {id(outcome): outcome for outcome in outcomes}.values():
            if declared and isinstance(outcome, Score):
                for name, reward in outcome.weighted.items():
                    if reward and name not in declared:
                        raise InvalidRequest(f"the environment pays {name!r}; add that to its `signals` = {declared}")


def _report(outcomes: list[Outcome], log_metric: Callable[[str, float], None] | None) -> None:
    failures = [outcome for outcome in outcomes if not isinstance(outcome, Score)]
    if failures:
        _log.warning("%d of %d samples are left out. The first: %r", len(failures), len(outcomes), failures[0])
    if log_metric is None or not outcomes:
        return
    scores = [outcome for outcome in outcomes if isinstance(outcome, Score)]
    names = scores[0].signals if scores else ()
    means = {name: statistics.fmean([score.signals[name] for score in scores]) for name in names}
    means["failed"] = len(failures) / len(outcomes)  # TRL would average these two with a signal of the same name.
    if any(score.success is not None for score in scores):
        means["success"] = statistics.fmean(bool(score.success) for score in scores)
    for name, mean in means.items():
        log_metric(f"envwire/{name}", mean)


def _replies(completions: Sequence[Completion], columns: dict[str, Any]) -> list[str]:
    """Each reply, read with the prompt as the model saw it. Only the trainer has the tokenizer for that."""
    trainer = getattr(columns.get("log_metric"), "__self__", None)
    tokenizer = getattr(trainer, "processing_class", None)
    if trainer is None or tokenizer is None or getattr(trainer, "tools", None):  # With tools, TRL reads the prompt.
        prompts = columns.get("prompts") or [None] * len(completions)
        openers = (opener(prompt) if isinstance(prompt, str) else "" for prompt in prompts)
        return [tag + _response(completion) for tag, completion in zip(openers, completions, strict=True)]
    options = {"tokenize": False, "add_generation_prompt": True, **trainer.chat_template_kwargs}
    decoder, replies = ReplyDecoder(tokenizer), list[str]()
    rows = zip(columns["prompts"], columns["completion_ids"], strict=True)
    for prompt, group in itertools.groupby(rows, key=lambda row: row[0]):
        text = prompt if isinstance(prompt, str) else tokenizer.apply_chat_template(prompt, **options)
        replies += (decoder.reply(text, ids) for _, ids in group)
    return replies


def _response(completion: Completion) -> str:
    """The model's last message as it wrote it. TRL takes the reasoning out where it knows the template."""
    if isinstance(completion, str):
        return completion
    message = completion[-1]
    if message["role"] != "assistant":
        return ""
    content: str = message.get("content") or ""
    reasoning = message.get("reasoning_content") or message.get("thinking")
    return f"<think>{reasoning}</think>{content}" if reasoning else content
