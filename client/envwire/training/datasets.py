"""An environment's tasks as a trainer's data set. A row holds a prompt and a reference, and never an answer."""

from __future__ import annotations

import hashlib
import itertools
import json
import operator
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from envwire import hints
from envwire.agents.loops import awaitable, run_blocking
from envwire.conversation import Message
from envwire.env import AsyncEnv, Env
from envwire.errors import EnvwireError, InvalidRequest
from envwire.training.openings import openings as open_tasks
from envwire.training.tasks import MESSAGE_KEY, Task, digest_of, public_name, with_system
from envwire.training.templates import text_only
from envwire.training.vocabulary import defuse_usual_controls

if TYPE_CHECKING:
    from datasets import Dataset, DatasetDict

Opening = tuple[Task, list[Message]]

_FEW_OPENINGS = 16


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
    starts = list(itertools.product(map(operator.index, numbers), range(seeds)))
    if not starts:
        raise InvalidRequest("a data set needs at least one task and one seed")
    return run_blocking(_reset(awaitable(env), starts, system))


async def _reset(env: AsyncEnv, starts: list[tuple[int, int]], system: str | None) -> list[Opening]:
    name, opened = public_name(env.spec.name), []
    async for (number, seed), messages in open_tasks(env, starts):
        if isinstance(messages, EnvwireError):
            raise type(messages)(f"task {number}: {messages}")
        prompt = [*map(_for_trainer, messages)] or [{"role": "user", "content": ""}]
        opened.append(
            (Task(name, env.spec.fingerprint, number, seed, digest_of(messages)), with_system(prompt, system))
        )
    return opened


def _for_trainer(message: Message) -> Message:
    """A trainer encodes a row itself. A system message instructs, and may mean the tokens that it spells."""
    message = text_only(message)
    return message if message["role"] == "system" else message | {"content": defuse_usual_controls(message["content"])}
