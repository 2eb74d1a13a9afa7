"""Tells an answer from the English around it, and from words that hedge, deny or change it."""

from __future__ import annotations

import re

from envwire_adapters.grading.notation import bare, tidy

HEDGE = re.compile(
    r"\b(?:or|either|maybe|perhaps|possibly|alternatively|(?:could|might|may) (?:also )?be"
    r"|as well as|(?:also|equally) (?:be )?(?:correct|right|true|valid|possible))\b",
    re.IGNORECASE,
)
DENIAL = re.compile(
    r"\b(?:not|no|never|cannot|neither|nor|except|wrong|incorrect|anything but|(?:rather|other) than)\b|n't\b",
    re.IGNORECASE,
)
DISBELIEF = re.compile(
    r"(?:not|n't) (?:think|believe|sure|certain|equal)\b|\bsome (?:people )?(?:say|think|believe|claim)\b"
    r"|\b(?:whether|wrongly|mistakenly|misconception|common (?:mistake|error))\b",
    re.IGNORECASE,
)
GIVING_UP = re.compile(
    r"\b(?:I (?:can ?not|can't|do not|don't|am unable to) (?:know|tell|say|answer|determine|solve)"
    r"|(?:can ?not|can't) be (?:determined|answered|known)|is unknown(?! \w|, so)"
    r"|(?:not enough|insufficient) information)\b",
    re.IGNORECASE,
)
RETRACTION = re.compile(r"(?:is|was) (?:wrong|incorrect|not|too)\b|(?:is|was)n't|cannot be|can't be")
SECOND_THOUGHTS = re.compile(r"\b(?:(?:wait|actually|but|however|correction|instead)\b|no,)", re.IGNORECASE)

_CORRECTION = re.compile(
    r"\b(?:wait[,.! ]+(?!for|until|time)|(?:actually|sorry|oops|correction|kidding|second thought)\b"
    r"|(?:my|made a) mistake|(?:I was|that is|that's) wrong|wrong(?=[.,] the (?:correct )?answer))",
    re.IGNORECASE,
)
_CUES = ("answer is", "it is", "it's", "i mean", "should be", "must be")
_LAST_WORD = re.compile(
    r"\b(?:(?:answer|it|that) (?:should|must) be|answer is|it is|it's|i meant?)(?: actually)?:? "
    r"([^.!?,;()\n]+(?:[.,]\d+)*)[.!)]*$",
    re.IGNORECASE,
)
_NOT_OWN_VIEW = re.compile(r", if |\b(?:said|(?:many|some|people) (?:say|think)) (?:that )?(?:it|the)\b", re.IGNORECASE)
_BREAKS_OFF = re.compile(r"(?: (?:the|to|by|of|and|we|is|then|so|that|which|need|multiply|divide)|[=+,:(])\s*\Z")

_STATEMENT = re.compile(
    r"(?:^|(?<=[.!?:,] ))[* ]{0,4}(?:(?:so|thus|therefore|hence|and|i think|i believe),? )?"
    r"(?:(?:the|my|our) )?(?:(?:final|correct|right|best) )?\**(?:answer|option|choice)\**"
    r"(?:(?: to (?:the|this|your) \w+)? (?:is|would be|should be|must be)\b\**:?|:)",
    re.IGNORECASE | re.MULTILINE,
)
_JSON_FIELD = re.compile(r'"(?:final_)?answer": ?(?:"([^"\n]+)"|([\w.+-]+))\s*[,}]', re.IGNORECASE)
_AFTERWORD = re.compile(
    r"(?<=[.!])(?<!\b[SM]t\.)(?<!\b[DM]r\.) |\n| (?=\((?!\w+, \w+[,)]))| - (?=[a-z]{2})"
    r"|, (?=(?:which|not)\b|the (?:(?! (?:and|is|are|was|were|would be)\b)[^,\n$=]){1,80}$)"
    r"| (?=(?:because|since|as)\b(?! well))|(?:(?<=^yes)|(?<=^no)), ",
    re.IGNORECASE,
)
_EXPLAINS = re.compile(
    r"[\w'],? [A-Za-z']+,? [\w$]|\b(?:because|since|thanks)\b|\d ?[-+*/=\\]"
    r"|(?<=, )(?:(?:not|it|they|that's) \w|definitely|indeed|of course)|\((?:about|\\?approx)",
    re.IGNORECASE,
)
_SENTENCE_END = re.compile(r"(?<=[.!?]) |\n")
_MADE = "(?:written|painted|composed|directed|discovered|invented|founded|created)"
_COPULA = re.compile(
    rf"\b(?:(?:is|are|was|were)(?: {_MADE} by| called)?|it's|would be|happened|occurred):? ", re.IGNORECASE
)
_GLOSS = re.compile(r"([^()\n]+) \((?!and )(?=\d*[^\W\d])([^(),]+)\)")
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
    if HEDGE.search(next_sentence) or SECOND_THOUGHTS.match(next_sentence) or GIVING_UP.search(next_sentence):
        return answer
    return bare(answer[: cut.start()].rstrip(","))


def without_gloss(name: str, question: str) -> str:
    """The "Paris" of "Paris (France)", and of "Paris, France" where the question has the one and not the other."""
    if glossed := _GLOSS.fullmatch(name):
        return name if is_doubtful(glossed[2]) or _CORRECTION.search(glossed[2]) else bare(glossed[1])
    head, _, rest = name.partition(", ")
    is_given = rest[:1].isupper() and re.search(rf"\b(?:of|in) (?:the )?{re.escape(rest)}\b", question)
    return head if is_given and head not in question else name


def corrected_to(reply: str) -> str | None:
    """The "6" of a reply that ends as in "Wait, I made a mistake. It is 6"."""
    ending = reply[-200:].removesuffix("</answer>")
    if not any(map(ending.lower().__contains__, _CUES)):  # Spares most replies the searches.
        return None
    ending = " ".join(sentences(tidy(ending))[-2:])
    correction = _CORRECTION.search(ending)
    last_word = correction and _LAST_WORD.search(ending, correction.start())
    return bare(last_word[1]) if last_word and not _NOT_OWN_VIEW.search(ending) else None


def breaks_off(reply: str) -> bool:
    """Whether it stops in mid-sentence, as at a limit of tokens. A tidy reply has lost the stop that tells."""
    return _BREAKS_OFF.search(reply[-20:]) is not None


def sentences(text: str) -> list[str]:
    return [sentence for part in _SENTENCE_END.split(text) if (sentence := part.strip())]


def is_doubtful(text: str) -> bool:
    return bool(HEDGE.search(text) or DENIAL.search(text))


def named_in(sentence: str) -> list[str]:
    """The "Lima" of "The capital is Lima" or "Lima is the capital", if one sentence plainly says so."""
    subject, *rest = _COPULA.split(sentence)
    if len(rest) != 1 or is_doubtful(subject) or DISBELIEF.search(subject) or _SENTENCE_END.search(subject):
        return []
    is_definition = _DEFINITION.fullmatch(rest[0]) and not is_doubtful(rest[0])
    return [bare(rest[0]), bare(subject)] if is_definition else [bare(rest[0])]
