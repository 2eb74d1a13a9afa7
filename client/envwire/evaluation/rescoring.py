"""Grades saved responses again, by playing them back."""

from __future__ import annotations

import copy
import functools
import hashlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from envwire import agents
from envwire.agents.base import BaseAgent
from envwire.agents.engine import AgentExecutionEngine
from envwire.agents.loops import run_blocking
from envwire.agents.policy import OutOfTokens, Policy, Reply
from envwire.agents.trajectory import Start, Trajectory
from envwire.conversation import Action, Message, Tool, environment_messages
from envwire.env import Env
from envwire.errors import EnvwireError, InvalidRequest
from envwire.evaluation.records import (
    SAMPLES_FILE,
    Sample,
    Settings,
    StepRecord,
    Subject,
    encode,
    read_run,
    read_samples,
)
from envwire.evaluation.responses import read_responses
from envwire.evaluation.running import Progress, fill, new_run, subject_of
from envwire.evaluation.store import Store, open_store
from envwire.evaluation.summary import Summary

_LIMITS = ("max_steps", "max_tokens", "timeout")


class Diverged(EnvwireError):
    """The saved responses do not fit the episode as it now goes."""


@dataclass(frozen=True)
class Saved:
    """Responses to grade, from a run's folder or from a file."""

    path: Path
    settings: Settings
    subjects: Sequence[Subject]
    samples: Callable[[], Iterable[Sample]]

    @classmethod
    def read(cls, source: str | Path) -> Saved:
        path = Path(source)
        if path.is_dir():
            run = read_run(path)
            return cls(path / SAMPLES_FILE, run.settings, run.environments, functools.partial(read_samples, path))
        samples = read_responses(path)
        counts = Counter(sample.task for sample in samples)
        subject = Subject("", len(counts), samples=len(samples))
        return cls(path, Settings(path.name, samples=max(counts.values())), [subject], lambda: samples)

    def origin(self) -> str:
        """With a hash, so that grades of other responses are never taken for these."""
        digest = hashlib.sha256()
        for sample in self.samples():
            digest.update(encode(sample))
        return f"{self.path.resolve()} (sha256 {digest.hexdigest()[:16]})"


def rescore(
    saved: Saved,
    envs: Sequence[Env],
    out: str | Path,
    *,
    options: Sequence[Mapping[str, Any] | None] | None = None,
    progress: Progress | None = None,
) -> list[Summary]:
    """`envs`, and the `options` that they were made with, go with `saved.subjects` one for one."""
    if saved.path.resolve() == Path(out, SAMPLES_FILE).resolve():
        raise InvalidRequest("the result cannot replace its source; give another --out")
    subjects = [
        msgspec.structs.replace(subject_of(env, old.tasks, made_with), samples=old.samples)
        for old, env, made_with in zip(saved.subjects, envs, options or [None] * len(envs), strict=True)
    ]

    async def fill_all(store: Store) -> None:
        for old, subject, env in zip(saved.subjects, subjects, envs, strict=True):
            playback = _Playback(store, subject.name)
            engine = AgentExecutionEngine(env, playback, _Repeater, max_steps=saved.settings.max_steps)
            starts = playback.starts(sample for sample in saved.samples() if sample.environment == old.name)
            await fill(store, subject, engine, starts, progress or Progress(), playback.with_first_circumstances)

    with open_store(out, new_run(saved.settings, subjects, saved.origin())) as store:
        run_blocking(fill_all(store))
        return store.finish()


@dataclass(slots=True)
class _SavedReply(Reply):
    action: Action = Action()  # noqa: RUF009 (it is frozen)


class _Repeater(BaseAgent):
    """Shows the policy only the environment's last turn, and takes the action that was saved."""

    def reset(self) -> None:
        self._said: list[Message] = []

    @property
    def chat_completions(self) -> list[Message]:
        return self._said

    def update_from_env(self, observation: Any, reward: float, done: bool, info: dict[str, Any], **kwargs: Any) -> None:
        self._said = environment_messages(kwargs["turn"])

    def update_from_model(self, response: str, **kwargs: Any) -> agents.Action:
        return agents.Action(kwargs["reply"].action)


class _Playback(Policy):
    """Holds only the samples that are under way. Each rollout has a copy, which keeps its place in one of them."""

    _sample: Sample
    _steps: Iterator[StepRecord]
    _heard: int

    def __init__(self, store: Store, environment: str) -> None:
        self._store, self._environment = store, environment
        self._playing: dict[tuple[int, int], Sample] = {}

    def starts(self, samples: Iterable[Sample]) -> Iterator[Start]:
        for saved in samples:
            sample = msgspec.structs.replace(saved, environment=self._environment)
            if sample.failure:  # It lacks the responses that would finish it.
                self._store.append(sample)
            elif sample.key not in self._store.scored:
                self._playing[sample.task, sample.sample] = sample
                yield Start(sample.task, sample.seed, sample.sample)

    def with_first_circumstances(self, sample: Sample) -> Sample:
        """Its timing, and the limit that it met, are those of the saved sample."""
        saved = self._playing.pop((sample.task, sample.sample))
        ending = saved.ending if sample.ending == "max_tokens" else sample.ending
        return msgspec.structs.replace(
            sample, ending=ending, seconds=saved.seconds, timed_out_before=saved.timed_out_before
        )

    def begin(self, trajectory: Trajectory) -> Policy:
        own = copy.copy(self)
        own._sample = self._playing[trajectory.start.task, trajectory.start.sample]
        own._steps, own._heard = iter(own._sample.steps), 0
        return own

    async def reply(self, messages: list[Message], tools: Sequence[Tool], max_tokens: int | None) -> Reply:
        sample, step = self._sample, next(self._steps, None)
        if step is None:
            if sample.ending in _LIMITS:
                raise OutOfTokens
            raise Diverged("the episode goes on after the last saved response")
        answered = sample.messages[self._heard : step.message]
        if sample.reward is not None and encode(messages) != encode(answered):  # A file's come without prompts.
            raise Diverged("the environment now says something other than what the saved response answered")
        self._heard = step.message + 1
        return _SavedReply(
            step.response,
            action=sample.action(step),
            reasoning=step.reasoning,
            finish_reason=step.finish_reason,
            prompt_tokens=step.prompt_tokens,
            response_tokens=step.response_tokens,
        )
