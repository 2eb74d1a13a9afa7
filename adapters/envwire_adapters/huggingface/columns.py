"""Finds the columns that hold the question, the answer and the choices."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from envwire import InvalidRequest
from envwire_adapters.grading.choices import LETTERS

# The first of each that a table has is used.
_QUESTIONS = ("question", "problem", "prompt", "query", "input", "messages", "questions")
_ANSWERS = (
    *("answer", "final_answer", "answer_key", "correct_answer", "ground_truth", "reward_model.ground_truth"),
    *("expected_answer", "target", "gold", "answers", "label", "solution"),
)
_CHOICES = ("choices", "options")

Column = tuple[str, ...]
"""The keys that lead to a cell: a column's name, then those of any fields within it."""


@dataclass(frozen=True)
class Columns:
    question: Sequence[Column]
    answer: Column
    choices: Sequence[Column]


@dataclass(frozen=True)
class ColumnNames:
    """The columns that the options name. None stands for the usual names."""

    question: str | Sequence[str] | None
    answer: str | None
    choices: str | Sequence[str] | None

    def fit(self, header: Iterable[str]) -> int:
        """How many of the question and answer columns these names include."""
        present = set(map(_key, header))
        candidates = (_listed(self.question) or _QUESTIONS, _listed(self.answer) or _ANSWERS)
        return sum(any({_key(name), _key(name.split(".")[0])} & present for name in names) for names in candidates)

    def find(self, row: Mapping[str, Any]) -> Columns:
        """The columns of a table with this first row."""
        question = _required(row, "question", self.question, _QUESTIONS)
        [answer] = _required(row, "answer", self.answer, _ANSWERS)
        choices = _required(row, "choices", self.choices, ()) if self.choices else self.usual_choices(row)
        if answer in [*question, *choices]:
            raise InvalidRequest("the answer column is also part of the question; give answer_column another")
        return Columns(question, answer, choices)

    def usual_choices(self, row: Mapping[str, Any]) -> list[Column]:
        """This row's columns of choices, where no option names them or rules them out."""
        return _usual(row, _CHOICES) or _one_for_each_choice(row) if self.choices is None else []


def cell(row: Any, column: Column) -> Any:
    """A row's value in a column, or None."""
    for name in column:
        if not isinstance(row, dict):
            return None
        row = row[name] if name in row else row.get(_spelt_in(row, name))
    return row


def _required(
    row: Mapping[str, Any], role: str, named: str | Sequence[str] | None, usual: Sequence[str]
) -> list[Column]:
    columns = []
    for names in [[name] for name in _listed(named)] or [list(usual)]:
        if not (found := _usual(row, names)):
            raise InvalidRequest(
                f"there is no {role} column named {' or '.join(map(repr, names[:3]))}; "
                f"set {role}_column to one of {', '.join(map(repr, row))}"
            )
        columns += found
    return columns


def _usual(row: Mapping[str, Any], names: Sequence[str]) -> list[Column]:
    """The first of these columns that the row has, if any."""
    return [column for name in names if (column := _path(row, name))][:1]


def _path(row: Any, name: str) -> Column | None:
    if not isinstance(row, dict):
        return None
    if column := _spelt_in(row, name):
        return (column,)
    outer, _, inner = name.partition(".")
    if inner and (column := _spelt_in(row, outer)) and (rest := _path(row[column], inner)):
        return (column, *rest)
    return None


def _one_for_each_choice(row: Mapping[str, Any]) -> list[Column]:
    """Columns such as A, B, C or option_1, option_2."""
    for prefix in ("option", "choice", ""):
        for labels in (LETTERS, "123456789") if prefix else (LETTERS,):
            columns: list[Column] = []
            for label in labels:
                if not (column := _spelt_in(row, prefix + label)):
                    break
                columns.append((column,))
            # Columns "a" and "b" alone are more likely a question's operands.
            if len(columns) > 2 or (len(columns) == 2 and columns[0] != ("a",)):
                return columns
    return []


def _spelt_in(row: Mapping[str, Any], name: str) -> str | None:
    """The row's own spelling of a name, whatever its letter case, spaces and underscores."""
    spellings = [column for column in row if _key(column) == _key(name)]
    if len(spellings) > 1:
        raise InvalidRequest(f"columns {spellings[0]!r} and {spellings[1]!r} have the same name; rename one")
    return spellings[0] if spellings else None


def _key(name: str) -> str:
    return re.sub(r"[\s_\ufeff-]", "", name).casefold()


def _listed(names: str | Sequence[str] | None) -> Sequence[str]:
    return [names] if names and isinstance(names, str) else names or ()
