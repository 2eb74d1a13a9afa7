"""An environment's tasks as a trainer's data set. A row holds a prompt and a reference, and never an answer."""

from __future__ import annotations

import itertools
import operator
import secrets
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from envwire import hints
from envwire.agents.loops import awaitable, run_blocking
from envwire.conversation import Message
from envwire.env import Env
from envwire.errors import EnvwireError, InvalidRequest
from envwire.state import EnvironmentSpec
from envwire.training.openings import openings
from envwire.training.questions import Questions
from envwire.training.tasks import MESSAGE_KEY, Task, digest_of, public_name, with_system
from envwire.training.templates import text_only
from envwire.training.vocabulary import defuse_usual_controls

if TYPE_CHECKING:
    from datasets import Dataset, DatasetDict
    from pyarrow import Table

_ROWS_AT_ONCE = 1024  # As Python's objects, a row takes several times the room that it does in a table.


def _trl_row(task: Task, prompt: list[Message], index: int) -> dict[str, Any]:
    # TRL gives `rollout_func` the prompt and no other column.
    reference = task.reference
    return {"prompt": [message | {MESSAGE_KEY: reference} for message in prompt], "task": reference}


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
    return _as_dataset(_table(env, tasks, seeds, system, format))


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

    A hash of its text places each question, so one that is repeated, also in a data set of another size, is always on
    the same side. A task's other seeds go with its first, and one whose text is on the other side is left out.
    """
    if not 0 < held_out < 1:
        raise InvalidRequest(f"the held-out share must be between 0 and 1, not {held_out}")
    questions = Questions(is_game=env.spec.max_steps != 1)
    table = _table(env, tasks, seeds, system, format, questions.add)
    sides = questions.sides(held_out)
    parts = {name: _as_dataset(table.filter([side == name for side in sides])) for name in ("train", "test")}
    return _library().DatasetDict(parts)


def _as_dataset(table: Table) -> Dataset:
    return _library().Dataset(table, fingerprint=secrets.token_hex(8))  # Or it would copy the table, to hash it.


def _library() -> Any:
    try:
        import datasets
    except ImportError as error:
        raise hints.install("training", error) from None
    return datasets


def _table(
    env: Env,
    numbers: int | Iterable[int] | None,
    seeds: int,
    system: str | None,
    format: str,
    on_row: Callable[[int, list[Message]], None] = lambda task, prompt: None,
) -> Table:
    if format not in FORMATS:
        raise hints.unknown("format", format, FORMATS)
    _library()  # If it is missing, say so before the first reset.
    import pyarrow

    name, starts, chunks = public_name(env.spec.name), _starts(env.spec, numbers, seeds), []
    tasks = (Task(name, env.spec.fingerprint, *start) for start in starts)

    async def fill() -> None:
        rows, indices = [], itertools.count()
        async for task, messages in openings(awaitable(env), tasks):
            if isinstance(messages, EnvwireError):
                raise type(messages)(f"task {task.task}: {messages}")
            prompt = with_system([*map(_for_trainer, messages)] or [{"role": "user", "content": ""}], system)
            on_row(task.task, prompt)
            rows.append(FORMATS[format](replace(task, digest=digest_of(messages)), prompt, index := next(indices)))
            if len(rows) == _ROWS_AT_ONCE or index == len(starts) - 1:
                chunks.append(pyarrow.Table.from_pylist(rows))
                rows.clear()

    run_blocking(fill())
    return pyarrow.concat_tables(chunks, promote_options="permissive")  # Only some openings may hold tool calls.


def _starts(spec: EnvironmentSpec, numbers: int | Iterable[int] | None, seeds: int) -> list[tuple[int, int]]:
    numbers = spec.num_tasks if numbers is None else numbers
    if numbers is None:
        raise InvalidRequest(f"any number is a task of {spec.name!r}; say how many you want, with tasks=N or --tasks N")
    if not isinstance(numbers, Iterable):
        if numbers > (spec.num_tasks or numbers):
            raise InvalidRequest(f"{spec.name!r} has only {spec.num_tasks} tasks, not {numbers}")
        numbers = range(numbers)
    starts = list(itertools.product(map(operator.index, numbers), range(seeds)))
    if not starts:
        raise InvalidRequest("a data set needs at least one task and one seed")
    return starts


def _for_trainer(message: Message) -> Message:
    """A trainer encodes a row itself. A system message instructs, and may mean the tokens that it spells."""
    message = text_only(message)
    return message if message["role"] == "system" else message | {"content": defuse_usual_controls(message["content"])}
