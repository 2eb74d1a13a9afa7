"""An environment's tasks as a trainer's data set. A row holds a prompt and a reference, and never an answer."""

from __future__ import annotations

import hashlib
import json
import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, cast

from envwire import hints
from envwire.agents.loops import awaitable, run_blocking
from envwire.conversation import Message
from envwire.env import AsyncEnv, Env
from envwire.errors import EnvwireError, InvalidRequest
from envwire.training.scoring import with_retries
from envwire.training.tasks import Task
from envwire.training.templates import text_only
from envwire.transport.requests import Release, Reset

if TYPE_CHECKING:
    from datasets import Dataset, DatasetDict

Opening = tuple[Task, list[Message]]

_FEW_OPENINGS = 16
_RESETS_AT_ONCE = {"pure": 1024, "none": 1}
_LIVE_RESETS_AT_ONCE = 16  # Each holds an instance until it is released.


def _trl_row(task: Task, prompt: list[Message], index: int) -> dict[str, Any]:
    # TRL gives `rollout_func` the prompt and no other column. Chat templates ignore a message's further keys.
    return {"prompt": [message | {"task": task.reference} for message in prompt], "task": task.reference}


def _verl_row(task: Task, prompt: list[Message], index: int) -> dict[str, Any]:
    reward_model = {"style": "rule", "ground_truth": task.reference}
    return {"prompt": prompt, "data_source": task.env, "reward_model": reward_model, "extra_info": {"index": index}}


def _openrlhf_row(task: Task, prompt: list[Message], index: int) -> dict[str, Any]:
    return {"prompt": prompt, "label": task.under(prompt).reference, "datasource": task.env}


FORMATS: dict[str, Callable[[Task, list[Message], int], dict[str, Any]]] = {
    "trl": _trl_row,
    "verl": _verl_row,
    "openrlhf": _openrlhf_row,
}


def dataset(
    env: Env,
    tasks: int | Iterable[int] | None = None,
    *,
    seeds: int = 1,
    system: str | None = None,
    format: str = "trl",
) -> Dataset:
    """A row for each task and seed.

    Args:
        tasks: How many, or which. By default all.
        seeds: How many for each task, where a reset's seed matters.
        system: A system prompt, which goes before the environment's own.
        format: `trl`, `verl` or `openrlhf`.
    """
    table = _table_maker(format)
    return table(_openings(env, tasks, seeds, system))


def splits(
    env: Env,
    tasks: int | Iterable[int] | None = None,
    *,
    held_out: float = 0.1,
    seeds: int = 1,
    system: str | None = None,
    format: str = "trl",
) -> DatasetDict:
    """`dataset` in two parts, `train` and `test`. The second has about the share `held_out`.

    A hash of its text places each question, so one that is repeated, also in a data set of another size or seed, is
    always on the same side. In a game with only a few openings for its many tasks, the task and seed decide.
    """
    if not 0 < held_out < 1:
        raise InvalidRequest(f"the held-out share must be between 0 and 1, not {held_out}")
    table = _table_maker(format)
    openings = _openings(env, tasks, seeds, system)
    keys = [json.dumps([said["content"] for said in prompt if said["role"] != "system"]) for _, prompt in openings]
    if env.spec.max_steps != 1 and len(set(keys)) <= min(_FEW_OPENINGS, len({task.task for task, _ in openings}) / 2):
        keys = [f"{task.task} {task.seed}" for task, _ in openings]
    parts: dict[str, list[Opening]] = {"train": [], "test": []}
    for key, opening in zip(keys, openings, strict=True):
        place = int.from_bytes(hashlib.sha256(key.encode()).digest()[:8], "big") / 2**64
        parts["test" if place < held_out else "train"].append(opening)
    if not all(parts.values()):
        raise InvalidRequest(f"{len(set(keys))} distinct tasks are too few to hold out {held_out:g} of them; take more")
    return _library().DatasetDict({name: table(part) for name, part in parts.items()})


def _table_maker(format: str) -> Callable[[list[Opening]], Dataset]:
    """Fails before the first reset, where it is going to."""
    if format not in FORMATS:
        raise hints.unknown("format", format, FORMATS)
    from_list, row = _library().Dataset.from_list, FORMATS[format]
    return lambda openings: from_list([row(task, prompt, index) for index, (task, prompt) in enumerate(openings)])


def _library() -> Any:
    try:
        import datasets
    except ImportError as error:
        raise hints.install("training", error) from None
    return datasets


def _openings(env: Env, numbers: int | Iterable[int] | None, seeds: int, system: str | None) -> list[Opening]:
    spec = env.spec
    if numbers is None and spec.num_tasks is None:
        raise InvalidRequest(f"any number is a task of {spec.name!r}; say how many you want, with tasks=N or --tasks N")
    numbers = spec.num_tasks if numbers is None else numbers
    if isinstance(numbers, int) and numbers > (spec.num_tasks or numbers):
        raise InvalidRequest(f"{spec.name!r} has only {spec.num_tasks} tasks, not {numbers}")
    chosen = range(numbers) if isinstance(numbers, int) else map(operator.index, cast(Iterable[int], numbers))
    tasks = [Task(spec.name, spec.fingerprint, number, seed) for number in chosen for seed in range(seeds)]
    if not tasks:
        raise InvalidRequest("a data set needs at least one task and one seed")
    prompts = run_blocking(_prompts(awaitable(env), tasks))
    return [(task, replace(task, system=system).opening(prompt)) for task, prompt in zip(tasks, prompts, strict=True)]


async def _prompts(env: AsyncEnv, tasks: Sequence[Task]) -> list[list[Message]]:
    prompts = []
    size = _RESETS_AT_ONCE.get(env.spec.branching, _LIVE_RESETS_AT_ONCE)
    for first in range(0, len(tasks), size):
        rows = range(len(tasks))[first : first + size]
        states = await with_retries(env, rows, lambda row: Reset(env.spec, tasks[row].task, tasks[row].seed))
        for row, state in states.items():
            if isinstance(state, EnvwireError):
                raise type(state)(f"task {tasks[row].task}: {state}")
            prompts.append([*map(text_only, state.observation.messages)] or [{"role": "user", "content": ""}])
        if env.spec.branching != "pure":
            await env._runner.run([Release(env.spec, state) for state in states.values()])
    return prompts
