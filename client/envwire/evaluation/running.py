"""Runs the samples that a folder still lacks."""

from __future__ import annotations

import contextlib
import datetime
import importlib.metadata
import platform
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

from envwire.agents.chat import ToolAgent
from envwire.agents.engine import AgentExecutionEngine, AnyPolicy
from envwire.agents.function_policy import as_policy
from envwire.agents.loops import run_blocking
from envwire.agents.redaction import redacted
from envwire.agents.scheduling import Job, as_finished
from envwire.agents.text_tools import TextTools
from envwire.agents.trajectory import Start
from envwire.env import Env
from envwire.errors import InvalidRequest, Unavailable
from envwire.evaluation.recording import sample_of
from envwire.evaluation.records import Key, Run, Sample, Settings, Subject, as_stored
from envwire.evaluation.store import Store, open_store
from envwire.evaluation.summary import Summary

CONCURRENCY = 32
_FAILURES_IN_A_ROW = 100  # Past this, a server is down or a setting is wrong.


class Progress:
    """Is told how a run is going."""

    def began(self, done: int, total: int) -> None: ...

    def finished(self, sample: Sample) -> None: ...


def evaluate(
    envs: Sequence[Env],
    policy: AnyPolicy,
    settings: Settings,
    out: str | Path,
    *,
    tasks: int | None = None,
    options: Mapping[str, Any] | None = None,
    concurrency: int = CONCURRENCY,
    same_model: bool = False,
    progress: Progress | None = None,
) -> list[Summary]:
    """Play the first `tasks` of each env, or all. Called again with the same `out`, it runs only what is missing.

    `options` are those that the envs were made with, for the record. `same_model` goes on although the
    `base_url` has changed.
    """
    if settings.samples < 1 or (tasks is not None and tasks < 1):
        raise InvalidRequest("the numbers of tasks and samples must be 1 or more")
    if not 0 <= settings.seed < 2**64:
        raise InvalidRequest(f"the seed must be from 0 to 2**64 - 1, not {settings.seed}")
    counts = [_task_count(env, tasks) for env in envs]
    subjects = [subject_of(env, n, n * settings.samples, options) for env, n in zip(envs, counts, strict=True)]
    model = as_policy(policy, max(concurrency, 1))
    model = TextTools(model) if settings.text_tools else model
    engines = {
        subject.name: _engine(env, model, settings, concurrency) for subject, env in zip(subjects, envs, strict=True)
    }

    async def play(key: Key) -> Sample:
        trajectory = await engines[key.environment].rollout(Start(key.task, settings.seed, key.sample))
        return sample_of(key.environment, trajectory)

    async def play_missing(store: Store) -> None:
        try:
            await fill(store, map(play, _missing(store)), concurrency, progress or Progress())
        finally:
            await model.close()

    with open_store(out, new_run(settings, subjects), same_model=same_model) as store:
        run_blocking(play_missing(store))
        return store.finish()


async def fill(store: Store, jobs: Iterable[Job[Sample]], concurrency: int, progress: Progress) -> None:
    """Store each sample as it finishes."""
    progress.began(len(store.scored), sum(subject.samples for subject in store.run.environments))
    in_a_row = 0
    async with contextlib.aclosing(as_finished(jobs, concurrency)) as samples:
        async for _, sample in samples:
            store.append(sample)
            progress.finished(sample)
            in_a_row = in_a_row + (sample.key not in store.failed_before) if sample.failure else 0
            if in_a_row == _FAILURES_IN_A_ROW:
                raise Unavailable(
                    f"stopped after {in_a_row} failures in a row. The last was {str(sample.failure)!r}. "
                    "With the same --out, the command goes on from here"
                )


def subject_of(env: Env, tasks: int, samples: int, options: Mapping[str, Any] | None) -> Subject:
    stated = None if options is None else as_stored(dict(options))
    return Subject(redacted(env.spec.name), tasks, samples, stated, env.spec.version, env.spec.fingerprint)


def new_run(settings: Settings, subjects: Sequence[Subject], rescored_from: str = "") -> Run:
    if len({subject.name for subject in subjects}) < len(subjects):
        raise InvalidRequest("an environment is given twice; serve its variants under names of their own")
    packages = ["envwire", *({settings.api} & {"openai", "anthropic"})]
    return Run(
        started=datetime.datetime.now(datetime.timezone.utc).isoformat(timespec="seconds"),
        versions={"python": platform.python_version()} | {name: importlib.metadata.version(name) for name in packages},
        settings=msgspec.structs.replace(
            settings, base_url=redacted(settings.base_url).rstrip("/"), sampling=redacted(settings.sampling)
        ),
        environments=list(subjects),
        rescored_from=rescored_from,
    )


def _engine(env: Env, policy: AnyPolicy, settings: Settings, concurrency: int) -> AgentExecutionEngine:
    shown: dict[str, Any] = {
        "system_prompt": settings.system_prompt,
        "last_turns": settings.last_turns,
        "keep_reasoning": settings.keep_reasoning,
    }
    ToolAgent(**shown)  # Refuses bad settings before they are stored.
    return AgentExecutionEngine(
        env,
        policy,
        ToolAgent,
        shown,
        concurrency=concurrency,
        max_steps=settings.max_steps,
        max_tokens=settings.max_rollout_tokens,
        timeout=settings.timeout,
    )


def _task_count(env: Env, wanted: int | None) -> int:
    counts = [count for count in (wanted, env.spec.num_tasks) if count is not None]
    if not counts:
        raise InvalidRequest(f"{redacted(env.spec.name)} has no end of tasks; say how many to play with --tasks")
    return min(counts)


def _missing(store: Store) -> Iterator[Key]:
    """Those that failed before come last, so that they cannot keep the others from being run."""
    retried = []
    for subject in store.run.environments:
        for task in range(subject.tasks):
            for sample in range(store.run.settings.samples):
                if (key := Key(subject.name, task, sample)) in store.failed_before:
                    retried.append(key)
                elif key not in store.scored:
                    yield key
    yield from retried
