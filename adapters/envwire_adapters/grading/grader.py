"""Grades a response against a gold answer."""

from __future__ import annotations

import importlib
import string
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from envwire import InvalidRequest, RewardType, Signal
from envwire_adapters.grading.budget import OverBudget, within_budget
from envwire_adapters.grading.choices import LETTERS, picked
from envwire_adapters.grading.comparison import Comparison
from envwire_adapters.grading.extraction import after_open_tag, last_marked, without_reasoning
from envwire_adapters.grading.notation import tidy
from envwire_adapters.grading.phrasing import breaks_off, corrected_to, stated
from envwire_adapters.grading.quantities import read_quantity

_READ_CHARACTERS = 4000
"""How much longer than the gold an answer is read. This bounds all work that is not on the budget."""


@dataclass(frozen=True)
class Grade:
    """A verdict, which is true where the response is correct."""

    correct: bool
    timed_out: bool = False

    def __bool__(self) -> bool:
        return self.correct

    @property
    def signal(self) -> Signal:
        return Signal("correctness", RewardType.OUTCOME, float(self.correct))

    @property
    def info(self) -> dict[str, bool]:
        return {"grading_timeout": True} if self.timed_out else {}


_RIGHT, _WRONG = Grade(True), Grade(False)


def grade(
    response: str,
    gold: str | Sequence[str],
    *,
    choices: Sequence[str] = (),
    question: str = "",
    strict: bool = False,
    budget: float = 1.0,
) -> Grade:
    """Compare the answer in a response with the gold, or with each of several that are all accepted.

    With `choices`, the gold is one's letter or text. The `question` settles what the gold cannot, such as
    whether "25%" means 25. With `strict`, only a marked answer counts. Comparing formulas may use `budget`
    seconds of CPU time; an answer that needs more is wrong, and `timed_out`.
    """
    golds = _tidy_golds(gold, choices)
    reply = without_reasoning(response)
    marked = last_marked(reply)
    if marked is None and strict:
        return _WRONG
    limit = _READ_CHARACTERS + max(map(len, [*golds, *choices]))
    written = _ending(after_open_tag(reply), limit, golds[0]) if marked is None else _beginning(marked, limit)
    text = tidy(written) or written.strip()
    if not text:
        return _WRONG
    if marked is None and not choices and breaks_off(reply) and all(map(read_quantity, golds)) and not stated(text):
        return _WRONG  # Its last number is only a step of the working.
    ends_in_mark = marked is not None and marked.isalnum() and reply.endswith((f" {marked}", f">{marked}</answer>"))
    if ends_in_mark and text in golds:
        return _RIGHT
    case = (text, marked is not None, None if ends_in_mark else corrected_to(reply), golds, choices, question)
    try:
        return _RIGHT if _is_correct(*case, _no_formulas) else _WRONG
    except _NeedsAlgebra:
        # Imported here, so that each process that the budget forks starts warm.
        same_formula = importlib.import_module("envwire_adapters.grading.algebra").same_formula
    try:
        return Grade(within_budget(_is_correct, *case, same_formula, seconds=budget))
    except OverBudget:
        return Grade(False, timed_out=True)


class _NeedsAlgebra(Exception):
    pass


def _no_formulas(answer: str, gold: str) -> bool:
    raise _NeedsAlgebra


def _is_correct(
    text: str,
    is_marked: bool,
    correction: str | None,
    golds: Sequence[str],
    choices: Sequence[str],
    question: str,
    same_formula: Callable[[str, str], bool],
) -> bool:
    comparisons = [Comparison(gold, choices, question, same_formula) for gold in golds]
    if correction and all(comparison.is_rival(correction) for comparison in comparisons):
        return False
    accepts = Comparison.accepts if is_marked else Comparison.accepts_unmarked
    return any(accepts(comparison, text) for comparison in comparisons)


def _tidy_golds(gold: str | Sequence[str], choices: Sequence[str]) -> list[str]:
    written = [gold] if isinstance(gold, str) or not isinstance(gold, Sequence) else gold
    if not written or not all(isinstance(text, str) and text.strip() for text in written):
        raise InvalidRequest("a gold answer must be a string that is not empty; write a number as str(number)")
    if len(choices) > len(LETTERS):
        raise InvalidRequest(f"a question can have at most {len(LETTERS)} choices, one for each letter")
    golds = [tidy(text) or text.strip() for text in written]
    if choices and not all(picked(text, choices) for text in golds):
        raise InvalidRequest("the gold answer must be the letter or the text of one of the choices")
    return golds


def _beginning(answer: str, limit: int) -> str:
    """A marked answer, less any chatter past the limit. Nothing is left of one that would be cut in two."""
    if len(answer) <= limit:
        return answer
    return answer[: max(answer.rfind("\n", 0, limit), answer.rfind(". ", 0, limit), 0)]


def _ending(reply: str, limit: int, gold: str) -> str:
    """The end of a long reply, from a whole word on. For a number, the part around its last digit."""
    if len(reply) <= limit:
        return reply
    end = max(map(reply.rfind, string.digits)) if read_quantity(gold) else len(reply)
    start = max(0, end - limit)
    words = reply[start : end + limit]
    return "".join(words.split(maxsplit=1)[1:]) if start else words
