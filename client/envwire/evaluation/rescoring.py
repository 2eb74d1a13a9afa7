"""Grades saved responses again, by playing them back."""

from __future__ import annotations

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
from envwire.agents.loops import awaitable, run_blocking
from envwire.agents.policy import OutOfTokens, Policy, Reply
from envwire.agents.rollout import Rollout, Rules
from envwire.agents.scheduling import Job
from envwire.agents.trajectory import Failure, Start
from envwire.conversation import Action, Message, Tool, environment_messages
from envwire.env import AsyncEnv, Env
from envwire.errors import EnvwireError, InvalidRequest
from envwire.evaluation.recording import sample_of
from envwire.evaluation.records import SAMPLES_FILE, Sample, Settings, Subject, encode, read_run, read_samples
from envwire.evaluation.responses import read_responses
from envwire.evaluation.running import Progress, fill, new_run, subject_of
from envwire.evaluation.store import Store, open_store
from envwire.evaluation.summary import Summary

_CONCURRENCY = 256
_LIMITS = ("max_steps", "max_tokens", "timeout")


class Diverged(EnvwireError):
    """The saved responses do not fit the episode as it now goes."""


@dataclass(frozen=True)
class Saved:
    """Responses to grade, from a run's folder or from a file."""

    path: Path
    """The file that holds them."""
    settings: Settings
    subjects: Sequence[Subject]
    samples: Callable[[], Iterable[Sample]]

    @classmethod
    def read(cls, source: str | Path) -> Saved:
        path = Path(source)
        if path.is_dir():
            run = read_run(path)
            if not (path / SAMPLES_FILE).exists():
                raise InvalidRequest(f"{path} holds no {SAMPLES_FILE}")
            return cls(path / SAMPLES_FILE, run.settings, run.environments, functools.partial(read_samples, path))
        samples = read_responses(path)
        counts = Counter(sample.task for sample in samples)
        subject = Subject("", len(counts), len(samples))
        return cls(path, Settings(path.name, samples=max(counts.values())), [subject], lambda: samples)

    def digest(self) -> str:
        """So that grades of other responses are never taken for these."""
        digest = hashlib.sha256()
        with self.path.open("rb") as file:
            for line in file:
                digest.update(line)
        return digest.hexdigest()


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
    graders: dict[str, tuple[Subject, AsyncEnv]] = {}
    for old, env, made_with in zip(saved.subjects, envs, options or [None] * len(envs), strict=True):
        graders[old.name] = subject_of(env, old.tasks, old.samples, made_with), awaitable(env)
    if not saved.subjects[0].name:
        _check_tasks(saved, envs[0])
    rules, told = Rules(saved.settings.max_steps, None, None, 1.0), progress or Progress()

    def jobs(store: Store) -> Iterator[Job[Sample]]:
        for old in saved.samples():
            subject, env = graders[old.environment]
            sample = msgspec.structs.replace(old, environment=subject.name)
            if sample.failure:  # It lacks the responses that would finish it.
                store.append(sample)
                told.finished(sample)
            elif sample.key not in store.scored:
                yield _played_back(sample, env, rules)

    run = new_run(saved.settings, [subject for subject, _ in graders.values()], saved.digest())
    with open_store(out, run) as store:
        run_blocking(fill(store, jobs(store), _CONCURRENCY, told))
        return store.finish()


def _check_tasks(saved: Saved, env: Env) -> None:
    """A file that counts from 1 would have each response graded against the next task."""
    last, count = max(sample.task for sample in saved.samples()), env.spec.num_tasks
    if count is not None and last >= count:
        raise InvalidRequest(
            f"{saved.path} has a task {last}, and the environment's are 0 to {count - 1}. "
            "Count tasks from 0, and check the environment's options"
        )


async def _played_back(saved: Sample, env: AsyncEnv, rules: Rules) -> Sample:
    """Its timing, and the limit that it met, are those of the saved sample."""
    start = Start(saved.task, saved.seed, saved.sample)
    trajectory = await Rollout(env, _Repeater, _Playback(saved), rules, start).run()
    if trajectory.ending == "max_tokens":
        trajectory.ending = saved.ending
    elif trajectory.ending == "terminated" and _is_from_a_file(saved) and len(trajectory.steps) < len(saved.steps):
        left_over = "responses are left at the episode's end. A list holds one episode's turns; give each sample a row"
        trajectory.failure = Failure("policy", Diverged.__name__, left_over)
        trajectory.ending, trajectory.reward, trajectory.success = "failed", None, None
    trajectory.seconds = saved.seconds
    return msgspec.structs.replace(sample_of(saved.environment, trajectory), timed_out_before=saved.timed_out_before)


def _is_from_a_file(sample: Sample) -> bool:
    """Such a sample has never been graded, and comes without the environment's side."""
    return sample.reward is None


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
    """Gives one sample's responses in turn, as long as the environment says what they answered."""

    def __init__(self, sample: Sample) -> None:
        self._sample, self._steps, self._heard = sample, iter(sample.steps), 0

    async def reply(self, messages: list[Message], tools: Sequence[Tool], max_tokens: int | None) -> Reply:
        sample, step = self._sample, next(self._steps, None)
        if step is None:
            if sample.ending in _LIMITS:
                raise OutOfTokens
            raise Diverged("the episode goes on after the last saved response")
        answered = sample.messages[self._heard : step.message]
        if not _is_from_a_file(sample) and encode(messages) != encode(answered):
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
