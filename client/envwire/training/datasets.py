"""An environment's tasks as a trainer's data set. A row holds a prompt and a reference, and never an answer."""

from __future__ import annotations

import asyncio
import hashlib
import json
import operator
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

from envwire import hints
from envwire.agents.loops import awaitable, run_blocking
from envwire.conversation import Message
from envwire.env import AsyncEnv, Env
from envwire.errors import EnvwireError, InvalidRequest
from envwire.state import State
from envwire.training.scoring import with_retries
from envwire.training.tasks import MESSAGE_KEY, Task
from envwire.training.templates import text_only
from envwire.training.vocabulary import defuse_usual_controls

if TYPE_CHECKING:
    from datasets import Dataset, DatasetDict

Opening = tuple[Task, list[Message]]

_FEW_OPENINGS = 16
_RESETS_AT_ONCE = {"pure": 1024, "none": 1}
_LIVE_RESETS_AT_ONCE = 16  # Each holds an instance until it is released.


def _trl_row(task: Task, prompt: list[Message], index: int) -> dict[str, Any]:
    # TRL gives `rollout_func` the prompt and no other column.
    return {"prompt": [message | {MESSAGE_KEY: task.reference} for message in prompt], "task": task.reference}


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

    A hash of its text places each question, so one that is repeated, also in a data set of another size, is always on
    the same side. A task's other seeds go with its first, and one whose text is on the other side is left out.
    """
    if not 0 < held_out < 1:
        raise InvalidRequest(f"the held-out share must be between 0 and 1, not {held_out}")
    table = _table_maker(format)
    openings = _openings(env, tasks, seeds, system)
    questions = _questions(openings, is_game=env.spec.max_steps != 1)
    firsts: dict[int, str] = {}
    for (task, _), question in zip(openings, questions, strict=True):
        firsts.setdefault(task.task, question)
    sides = {question: _side(question, held_out) for question in (firsts.values() if len(firsts) > 1 else questions)}
    parts: dict[str, list[Opening]] = {"train": [], "test": []}
    for (task, prompt), question in zip(openings, questions, strict=True):
        side = sides[firsts[task.task] if len(firsts) > 1 else question]
        if sides.setdefault(question, side) == side:
            parts[side].append((task, prompt))
    if not all(parts.values()):
        count = len(set(firsts.values()))
        raise InvalidRequest(f"{count} distinct tasks are too few to hold out {held_out:g} of them; take more")
    return _library().DatasetDict({name: table(part) for name, part in parts.items()})


def _questions(openings: list[Opening], *, is_game: bool) -> list[str]:
    """What tells each task from the others: its text, or in a game that opens in only a few ways, its number."""
    few = min(_FEW_OPENINGS, len({task.task for task, _ in openings}) / 2)
    texts = [json.dumps([said["content"] for said in prompt if said["role"] != "system"]) for _, prompt in openings]
    if len(set(texts)) <= few:  # The question may be in the system message.
        whole = [json.dumps([said["content"] for said in prompt]) for _, prompt in openings]
        texts = whole if len(set(whole)) > len(set(texts)) else texts
    return [str(task.task) for task, _ in openings] if is_game and len(set(texts)) <= few else texts


def _side(question: str, held_out: float) -> str:
    place = int.from_bytes(hashlib.sha256(question.encode()).digest()[:8], "big") / 2**64
    return "test" if place < held_out else "train"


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
    numbers = spec.num_tasks if numbers is None else numbers
    if numbers is None:
        raise InvalidRequest(f"any number is a task of {spec.name!r}; say how many you want, with tasks=N or --tasks N")
    if not isinstance(numbers, Iterable):
        if numbers > (spec.num_tasks or numbers):
            raise InvalidRequest(f"{spec.name!r} has only {spec.num_tasks} tasks, not {numbers}")
        numbers = range(numbers)
    name = _public_name(spec.name)
    tasks = [Task(name, spec.fingerprint, operator.index(number), seed) for number in numbers for seed in range(seeds)]
    if not tasks:
        raise InvalidRequest("a data set needs at least one task and one seed")
    prompts = run_blocking(_prompts(awaitable(env), tasks))
    return [(task, replace(task, system=system).opening(prompt)) for task, prompt in zip(tasks, prompts, strict=True)]


def _public_name(name: str) -> str:
    """Data sets get shared, and an id may hold this machine's folders, or a URL or a command with a secret in it."""
    adapter, _, rest = name.partition("/")
    if re.search(r"://|[\s?=]", rest):
        return adapter
    return f"{adapter}/{PurePath(rest).name}" if rest.startswith(("/", "~", "..")) else name


def _for_trainer(message: Message) -> Message:
    """A trainer encodes a row itself. A system message instructs, and may mean the tokens that it spells."""
    message = text_only(message)
    return message if message["role"] == "system" else message | {"content": defuse_usual_controls(message["content"])}


async def _prompts(env: AsyncEnv, tasks: Sequence[Task]) -> list[list[Message]]:
    prompts = []
    size = _RESETS_AT_ONCE.get(env.spec.branching, _LIVE_RESETS_AT_ONCE)
    for first in range(0, len(tasks), size):
        batch = tasks[first : first + size]
        states = await with_retries(env.reset_many, [(task.task, task.seed) for task in batch])
        if env.spec.branching != "pure":  # Releasing is only a hint, so it may fail.
            releases = [env.release(state) for state in states if isinstance(state, State)]
            await asyncio.gather(*releases, return_exceptions=True)
        for task, state in zip(batch, states, strict=True):
            if isinstance(state, EnvwireError):
                raise type(state)(f"task {task.task}: {state}")
            prompts.append([*map(_for_trainer, state.observation.messages)] or [{"role": "user", "content": ""}])
    return prompts
