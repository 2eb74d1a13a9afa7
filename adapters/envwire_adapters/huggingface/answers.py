"""Reads what an answer column means: a worked solution's result, a list, or one of the choices."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Literal

from envwire import InvalidRequest
from envwire_adapters.grading import marked_answer
from envwire_adapters.grading.choices import LETTER, LETTERS, picked
from envwire_adapters.grading.notation import tidy
from envwire_adapters.grading.phrasing import sentences, stated

AnswerFormat = Literal["letter", "text", "index0", "index1", "any", "all"]
Choices = tuple[str, ...]


def read_gold(written: str | list[str], answer_format: AnswerFormat | None) -> str | tuple[str, ...]:
    """The gold in a cell. A tuple holds several that are all accepted."""
    if isinstance(written, str):
        if written.isalnum():
            return written
        _, mark, result = f"\n{written}".rpartition("\n####")
        if mark and "\n" not in result and not result.startswith("#"):
            return result.strip()
        may_be_worked = "\n" in written or "####" in written or "\\boxed" in written or "</" in written
        return (may_be_worked and marked_answer(written)) or _conclusion(written) or written
    golds = tuple(dict.fromkeys(filter(None, written)))
    if answer_format == "all":
        return ", ".join(filter(None, written))
    if len(golds) > 1 and answer_format != "any":
        raise InvalidRequest(
            "the answer is a list; set answer_format to 'any' if each is right, or 'all' if all are needed"
        )
    return golds if len(golds) > 1 else read_gold("".join(golds), None)


def _conclusion(solution: str) -> str | None:
    """The result of a solution whose working ends in "The answer is"."""
    *working, last = sentences(solution) if "answer is" in solution else [""]
    return stated(last) if working else None


def as_letters(questions: Mapping[int, tuple[str, Choices]], answer_format: AnswerFormat | None) -> list[str]:
    """The letter that each task's gold stands for, in the one way to read them that fits every task."""
    formats = [str(answer_format)] if answer_format in _READINGS else list(_READINGS)
    attempts = {name: _read(questions, _READINGS[name]) for name in formats}
    fitting = {name: letters for name, letters in attempts.items() if len(letters) == len(questions)}
    if len(set(map(tuple, fitting.values()))) > 1:
        raise InvalidRequest(
            f"the answers are ambiguous; set answer_format to {' or '.join(map(repr, fitting))} "
            "(an answer is a choice's letter, its text, or its index counted from 0 or from 1)"
        )
    if not fitting and answer_format is None:
        attempts["mixed"] = _read(questions, _as_a_response)
    letters = max(attempts.values(), key=len)
    if len(letters) < len(questions):
        raise InvalidRequest(
            f"task {list(questions)[len(letters)]}: the answer names none of the choices by letter, text or "
            "index as the other rows do; correct it, or set choices_column='' if these are no choices"
        )
    return letters


def _read(questions: Mapping[int, tuple[str, Choices]], reading: Callable[[str, Choices], int]) -> list[str]:
    """The letters under one reading, as far as it fits."""
    letters = []
    for gold, choices in questions.values():
        index = reading(gold, choices)
        if not 0 <= index < len(choices):
            break
        letters.append(LETTERS[index])
    return letters


def _letter(gold: str, choices: Choices) -> int:
    letter = LETTER.fullmatch(gold)
    return LETTERS.index(letter[1].upper()) if letter else -1


def _text(gold: str, choices: Choices) -> int:
    return choices.index(gold) if gold in choices else -1


def _index(gold: str, choices: Choices) -> int:
    digits = gold.removesuffix(".0")
    return int(digits) if digits.isdecimal() and len(digits) < 3 else -1


def _as_a_response(gold: str, choices: Choices) -> int:
    """For a column that mixes letters and texts, or spells them loosely."""
    return LETTERS.find(picked(tidy(gold), choices) or "?")


_READINGS: dict[str, Callable[[str, Choices], int]] = {
    "letter": _letter,
    "text": _text,
    "index0": _index,
    "index1": lambda gold, choices: _index(gold, choices) - 1,
}
