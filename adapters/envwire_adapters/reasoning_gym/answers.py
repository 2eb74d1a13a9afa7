"""Picks from a response the text to hand to a scorer, which expects the bare answer."""

from __future__ import annotations

import re
from decimal import Decimal

from envwire_adapters.grading import OverBudget, grade, without_reasoning
from envwire_adapters.grading.extraction import after_open_tag, last_marked
from envwire_adapters.grading.notation import tidy
from envwire_adapters.grading.phrasing import stated
from envwire_adapters.grading.prose import last_number

_NUMBER = re.compile(r"-?(?:0|[1-9]\d{0,2}(?:,\d{3})+|[1-9]\d*)(?:\.\d+)?", re.ASCII)
_EMPTY_TAGS = re.compile(r"<answer>\s*</answer>\s*\Z", re.IGNORECASE)
_EMPTY_MARK = re.compile(r"</?answer>|\\boxed\{\s*\}|^(?:####|A:|answer:)", re.IGNORECASE)
_SHORT_REPLY = 200
_ENDING = 4000


def answer_in(response: str, gold: str | None, strict: bool) -> str | None:
    """The last marked answer; else, unless `strict`, the last number or the reply, if that is short."""
    reply = without_reasoning(response)
    if gold == "" and _EMPTY_TAGS.search(reply):  # As when `ab` erases its program.
        return ""
    answer = last_marked(reply)
    if answer is None and not strict:
        answer = _unmarked_answer(reply, gold)
    return gold if answer and gold and _is_dressed_up(answer, gold) else answer


def _unmarked_answer(reply: str, gold: str | None) -> str | None:
    reply = _EMPTY_MARK.sub("", after_open_tag(reply)).strip()
    if gold and reply != gold and _NUMBER.fullmatch(gold):
        verdict = grade(reply, gold)
        if verdict.timed_out:
            raise OverBudget
        if verdict:
            return gold
        # Some scorers have a tolerance, or pay for coming close.
        found = last_number(tidy(reply[-_ENDING:]))
        return found and found.split()[0]
    is_short = gold is None or len(reply) <= _SHORT_REPLY + 2 * len(gold)
    if gold and stated(tidy(reply[-_ENDING:])) == gold:
        return gold
    return reply if reply and is_short else None


def _is_dressed_up(answer: str, gold: str) -> bool:
    """Most scorers compare strings, and would mark "**1,250**." down against "1250"."""
    if len(answer) > _SHORT_REPLY + 2 * len(gold):
        return False
    bare = tidy(answer).removeprefix("\\").removeprefix("$") if _NUMBER.fullmatch(gold) else tidy(answer)
    if bare != gold and _NUMBER.fullmatch(gold) and _NUMBER.fullmatch(bare) and "," not in gold:
        return Decimal(bare.replace(",", "")) == Decimal(gold)
    return gold in (bare, answer.strip("*`\n "))
