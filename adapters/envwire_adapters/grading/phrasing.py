"""Tells an answer from the English around it, and from words that hedge, deny or change it."""

from __future__ import annotations

import re

from envwire_adapters.grading.notation import bare

HEDGE = re.compile(
    r"\b(?:or|either|maybe|perhaps|possibly|alternatively|(?:could|might|may) (?:also )?be)\b", re.IGNORECASE
)
DENIAL = re.compile(
    r"\b(?:not|no|never|cannot|neither|nor|except|wrong|incorrect|anything but|(?:rather|other) than)\b|n't\b",
    re.IGNORECASE,
)
DISBELIEF = re.compile(r"(?:not|n't) (?:think|believe|sure|certain|equal)\b|\bwhether\b", re.IGNORECASE)
RETRACTION = re.compile(r"(?:is|was) (?:wrong|incorrect|not|too)\b|(?:is|was)n't|cannot be|can't be")
SECOND_THOUGHTS = re.compile(r"\b(?:(?:wait|actually|but|however|correction|instead)\b|no,)", re.IGNORECASE)

_STATEMENT = re.compile(
    r"(?:^|(?<=[.!?:,] ))[* ]{0,4}(?:(?:so|thus|therefore|hence|and|i think|i believe),? )?"
    r"(?:(?:the|my|our) )?(?:(?:final|correct|right|best) )?\**(?:answer|option|choice)\**"
    r"(?:(?: to (?:the|this|your) \w+)? (?:is|would be|should be|must be)\b\**:?|:)",
    re.IGNORECASE | re.MULTILINE,
)
_JSON_FIELD = re.compile(r'"(?:final_)?answer": ?(?:"([^"\n]+)"|([\w.+-]+))\s*[,}]', re.IGNORECASE)
_AFTERWORD = re.compile(
    r"(?<=[.!])(?<!\b[SM]t\.)(?<!\b[DM]r\.) |\n| (?=\()| - (?=[a-z]{2})|, (?=(?:which|not)\b)"
    r"| (?=(?:because|since|as)\b)|(?:(?<=^yes)|(?<=^no)), ",
    re.IGNORECASE,
)
_EXPLAINS = re.compile(
    r"[\w'],? [A-Za-z']+,? [\w$]|\b(?:because|since|thanks)\b|\d ?[-+*/=\\]"
    r"|(?<=, )(?:not|it|they) \w|\((?:about|\\?approx)",
    re.IGNORECASE,
)
_SENTENCE_END = re.compile(r"(?<=[.!?]) |\n")
_COPULA = re.compile(r"\b(?:is|are|was|were|it's):? ", re.IGNORECASE)
_DEFINITION = re.compile(r"the [\w' -]+")


def stated(text: str) -> str | None:
    """What follows the last "The answer is" that the text does not go on to take back, or its JSON field."""
    if fields := _JSON_FIELD.findall(text):
        return bare("".join(fields[-1]))
    statements = list(_STATEMENT.finditer(text))
    if not statements or SECOND_THOUGHTS.search(text, statements[-1].end()):
        return None
    return bare(text[statements[-1].end() :]) or None


def without_afterword(answer: str) -> str:
    """The answer without the explanation or chatter after it, unless that offers another one."""
    cut = _AFTERWORD.search(answer)
    if cut is None or not _EXPLAINS.search(answer, cut.end()):
        return answer
    next_sentence = _SENTENCE_END.split(answer[cut.end() :].strip(), maxsplit=1)[0]
    if HEDGE.search(next_sentence) or SECOND_THOUGHTS.match(next_sentence):
        return answer
    return bare(answer[: cut.start()].rstrip(","))


def sentences(text: str) -> list[str]:
    return [sentence for part in _SENTENCE_END.split(text) if (sentence := part.strip())]


def is_doubtful(text: str) -> bool:
    return bool(HEDGE.search(text) or DENIAL.search(text))


def named_in(sentence: str) -> list[str]:
    """The "Lima" of "The capital is Lima" or "Lima is the capital", if one sentence plainly says so."""
    subject, *rest = _COPULA.split(sentence)
    if len(rest) != 1 or is_doubtful(subject) or _SENTENCE_END.search(subject):
        return []
    is_definition = _DEFINITION.fullmatch(rest[0]) and not is_doubtful(rest[0])
    return [bare(rest[0]), bare(subject)] if is_definition else [bare(rest[0])]
