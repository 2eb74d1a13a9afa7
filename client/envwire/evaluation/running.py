"""Runs the samples that a folder still lacks."""

from __future__ import annotations

import contextlib
import datetime
import importlib.metadata
import platform
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

from envwire.agents.chat import ToolAgent
from envwire.agents.engine import AgentExecutionEngine, AnyPolicy
from envwire.agents.function_policy import as_policy
from envwire.agents.loops import run_blocking
from envwire.agents.redaction import redacted
from envwire.agents.text_tools import TextTools
from envwire.agents.trajectory import Start
from envwire.env import Env
from envwire.errors import InvalidRequest, Unavailable
from envwire.evaluation.recording import sample_of
from envwire.evaluation.records import Key, Run, Sample, Settings, Subject
from envwire.evaluation.store import Store, open_store
from envwire.evaluation.summary import Summary

CONCURRENCY = 32
_FAILURES_IN_A_ROW = 100  # Past this, a server is down or a setting is wrong.


class Progress:
    """Is told how a run is going."""

    def began(self, environment: str, done: int, total: int) -> None: ...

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
    progress: Progress | None = None,
) -> list[Summary]:
    """Play the first `tasks` of each env, or all. Called again with the same `out`, it runs only what is missing.

    `options` are those that the envs were made with, for the record. None stands for envs from a server.
    """
    if settings.samples < 1 or (tasks is not None and tasks < 1):
        raise InvalidRequest("the numbers of tasks and samples must be 1 or more")
    if not 0 <= settings.seed < 2**64:
        raise InvalidRequest(f"the seed must be from 0 to 2**64 - 1, not {settings.seed}")
    subjects = [subject_of(env, _task_count(env, tasks), options) for env in envs]
    model = as_policy(policy, max(concurrency, 1))
    limits: dict[str, Any] = {name: getattr(settings, name) for name in ("max_steps", "max_tokens", "timeout")}
    model = TextTools(model) if settings.text_tools else model
    engines = [
        AgentExecutionEngine(env, model, ToolAgent, settings.agent, concurrency=concurrency, **limits) for env in envs
    ]
    ToolAgent(**settings.agent)  # Refuses bad settings before they are stored.

    async def fill_all(store: Store) -> None:
        async with contextlib.AsyncExitStack() as stack:
            stack.push_async_callback(model.close)
            for subject, engine in zip(subjects, engines, strict=True):
                await fill(store, subject, engine, _missing(store, subject), progress or Progress())

    with open_store(out, new_run(settings, subjects)) as store:
        run_blocking(fill_all(store))
        return store.finish()


async def fill(
    store: Store,
    subject: Subject,
    engine: AgentExecutionEngine,
    starts: Iterable[Start],
    progress: Progress,
    amend: Callable[[Sample], Sample] = lambda sample: sample,
) -> None:
    """Store each rollout as it finishes."""
    done = sum(key.environment == subject.name for key in store.scored)
    progress.began(subject.name, done, subject.samples or subject.tasks * store.run.settings.samples)
    in_a_row = 0
    async with contextlib.aclosing(engine.stream(starts)) as trajectories:
        async for trajectory in trajectories:
            store.append(sample := amend(sample_of(subject.name, trajectory)))
            progress.finished(sample)
            in_a_row = in_a_row + (sample.key not in store.failed_before) if sample.failure else 0
            if in_a_row == _FAILURES_IN_A_ROW:
                raise Unavailable(
                    f"stopped after {in_a_row} failures in a row. The last was {str(sample.failure)!r}. "
                    "The same command goes on from here"
                )


def subject_of(env: Env, tasks: int, options: Mapping[str, Any] | None) -> Subject:
    spec, stated = env.spec, msgspec.to_builtins(dict(options or {}), enc_hook=str, str_keys=True)
    return Subject(redacted(spec.name), tasks, redacted(stated), spec.version, spec.fingerprint, served=options is None)


def new_run(settings: Settings, subjects: Sequence[Subject], rescored_from: str = "") -> Run:
    if len({subject.name for subject in subjects}) < len(subjects):
        raise InvalidRequest("an environment is given twice; serve its variants under names of their own")
    packages = ["envwire", *(sdk for sdk in ("openai", "anthropic") if sdk in sys.modules)]
    return Run(
        started=datetime.datetime.now(datetime.timezone.utc).isoformat(timespec="seconds"),
        versions={"python": platform.python_version()} | {name: importlib.metadata.version(name) for name in packages},
        settings=msgspec.structs.replace(
            settings, base_url=redacted(settings.base_url).rstrip("/"), sampling=redacted(settings.sampling)
        ),
        environments=list(subjects),
        rescored_from=rescored_from,
    )


def _task_count(env: Env, wanted: int | None) -> int:
    counts = [count for count in (wanted, env.spec.num_tasks) if count is not None]
    if not counts:
        raise InvalidRequest(f"{redacted(env.spec.name)} has no end of tasks; say how many to play with --tasks")
    return min(counts)


def _missing(store: Store, subject: Subject) -> Iterator[Start]:
    """Those that failed before come last, so that they cannot keep the others from being run."""
    settings, retried = store.run.settings, []
    for task in range(subject.tasks):
        for sample in range(settings.samples):
            if (key := Key(subject.name, task, sample)) in store.scored:
                continue
            if key in store.failed_before:
                retried.append(Start(task, settings.seed, sample))
            else:
                yield Start(task, settings.seed, sample)
    yield from retried
