"""Compares an answer with a gold as a choice, number, list, formula or text, by the gold's form."""

from __future__ import annotations

import enum
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

from envwire_adapters.grading.choices import LETTER, is_same_choice, picked
from envwire_adapters.grading.notation import bare, formulas, same_spelling, tidy, without_dollars
from envwire_adapters.grading.phrasing import (
    HEDGE,
    is_doubtful,
    named_in,
    sentences,
    stated,
    without_afterword,
    without_gloss,
)
from envwire_adapters.grading.prose import last_number, only_number
from envwire_adapters.grading.quantities import ARITHMETIC, is_measure, read_quantity, same_quantity

_MOST_PARTS = 64

_COMMANDS = re.compile(r"\\(?:begin|end|operatorname)\{\w+\}|\\[A-Za-z]+|sqrt|sin|cos|tan|log|exp|inf(?:inity)?")
_WORD = re.compile(r"[^\W\d_]{4}|[A-Z]{2}-\d|(?<!\S)[A-Za-z]{2,}(?: [A-Za-z$\d]|-[A-Za-z]{2}|$)|\d or \d|[\"@?#]")
_OPERATION = re.compile(r"[-+*/^=<>\\(\[{|√π∞≤≥±]|\d[a-z!]|\b(?:pi|sqrt)\b")
_CODE = re.compile(r"\d+(?:[-:]\d+)+|\d+(?:[./]\d+){2,}|[A-Za-z]+[-+*]+|[A-Z]+/[A-Z]+|\d{3}0s")
"""Dates, times, "C++", "N/A" and "1990s"."""
_TRAILING_UNIT = re.compile(r"(?:(?<=[\d})π])|(?<=\\pi)) (?:[a-z]{2,} )?[a-z]{2,}(?:\^\{?[23]\}?)?$")
_EQUALS = re.compile(r"(?<![<>!])=")
_ASSIGNMENT = re.compile(r"([A-Za-z](?:_\{?\w+\}?)?) ?= ?([^=]+)")
_SEPARATOR = re.compile(r"[(\[{]|[)\]}]|(,? (?:and|or) |[;\n]|,(?!\d{3}(?!\d)))")
_RESTATED = re.compile(r"([^()]+?)(?:,? or ([^()]+)| \(([^()]+)\))")
_SET = re.compile(r"(?:[a-z] ?(?:\\in|∈) ?)?\\?\{((?:(?!\\[{}]|\\mid|[|:]).)*?)\\?\}")
_IN_ONE_UNKNOWN = re.compile(r"(?:\\frac|\\sqrt)?[-+*/^|({\d.]*([a-z])(?:[-+/^|)}](?:[-+*/^|(){}\d.]|\1)*)?")
_INFERENCE = re.compile(r"(?:So|Thus|Therefore|Hence|Its?|His|Her|Their|That)\b")
_NAME = re.compile(r"(?!(?:Yes|Sure|Okay|OK|[A-Z]\w+(?:ain|ute|ite)ly|Hmm|Well|Right)$)(?:[A-Z][\w'.-]*(?: |$)){1,4}")
_ASKS_FOR_ORDER = re.compile(
    r"\b(?:sort|arrange|rank|respectively|ascending|descending|alphabetical|chronological"
    r"|(?:increasing|decreasing|reverse|correct|that|this|what) order|in order\b(?! to| for)|order (?:the|from)"
    r"|(?:\w+est|least|left|first) to (?:\w+est|least|right|last)|next \w+ (?:terms|numbers|letters)"
    r"|(?:what|correct|(?:continue|complete) the) sequence|(?<!-)coordinates|prints?\b|output(?=\?| of)"
    r"|(?:find|are|solve for|values of) \$?[a-z]\$?(?:, \$?[a-z]\$?)*,? and \$?[b-z]\b)",
    re.IGNORECASE,
)


class Kind(enum.Enum):
    CHOICE = enum.auto()
    NUMBER = enum.auto()
    LIST = enum.auto()
    FORMULA = enum.auto()
    TEXT = enum.auto()


@dataclass(slots=True)
class Comparison:
    """Compares tidy answers with one tidy gold. Only `same_formula` takes more than microseconds."""

    gold: str
    choices: Sequence[str]
    question: str
    same_formula: Callable[[str, str], bool]

    @property
    def kind(self) -> Kind:
        return Kind.CHOICE if self.choices else _kind(self.gold)

    def is_rival(self, text: str) -> bool:
        """Whether it has the form of an answer, as "6" and "Lyon" do and "correct" does not, and is a wrong one."""
        if self.kind is Kind.CHOICE:
            is_answer = picked(text, self.choices) is not None
        else:
            is_answer = bool(_NAME.fullmatch(text) if self.kind is Kind.TEXT else read_quantity(text))
        return (is_answer or text in ("yes", "no", "true", "false")) and not self.accepts(text)

    def accepts(self, answer: str) -> bool:
        """Whether what the response marked as its answer is right."""
        if answer == self.gold:
            return True
        kind = self.kind
        if answer.isalnum() or (kind is Kind.NUMBER and read_quantity(answer)):
            return self._equals(answer, kind)
        if kind is Kind.NUMBER and (restated := _RESTATED.fullmatch(answer)):  # As in "3/4, or 0.75".
            forms = set(filter(None, restated.groups()))
            if len(forms) == 2 and all(read_quantity(form) and self._equals(form, kind) for form in forms):
                return True
        return any(self._equals(reading, kind) for reading in self._readings(answer, kind))

    def accepts_unmarked(self, reply: str) -> bool:
        """Whether a reply that marks no answer ends in the right one, or is just that."""
        if statement := stated(reply):
            return self.accepts(statement)
        kind = self.kind
        if kind is Kind.NUMBER and not (read_quantity(reply) or _is_formula(reply)):
            number = last_number(reply, self.question)
            return number is not None and self._equals(number, kind)
        if self.accepts(reply):
            return True
        if kind is Kind.CHOICE and picked(without_afterword(reply), self.choices):  # The rest only explains it.
            return False
        *earlier, last = sentences(reply) or [""]
        # The last line of a list of options is no conclusion.
        concludes = bool(earlier) and " " in last and not LETTER.fullmatch(last.split()[0].rstrip(".:"))
        if not concludes or kind is Kind.NUMBER or HEDGE.search(last) or not self._concludes(bare(last), kind):
            return False
        return kind is not Kind.TEXT or not self._is_remark(last, after=earlier[0])

    def _is_remark(self, last: str, after: str) -> bool:
        """As "The largest city is Paris" is after "The capital is Lyon", where the question asks for no city."""
        if not self.question or _INFERENCE.match(last) or not after.endswith("."):
            return False
        if any(word in self.question.lower() for word in re.findall(r"\b[a-z]{4,}", last)):
            return False
        return any(map(self.is_rival, named_in(bare(after))[:1] or [bare(after)]))

    def _concludes(self, sentence: str, kind: Kind) -> bool:
        if kind is Kind.CHOICE or formulas(sentence):
            return self.accepts(sentence)
        # Not its subject: a closing "Cusco is the old capital" is a remark.
        return any(map(self.accepts, named_in(without_afterword(sentence))[:1]))

    def _readings(self, answer: str, kind: Kind) -> Iterator[str]:
        """The answer, then what is left of it without the words around it."""
        yield answer
        statement = stated(answer) or answer
        core = without_afterword(statement)
        if core != answer:
            yield core
        if kind is Kind.NUMBER:
            if not read_quantity(core) and not _is_formula(core):
                yield from filter(None, [only_number(statement, self.question)])
        elif kind is not Kind.CHOICE:
            yield from named_in(core)
        if kind in (Kind.NUMBER, Kind.FORMULA) and len(found := formulas(core)) == 1:
            around = core.replace(found[0][0], " ")
            if not (is_doubtful(around) or ARITHMETIC.search(around) or re.search(r"\d", around)):
                yield bare(found[0][1])

    def _equals(self, answer: str, kind: Kind) -> bool:
        if kind is Kind.CHOICE:
            letter, gold = picked(answer, self.choices), picked(self.gold, self.choices)
            return letter is not None and gold is not None and is_same_choice(letter, gold, self.choices)
        answer, gold = without_dollars(answer), without_dollars(self.gold)
        if kind is Kind.NUMBER:
            return self._equals_number(answer, gold)
        if kind is Kind.FORMULA:
            return self._equals_formula(answer, gold)
        if same_spelling(answer, gold):
            return True
        if kind is Kind.LIST:
            return self._equals_list(answer, gold)
        return same_spelling(without_gloss(answer, self.question), gold)

    def _equals_number(self, answer: str, gold: str) -> bool:
        if not (given := read_quantity(answer)):
            if len(_parts(answer)) > 1 or is_doubtful(answer) or _is_unsolved(answer, self.question):
                return False
            answer = _result(answer)
            given = read_quantity(answer)
        wanted = read_quantity(gold)
        assert wanted is not None
        if given:
            return same_quantity(given, wanted, self.question)
        top, bottom, *_ = wanted.scaled()
        return self._equals_formula(answer, f"{top:f}" if bottom == 1 else rf"\frac{{{top:f}}}{{{bottom:f}}}")

    def _equals_formula(self, answer: str, gold: str) -> bool:
        answer, gold = _without_unit(answer.replace("\n", " ")), _without_unit(gold)
        if "\\approx" in answer:
            answer = _result(answer)
        if answer.split() == gold.split():
            return True
        if (assigned := _ASSIGNMENT.fullmatch(gold)) and (value := read_quantity(assigned[2])):
            named = _ASSIGNMENT.fullmatch(answer)
            if given := read_quantity(named[2] if named else answer):
                return same_quantity(given, value, self.question) and (not named or named[1] == assigned[1])
        if len(_parts(answer)) > 1 and "\\pm" not in gold:
            return False
        if answer.count("{") > answer.count("}") + 1:  # The parser would spend its whole budget on a flood of them.
            return False
        is_symbol = answer == "infinity" or (len(answer) <= 3 and answer.isalnum())
        return (is_symbol or _is_formula(answer) or bool(read_quantity(answer))) and self.same_formula(answer, gold)

    def _equals_list(self, answer: str, gold: str) -> bool:
        wanted, given = _members(gold), _members(answer)
        if len(given) == 1:
            given = _both_signs(answer) or answer.split(",")
        if len(given) != len(wanted) or len(wanted) > _MOST_PARTS:
            return False
        # "red or blue" is not "red and blue", but the roots of an equation are listed either way.
        if " or " in answer and " or " not in gold and "=" not in answer:
            return False

        def equal(part: str, gold_part: str) -> bool:
            return Comparison(gold_part, (), self.question, self.same_formula).accepts(part)

        names = {assigned[1] for part in wanted if (assigned := _ASSIGNMENT.fullmatch(part))}
        if (len(names) > 1 and "=" not in answer) or _ASKS_FOR_ORDER.search(self.question):
            return all(map(equal, given, wanted))
        for gold_part in wanted:
            match = gold_part if gold_part in given else next((p for p in given if equal(p, gold_part)), None)
            if match is None:
                return False
            given.remove(match)
        return True


@lru_cache(maxsize=4096)
def _kind(gold: str) -> Kind:
    if len(gold) <= 3 and gold.isupper() and LETTER.fullmatch(gold):
        return Kind.CHOICE
    gold = without_dollars(gold)
    if (quantity := read_quantity(gold)) and is_measure(gold, quantity):
        return Kind.NUMBER
    if len(_members(gold)) > 1:
        return Kind.LIST
    return Kind.FORMULA if _is_formula(_without_unit(gold)) else Kind.TEXT


def _is_formula(text: str) -> bool:
    if not _OPERATION.search(text) or _CODE.fullmatch(text):
        return False
    return not _WORD.search(_COMMANDS.sub("+", text).replace(" pi", "+"))


def _without_unit(formula: str) -> str:
    unit = _TRAILING_UNIT.search(formula)
    if unit is None or is_doubtful(unit[0]) or ARITHMETIC.search(unit[0]) or not read_quantity("1" + unit[0]):
        return formula
    is_product = len(unit[0]) == 3 and unit[0] not in (" cm", " mm", " km", " ft", " kg")  # As in "2 ab".
    return formula if is_product else formula[: unit.start()]


def _result(calculation: str) -> str:
    """The 7 of "3 + 4 = 7" or of "x = 7". The exact side of an approximation, where it has one."""
    exact, _, approximate = calculation.partition("\\approx")
    return bare(_EQUALS.split(exact if re.search(r"\d|\\", exact) or not approximate else approximate)[-1])


def _is_unsolved(equation: str, question: str) -> bool:
    """As "2x = 4" is, unless the question asks for 2x."""
    left, *right = _EQUALS.split(equation.replace(" ", ""))
    if len(right) != 1 or len(left) == 1 or not (unknown := _IN_ONE_UNKNOWN.fullmatch(left)):
        return False
    return unknown[1] not in right[0] and left not in tidy(question).replace(" ", "")


def _both_signs(answer: str) -> list[str]:
    pieces = re.split(r"\\pm|±", answer)
    return [sign.join(piece.strip() for piece in pieces) for sign in "+-"] if len(pieces) == 2 else []


def _members(text: str) -> list[str]:
    """The parts of a list, or of a set that lists its members."""
    listed = _SET.fullmatch(text)
    return _parts(listed[1] if listed else text)


def _parts(text: str) -> list[str]:
    """Splits a list at its commas and conjunctions, but not within brackets or between thousands."""
    parts, start, depth = [], 0, 0
    for mark in _SEPARATOR.finditer(text):
        if not mark[1]:
            depth += 1 if mark[0] in "([{" else -1
        elif depth <= 0:
            parts.append(text[start : mark.start()])
            start = mark.end()
    return list(filter(None, map(bare, [*parts, text[start:]])))
