"""Turns rows into tasks. No message quotes a cell: it may be a gold."""

from __future__ import annotations

import ast
import hashlib
import json
import marshal
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from envwire import InvalidRequest
from envwire_adapters.grading.choices import LETTERS
from envwire_adapters.grading.quantities import read_quantity
from envwire_adapters.huggingface.answers import AnswerFormat, as_letters, read_gold
from envwire_adapters.huggingface.columns import Column, ColumnNames, Columns, cell
from envwire_adapters.huggingface.tables import Row

_LETTERED = re.compile(r"\(?([A-Za-z]) ?(?:\)|[.:] )\s*(.+)", re.DOTALL)
_TOTAL = re.compile(r"(?:grand )?totals?:?", re.IGNORECASE)
_LITERALS = re.compile(r"""\s*(?:(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")\s+)+['"]""")


class Task(NamedTuple):
    question: str
    gold: str | tuple[str, ...]
    choices: tuple[str, ...] = ()
    earlier: tuple[tuple[str, str], ...] = ()
    """The role and content of each chat message before the question."""


class Tasks:
    """A table's tasks, each packed into bytes, which take half the memory of its strings."""

    def __init__(self, rows: Iterable[Row], names: ColumnNames, answer_format: AnswerFormat | None) -> None:
        self._packed: list[bytes] = []
        with_choices: dict[int, tuple[str, tuple[str, ...]]] = {}
        for task in _tasks(rows, names, answer_format):
            if task.choices:
                with_choices[len(self)] = str(task.gold), task.choices
            self._packed.append(_pack(task))
        if not self._packed:
            raise InvalidRequest("the data is empty: it needs at least one row with a question and an answer")
        if _TOTAL.fullmatch(self[-1].question) and read_quantity(str(self[-1].gold)):
            raise InvalidRequest("the last row is a spreadsheet's total, and no question; remove it")
        for index, letter in zip(with_choices, as_letters(with_choices, answer_format), strict=True):
            self._packed[index] = _pack(self[index]._replace(gold=letter))

    def __len__(self) -> int:
        return len(self._packed)

    def __getitem__(self, index: int) -> Task:
        return Task(*marshal.loads(self._packed[index]))

    def digest(self) -> str:
        digest = hashlib.sha256()
        for packed in self._packed:
            digest.update(packed)
        return digest.hexdigest()


def _pack(task: Task) -> bytes:
    return marshal.dumps(task[:], 2)  # In this version, equal values give equal bytes on any Python.


def _tasks(rows: Iterable[Row], names: ColumnNames, answer_format: AnswerFormat | None) -> Iterator[Task]:
    count, first = 0, None
    by_fields: dict[tuple[str, ...], Columns] = {}  # JSON records differ: only some may have choices.
    for place, number, row in rows:
        if not any(map(_is_filled, row.values())):
            continue
        first = first or names.find(row)
        if not (columns := by_fields.get(tuple(row))):
            columns = by_fields[tuple(row)] = replace(first, choices=names.usual_choices(row) or first.choices)
        try:
            yield _task(row, columns, answer_format)
        except InvalidRequest as error:
            raise InvalidRequest(f"{place} {number} (task {count}): {error}") from None
        count += 1


def _task(row: dict[str, Any], columns: Columns, answer_format: AnswerFormat | None) -> Task:
    asked = cell(row, columns.question[0])
    earlier: Sequence[tuple[str, str]] = ()
    if isinstance(asked, list):
        *earlier, (_, asked) = _conversation(asked)
    question = _text(asked)
    for column in columns.question[1:]:
        question = f"{question}\n\n{_text(cell(row, column))}".strip()
    if not question:
        raise InvalidRequest(f"the question ({_title(columns.question[0])}) is empty; fill it in or remove the row")
    written = cell(row, columns.answer)
    gold = read_gold(list(map(_text, written)) if isinstance(written, list) else _text(written), answer_format)
    if not gold:
        raise InvalidRequest(f"the answer ({_title(columns.answer)}) is empty; fill it in or remove the row")
    if not columns.choices:
        return Task(question, gold, (), tuple(earlier))
    labels, choices = _choices([cell(row, column) for column in columns.choices])
    if gold in labels and answer_format is None:
        gold = LETTERS[labels.index(gold)]
    return Task(question, gold, choices, tuple(earlier))


def _is_filled(value: Any) -> bool:
    return value is not None and (not isinstance(value, str) or bool(value.strip()))


def _text(value: Any) -> str:
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, (list, dict, bytes)):
        raise InvalidRequest(
            "a cell holds a structure where text belongs; name a field within it, as in answer_column='answer.value'"
        )
    return "" if value is None else json.dumps(value) if isinstance(value, bool) else str(value)


def _title(column: Column) -> str:
    return f"column {'.'.join(column)!r}"


def _conversation(messages: list[Any]) -> list[tuple[str, str]]:
    """Chat messages up to the user's last. What follows that is the answer, and is not shown."""
    roles = [cell(message, ("role",)) for message in messages]
    if "user" not in roles or not all(isinstance(role, str) for role in roles):
        raise InvalidRequest("a question that is a list must be chat messages, one with the role 'user'")
    asked = len(roles) - roles[::-1].index("user")
    return [
        (role, _content(cell(message, ("content",)))) for role, message in zip(roles[:asked], messages, strict=False)
    ]


def _content(content: Any) -> str:
    if not isinstance(content, list):
        return _text(content)
    if any(cell(part, ("type",)) != "text" for part in content):
        raise InvalidRequest("a chat message holds more than text; remove the row or its other parts")
    return "\n".join(_text(cell(part, ("text",))) for part in content)


def _choices(cells: list[Any]) -> tuple[list[str], tuple[str, ...]]:
    """The data's own labels for the choices, if it has any, and their texts."""
    value = cells if len(cells) > 1 else _structure(cells[0])
    labels: Iterable[Any] = ()
    if isinstance(value, dict) and isinstance(value.get("text"), list):
        labels, value = value.get("label") or (), value["text"]
    elif isinstance(value, dict):
        labels, value = value.keys(), list(value.values())
    elif value and all(isinstance(choice, dict) for choice in value):
        labels, value = [choice.get("label") for choice in value], [choice.get("text") for choice in value]
    texts = list(map(_text, value))
    while texts and not texts[-1]:
        texts.pop()
    if not all(texts) or len(texts) > len(LETTERS):
        raise InvalidRequest(f"a question can have up to {len(LETTERS)} choices, with no empty one between them")
    return list(map(_text, labels))[: len(texts)], _unlettered(texts)


def _structure(value: Any) -> Any:
    """The list or mapping in a cell, which a CSV file holds as JSON or as Python prints it."""
    if not _is_filled(value):
        return []
    if isinstance(value, str):
        try:
            value = json.loads(value, parse_float=str)
        except ValueError:
            try:  # NumPy prints no commas, and Python would join such strings into one.
                value = None if _LITERALS.match(value.strip()[1:]) else ast.literal_eval(value.strip())
            except (ValueError, SyntaxError, TypeError):
                value = None
    if not isinstance(value, (list, tuple, dict)):
        raise InvalidRequest("""the choices must be a list, such as ["red", "blue"], or set choices_column=''""")
    return value


def _unlettered(choices: list[str]) -> tuple[str, ...]:
    """The choices without "A) ", "B) " and so on, where each has its own."""
    texts = []
    for letter, choice in zip(LETTERS, choices, strict=False):
        lettered = _LETTERED.fullmatch(choice)
        if lettered is None or lettered[1].upper() != letter:
            return tuple(choices)
        texts.append(lettered[2])
    return tuple(texts)
