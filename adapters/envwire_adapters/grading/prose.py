"""Picks the number that a sentence gives as its answer. The gold has no say in which one that is."""

from __future__ import annotations

import re

from envwire_adapters.grading.notation import formulas, without_dollars
from envwire_adapters.grading.phrasing import DENIAL, DISBELIEF, GIVING_UP, HEDGE, RETRACTION, sentences
from envwire_adapters.grading.quantities import (
    ALTERATION,
    ARITHMETIC,
    NUMBER,
    SPELT_NUMBER,
    as_quantity,
    in_digits,
    in_symbols,
    read_quantity,
)

_DIGIT = re.compile(r"\d")
_EXPONENT_OF_UNIT = re.compile(r"\b([cmk]?m|ft|in|units?)\^\{?([23])\}?")
_NO_ANSWER = re.compile(r"\bStep \d+(?=[:.])|\b[Cc]onfidence\W+\d[\d.]*|(?<=\w) ?\[\d\]")
_ASIDE = re.compile(
    r"(?<=[a-z\d])(?: \([^()]*[a-z]{3}[^()]*\)(?=[.!]?$)|,? (?:because|since) (?:(?!\bso\b)[^=,]){1,80}$)"
)
_ARROW_OR_DASH = re.compile(r"[-=]>|\\approx|(?<=[A-Za-z]{3}) - ")
_CIRCUMSTANCE = re.compile(r"\b(?:in|for|after|over|during|per|every|of|to [a-z]+) (?:the (?:last |first )?)?\Z")
_CLAUSE_START = re.compile(r"(?<![<>!])=|[;:] |\b(?:(?<!anything )but|so|thus|therefore)\b", re.IGNORECASE)
# What may not touch a number that stands for itself.
_TIED_BEFORE = re.compile(
    r"(?:[\w\\^/{\[\"']|\w\(|\d[:,.]|[-+*/^<>≤≥≠±√÷]=? ?|!= ?|\\[a-z]+ ?|\d (?:to |and )?|\d, \d+, )\Z",
    re.ASCII,  # Chinese leaves no space between a word and a number.
)
_TIED_AFTER = re.compile(r"[:,.]\d|!\W*\w|\ ?[+*^<>=\\÷]|\ ?[-/]\ ?[\d(]|\ to\ \$?\d|[}\]]")
_BOUND = re.compile(
    rf"\b(?:over|under|above|below|exceeds?|up to|between \S+ and|triple|quarter of|{SPELT_NUMBER.pattern} to) \Z",
    re.IGNORECASE,
)
_BOUND_IF_BARE = re.compile(r"(?:^|\b(?:is|was) )(?:before|after|within|since) \Z", re.IGNORECASE)
_UNIT_END = re.compile(r"(?<=.) |[\n,;:.!?()&\"']")


def last_number(reply: str, question: str = "") -> str | None:
    """The last number or formula of a tidy reply, with its unit, unless the reply hedges or denies it."""
    reply = _NO_ANSWER.sub("", _for_reading(reply))
    sentence = next(filter(_DIGIT.search, reversed(sentences(reply))), None)
    if sentence is None or sentence.endswith("?") or GIVING_UP.search(reply, reply.rfind(sentence)):
        return None
    if _DIGIT.search(main := _ASIDE.sub("", sentence)) and not HEDGE.search(sentence, len(main) - 1):
        sentence = main
    for formula in formulas(sentence)[-1:]:
        holds_last_digit = _DIGIT.search(formula[1]) and not _DIGIT.search(sentence, formula.end())
        if holds_last_digit and not read_quantity(formula[1]):
            return None if _is_withheld(sentence, formula) else formula[1]
    sentence = without_dollars(sentence)
    *earlier, last = NUMBER.finditer(sentence)
    if earlier and _CIRCUMSTANCE.search(sentence, 0, last.start()):
        # "She earns 120 in 2 weeks" says 120, if the question gave the 2 and not the 120.
        new = _new_numbers([*earlier, last], question)
        last = new[-1] if new and new[-1] is earlier[-1] else last
    return _standing_alone(sentence, last)


def only_number(answer: str, question: str) -> str | None:
    """The one number in a tidy answer, leaving aside any that only repeat the question."""
    answer = without_dollars(_for_reading(answer))
    numbers = list({as_quantity(number): number for number in NUMBER.finditer(answer)}.values())
    if len(numbers) > 1 and not HEDGE.search(answer):
        numbers = _new_numbers(numbers, question)
        if not re.search(r"[A-Za-z]{2} [A-Za-z]{2}", answer):  # A list of numbers is no sentence.
            return None
    if len(numbers) != 1:
        return None
    return _standing_alone(answer, *numbers)


def _new_numbers(numbers: list[re.Match[str]], question: str) -> list[re.Match[str]]:
    """Those that the question does not hold."""
    repeated = {given[:2] for given in map(as_quantity, NUMBER.finditer(question)) if given}
    return [number for number in numbers if not (value := as_quantity(number)) or value[:2] not in repeated]


def _for_reading(text: str) -> str:
    """With digits for numbers, and none for a unit's exponent, or the 2 of "cm^2" would be the last number."""
    if not _DIGIT.search(text) and len(sentences(text)) == 1:
        return in_digits(text)
    return _EXPONENT_OF_UNIT.sub(lambda unit: f"{'square' if unit[2] == '2' else 'cubic'} {unit[1]}", text)


def _standing_alone(text: str, number: re.Match[str]) -> str | None:
    before, after = text[: number.start()][-40:], text[number.end() :][:40]
    if _TIED_BEFORE.search(_ARROW_OR_DASH.sub("=", before)) or _TIED_AFTER.match(after):
        return None
    neighbours = " ".join([*before.split()[-2:], *after.split()[:1]])
    if ARITHMETIC.search(neighbours) or _BOUND.search(before) or after.startswith(" and a "):
        return None
    if ALTERATION.match(text, number.end()) or (_BOUND_IF_BARE.search(before) and not _unit(after)):
        return None
    if _is_withheld(text, number):
        return None
    return number[0] + _unit(after)


def _is_withheld(text: str, found: re.Match[str]) -> bool:
    """Whether its clause denies what was found, or offers it as one of several."""
    before, after = text[: found.start()], text[found.end() :]
    clause = _CLAUSE_START.split(before)[-1]
    words_before = clause.split()[-4:]
    if DENIAL.search(" ".join(words_before)) or DISBELIEF.search(clause) or RETRACTION.match(after.lstrip()):
        return True
    if HEDGE.match(after.lstrip(" ,(")):
        return True
    if not HEDGE.search(" ".join(words_before)):
        return False
    if not (rivals := list(NUMBER.finditer(before))):
        return bool(SPELT_NUMBER.search(" ".join(words_before)))
    # "120 minutes, or 2 hours" says one thing twice.
    units = {_unit(before[rivals[-1].end() :]), _unit(after)}
    return not (before.endswith(", or ") and len(units) == 2 and all(units))


def _unit(after_number: str) -> str:
    return _UNIT_END.split(in_symbols(after_number[:40]), maxsplit=1)[0]
