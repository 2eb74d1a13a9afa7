"""Takes the typography out of an answer: Markdown, LaTeX wrappers and Unicode's look-alikes."""

from __future__ import annotations

import re
import unicodedata

from envwire_adapters.grading.dates import moment

_PLAIN = re.compile(r"[A-Za-z0-9]+|-?[0-9][0-9,.]*[0-9]")

# NFKC alone would make "22" of two squared, and "11/2" of one and a half.
_SUPERSCRIPTS = re.compile("[\u2070\u00b9\u00b2\u00b3\u2074-\u207b\u207f]+")
_VULGAR_FRACTION = re.compile("(?<=[0-9])(?=[\u00bc-\u00be\u2150-\u215e])")
_CLOSING_EMOJI = re.compile(r"(?<=[\w.!*$] )[\u2705\u2714\u2728\ufe0f\U0001f1e6-\U0001faff]{1,4}\s*$")
_SIGNS = str.maketrans(
    dict.fromkeys("\u2010\u2011\u2012\u2013\u2212", "-")
    | dict.fromkeys("\u2018\u2019", "'")
    | dict.fromkeys("\u201c\u201d", '"')
    | dict.fromkeys("\u200b\u200c\u200d\u2060\ufeff", "")
    | {"\u2014": " - ", "\u2044": "/", "\u3002": ".", "\u00d7": "\\times ", "\u2248": "\\approx "}
)

END_OF_TURN = r"<\|\w+\|>|</s>|<eos>|<end_of_turn>"
"""The tokens that end a model's turn."""
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r"<<[^<>=]*=[^<>]*>>", ""),  # GSM8K's calculator notes.
        (END_OF_TURN, ""),
        (r"</?(?:b|strong|em)>|\A\s*#{1,3} ", ""),
        (r"\\boxed (?!\{)|\bUS(?=\$)", ""),
        (r"_\{(\w)\}", r"_\1"),
        (r"(?<![\w)}])\*\*+(?=\S)|(?<=\S)\*\*+(?![\w(\\{]|-\d)|`+", ""),  # Emphasis, but no power.
        (r"(?<!\\)\\[()\[\]]|\$\$", "$"),
        (r"\{,\}|,\\!\s?", ","),
        (r"\\(?:left|right|displaystyle)(?![a-z])|(?<!\\)\\!", ""),
        (r"(?<!\\)\\[,;: ]|\\q?quad\b|(?<=[\d}])~(?=\\|[A-Za-z])", " "),
        (r"\\[dtc]frac", r"\\frac"),
        (r"\^ ?\{?\\circ(?:\}|\b)|\\degree\b", "\u00b0"),
        (r"\\%", "%"),
    ]
]
_WRAPPER = re.compile(r"\\(?:text(?:bf|it|rm|tt|normal)?|math(?:bf|it|rm)|mbox|boxed) ?\{([^{}]*)\}")
_SPACES = re.compile(r"[^\S\n]+")
_FORMULA = re.compile(r"(?<!\\)\$((?:\\.|[^$\\])+)\$(?!\d)", re.DOTALL)
_ENCLOSED = re.compile(r"""([*_"']|__)((?:(?!\1).)+)\1""")
_LOOSE_SPACE = re.compile(r"(?<![^\W\d]) (?!\d)|(?<!\d) (?![^\W\d])")
_INITIAL = re.compile(r"(?<=\b[a-z])\. ?(?=[a-z]\b)")
_SYMBOL = re.compile(r"(?:[\d.]+ ?)?(?!NO|No|OK|Ok|AM|PM)(?=[a-z]?[A-Z])[A-Za-z]{2}")
_PAUSE = re.compile(r"(?:, |(?<=[a-z])\. )(?=[^\W\d])|(?<=[a-z]{2})-(?=[a-z]{2})")
_SUBSCRIPT = re.compile(r"(?<=[a-z])_(?=\d)")
_ARTICLE = re.compile(r"^(?!a(?: flat| sharp)?(?: major| minor| positive| negative)?$)(?:the|an?) (?=\w)")
"""But not the "A" of a note, a key or a blood group."""
_SYNONYMS = {"true": "yes", "false": "no"}


def tidy(text: str) -> str:
    """The text without what is only decoration. Formulas within a sentence keep their `$` signs."""
    if _PLAIN.fullmatch(text):
        return text
    if not text.isascii():
        text = _SUPERSCRIPTS.sub(r"^{\g<0>}", _VULGAR_FRACTION.sub(" ", text))
        text = unicodedata.normalize("NFKC", text).translate(_SIGNS)
        text = _CLOSING_EMOJI.sub("", text)
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    for _ in range(3):
        text = _WRAPPER.sub(r"\1", text)
    return bare(_SPACES.sub(" ", text))


def bare(text: str) -> str:
    """Tidy text without its full stop, or the quotes or `$` signs that enclose all of it."""
    text = text.strip().removesuffix(".").rstrip()
    if formula := _FORMULA.fullmatch(text):
        text = formula[1].strip().removesuffix(".")
    if enclosed := _ENCLOSED.fullmatch(text):
        text = enclosed[2].strip().removesuffix(".")
    return text


def formulas(text: str) -> list[re.Match[str]]:
    """Each `$...$` in tidy text, with its content as group 1."""
    return list(_FORMULA.finditer(text))


def without_dollars(text: str) -> str:
    """Tidy text without the `$` signs around its formulas. Those of prices stay."""
    return _FORMULA.sub(r"\1", text).replace("\\$", "$") if "$" in text else text


def same_spelling(one: str, other: str) -> bool:
    """Letter case counts only where it makes another symbol, as of "Co" and "CO", or of "5 mW" and "5 MW"."""
    if _SYMBOL.fullmatch(one) and _SYMBOL.fullmatch(other):
        return one.replace(" ", "") == other.replace(" ", "")
    return spelling(one) == spelling(other)


def spelling(text: str) -> str:
    """What two ways to write the same name or phrase have in common."""
    words = " ".join(without_dollars(text).casefold().split()).replace(" & ", " and ")
    if any(map(str.isdigit, words[:1] + words[-5:])) and (date := moment(words)):
        return date
    if words.endswith("!") and words[-3:-1].isalpha():  # Not a factorial.
        words = words[:-1]
    if not words.isalnum():
        words = _PAUSE.sub(" ", _INITIAL.sub("", _SUBSCRIPT.sub("", _ARTICLE.sub("", words))))
        words = _LOOSE_SPACE.sub("", words)
    return _SYNONYMS.get(words, words)
