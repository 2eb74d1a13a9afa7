"""Reads which option of a multiple-choice question an answer picks."""

from __future__ import annotations

import re
import string
from collections.abc import Sequence

from envwire_adapters.grading.notation import bare, spelling, tidy, without_dollars
from envwire_adapters.grading.phrasing import (
    DENIAL,
    HEDGE,
    RETRACTION,
    SECOND_THOUGHTS,
    named_in,
    sentences,
    without_afterword,
)
from envwire_adapters.grading.quantities import is_measure, read_quantity, same_quantity

LETTERS = string.ascii_uppercase
LETTER = re.compile(r"(?:(?i:option|choice|letter) )?[(\[]?([A-Za-z])[)\]]?")
_LEADING = re.compile(
    r"(?:(?i:option|choice) )?(?:[(\[]([A-Za-z])[)\]][.:]?|([A-Za-z])[.):]|([A-Z])(?: -|(?= \()))\s+(.+)",
    re.DOTALL,
)
_TRAILING = re.compile(r"(.+) \((?:[Oo]ption )?([A-Z])\)")
_REJECTION = re.compile(
    r"\b(?:[A-Z]\)? is false|[Rr]ul\w+ out|[Ee]liminat|[Ee]xclud|[Rr]eject|unlikely"
    r"|worst (?:option|choice|answer)|[Ll]et(?:'s| me| us) (?:consider|look))"
)
_LISTED = re.compile(r"(?:^|[\n,;] ?|\. )[(\[]?[A-Z][.):\]](?:\s|$)|\s[A-Z][.)] |\b(?:or|and) \(?[A-Z]\b")
_CAPITAL = re.compile(r"(?<![\w'.\u00b0-])(?:\(([a-zA-Z])\)|([A-Z])(?![\w'+#-]|\.\w))")
_IS_WORD = re.compile(r"[AI] (?!(?:is|or|and|because|since|as|seems)\b)[a-z]")
_CUE = re.compile(
    r"(?:^|[:,(] ?|\b(?:is|it's|be|pick|choose|select|say|think|with|option|choice|answer|letter|so) )\Z",
    re.IGNORECASE,
)


def picked(answer: str, choices: Sequence[str]) -> str | None:
    """The letter of the one choice that a tidy answer names, by letter, by text or by both."""
    answer = without_dollars(answer)
    letters = LETTERS[: len(choices)] or LETTERS
    if (alone := LETTER.fullmatch(answer)) and alone[1].upper() in letters:
        return alone[1].upper()
    if by_text := _by_text(answer, choices):
        return by_text
    if leading := _LEADING.fullmatch(answer):
        letter, rest = (leading[1] or leading[2] or leading[3]).upper(), bare(leading[4])
        by_text = _by_text(rest, choices) or _by_text(without_afterword(rest), choices)
        if by_text and letter in letters:
            return letter if is_same_choice(by_text, letter, choices) else None
        opening = "".join(sentences(rest)[:1])
        takes_back = HEDGE.match(opening) or RETRACTION.match(opening)
        offers_another = any(_by_text(rival.strip(), choices) for rival in HEDGE.split(opening)[1:])
        return None if takes_back or offers_another or _LISTED.search(rest) else letter
    if (trailing := _TRAILING.fullmatch(answer)) and (by_text := _named(trailing[1], choices)):
        return trailing[2] if is_same_choice(by_text, trailing[2], choices) else None
    *_, afterthought = SECOND_THOUGHTS.split(answer)
    return _named(answer, choices) or _named(afterthought, choices) or _mentioned(answer, letters)


def is_same_choice(letter: str, other: str, choices: Sequence[str]) -> bool:
    """Whether two letters are one, or stand for choices with the same text."""
    texts = dict(zip(LETTERS, choices, strict=False))
    return texts.get(letter, 0) == texts.get(other, 1) or letter == other


def _named(sentence: str, choices: Sequence[str]) -> str | None:
    return next(filter(None, (_by_text(name, choices) for name in [sentence, *named_in(sentence)])), None)


def _by_text(answer: str, choices: Sequence[str]) -> str | None:
    texts = [tidy(choice) for choice in choices]
    if answer in texts:
        return LETTERS[texts.index(answer)]
    spelt, quantity = spelling(answer), read_quantity(answer)
    matches = [index for index, text in enumerate(texts) if spelling(text) == spelt]
    if quantity and not matches:
        for index, text in enumerate(texts):
            if (value := read_quantity(text)) and is_measure(text, value) and same_quantity(quantity, value, ""):
                matches.append(index)
    return LETTERS[matches[0]] if len(matches) == 1 else None


def _mentioned(answer: str, letters: str) -> str | None:
    """The one letter that a sentence puts forward. The article "A" and the pronoun "I" are no letters."""
    mentions = {
        letter: mention
        for mention in _CAPITAL.finditer(answer)
        if (letter := (mention[1] or mention[2]).upper()) in letters and not _IS_WORD.match(answer, mention.start())
    }
    if len(mentions) != 1 or DENIAL.search(answer) or _REJECTION.search(answer):
        return None
    [(letter, mention)] = mentions.items()
    return letter if mention[1] or _CUE.search(answer[: mention.start()][-12:]) else None
