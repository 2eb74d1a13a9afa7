"""Numbers as people write them, compared exactly: no float is ever made."""

from __future__ import annotations

import decimal
import re
from decimal import Decimal
from typing import NamedTuple

from envwire_adapters.grading.phrasing import is_doubtful

_EXACT = decimal.Context(prec=decimal.MAX_PREC, Emax=decimal.MAX_EMAX, Emin=decimal.MIN_EMIN)
_ONE = Decimal(1)

_SCALES = {
    "percent": Decimal("0.01"),
    "dozen": Decimal(12),
    "hundred": Decimal(10**2),
    "thousand": Decimal(10**3),
    "lakh": Decimal(10**5),
    "million": Decimal(10**6),
    "crore": Decimal(10**7),
    "billion": Decimal(10**9),
    "trillion": Decimal(10**12),
    "quadrillion": Decimal(10**15),
}
_SHORT_SCALES = {"k": "thousand", "m": "million", "mn": "million", "b": "billion", "bn": "billion"}
"""Only sums of money are written with these: "5k" alone may be algebra, and "5m" a length."""
_UNITS = {
    spelling: names.split()[0]
    for line in [
        "$ usd dollar, € eur euro, £ gbp, ¥ jpy yen, ₹ inr rupee, ¢ cent",
        "mm millimeter millimetre, cm centimeter centimetre, m meter metre, km kilometer kilometre",
        "in inch inches, ft foot feet, yd yard, mi mile, ml milliliter millilitre, l liter litre",
        "mg milligram, g gram, kg kilogram, oz ounce, lb, pound, mol mole",
        "ms millisecond, s sec second, min minute, h hr hour, day, week, month, yr year",
        "° deg degree, km/h kph, mi/h mph, hz hertz, °c celsius °celsius, °f fahrenheit °fahrenheit, K kelvin",
        "j joule, kj kilojoule, w watt, kw kilowatt, v volt, A amp ampere, Ω ohm, N newton, Pa pascal",
    ]
    for names in line.split(", ")
    for spelling in names.split()
}
_UNIT_PHRASES = [
    (re.compile(r"\b(?:square|sq\.?) ([a-z]+)"), r"\1^2"),
    (re.compile(r"\bcubic ([a-z]+)"), r"\1^3"),
    (re.compile(r"(?:(?<=miles)|(?<=meters)|(?<=metres)|(?<=feet)|(?<=km)) per (?=hour|second)"), "/"),
    (re.compile(r"\A \(([a-z]+)\)"), r" \1"),
    (re.compile(r"\bdegrees? (?=[CF]\b|[Cc]elsius|[Ff]ahrenheit)"), "°"),
]
_NUMBER_WORDS = {
    word: value
    for words, values in [
        ("zero one two three four five six seven eight nine ten", range(11)),
        ("eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen nineteen", range(11, 20)),
        ("twenty thirty forty fifty sixty seventy eighty ninety", range(20, 100, 10)),
    ]
    for word, value in zip(words.split(), values, strict=True)
}

_DIGITS = r"(?:[1-9]\d{0,2}(?:(?:,\d{3})+|(?:\ \d{3})+(?!/)|(?:,\d\d){1,6},\d{3})(?!\d)|\d+)(?:\.\d+)?|(?<![\w.])\.\d+"
NUMBER = re.compile(
    rf"""
    (?P<sign>(?<![\w)}}])[-+]|(?i:\b(?:negative|minus)\ ))?
    (?:(?P<currency>[$€£¥₹])\ ?(?P<late_sign>-)?)?
    (?:
        (?:(?P<whole>\d+)\ ?)?\\frac(?:\{{(?P<top>-?\d+)\}}|(?P<top_digit>\d))
                                    (?:\{{(?P<bottom>\d+)\}}|(?P<bottom_digit>\d))
      | (?P<mixed>\d+)\ (?P<mixed_top>\d+)/(?P<mixed_bottom>\d+)
      | (?P<digits>{_DIGITS})
        (?:\ ?/\ ?(?P<divisor>\d+)(?!\.\d)
         | (?:[eE]|\ ?(?:\\times|\\cdot|[x*])\ ?10\^)(?P<exponent>[-+]?\d{{1,5}}(?!\d)|\{{[-+]?\d{{1,5}}\}})
        )?
    )
    (?:st\b|nd\b|rd\b|th\b)?
    (?:\ ?(?P<scale>%|(?i:per\ ?cent|{"|".join(_SCALES)})(?=s?\b)
                    |(?(currency)(?i:{"|".join(_SHORT_SCALES)})\b|(?!)))s?)?
    """,
    re.VERBOSE,
)
_UNIT = re.compile(r"(?:[$€£¥₹¢° /.'-]|[^\W\d_](?:\^\{?[23]\}?)?)*")
_WORD = re.compile(r"[$€£¥₹¢]|(?:°|[^\W\d_]|/)+(?:\^\{?[23]\}?)?")
_UNIT_FACTOR = re.compile(r"[^/^\d]+")
ARITHMETIC = re.compile(
    r"\b(?:squared|cubed|factorial|root|sqrt|power|pi|plus|minus|negative|divided|multiplied|twice|double"
    r"|half|halves|third|(?:four|fif|ten|hundred)th|(?:six|seven|eigh|nin|twelf|thousand)ths|divisible|mod|modulo"
    rf"|(?:reciprocal|multiple)s? of|log|ln|sin|cos|tan|than|least|most|between|{'|'.join(_SCALES)})s?\b|[πΠ]",
    re.IGNORECASE,
)
"""Words beside which a number does not stand for itself."""
_SPELT = "|".join(_NUMBER_WORDS)
SPELT_NUMBER = re.compile(rf"\b(?:{_SPELT})\b", re.IGNORECASE)
ALTERATION = re.compile(
    rf"""
    (?<=(?:1[4-9]|20)\d0)'?s\b | \ ?B\.?C(?:\.?E)?\b
    | (?:\ ?(?!(?:in|on|at|by|of|for|from|with|after|over|per|every|each)\b)[°A-Za-z]+\b)?\ (?:
        below\ zero | onwards? | at\ (?:most|least) | \(in\ (?:{"|".join(_SCALES)})s\)
      | (?:grand|mil|[mb]n|and\ (?:up|above|below|over|under|more|later|earlier))\b(?![\ -]\w)
      | (?:(?:and|(?<=\d\ )to|point|remainder|out\ of)\ )?(?:{_SPELT})\b(?!-|\ way)
      | (?:times|over)\ [b-z]\b
    )
    """,
    re.VERBOSE,
)
"""What makes a decade, a bound or another value of the number before it."""


class Quantity(NamedTuple):
    """`top / bottom`, as written before its scale (such as "percent") and its unit."""

    top: Decimal
    bottom: Decimal = _ONE
    scale: str = ""
    unit: str = ""

    def scaled(self) -> Quantity:
        return Quantity(_EXACT.multiply(self.top, _SCALES[self.scale]), self.bottom) if self.scale else self


def read_quantity(text: str) -> Quantity | None:
    """The quantity that the whole of this tidy text is: a number, perhaps with a scale and a unit."""
    if text.isdecimal():
        return Quantity(Decimal(text))
    number = NUMBER.match(text)
    if number is None:
        return _read_words(text)
    if ALTERATION.match(text, number.end()):
        return None
    rest = in_symbols(text[number.end() :])
    if not _UNIT.fullmatch(rest) or is_doubtful(rest) or ARITHMETIC.search(rest):
        return None
    words = _WORD.findall(rest)
    if words and _is_algebra(words[0], touches_number=not rest.startswith(" ")):
        return None
    return as_quantity(number, words[0] if words else "")


def as_quantity(number: re.Match[str], unit: str = "") -> Quantity | None:
    """The value of a match of `NUMBER`, unless it divides by zero."""
    if number["digits"]:
        digits = number["digits"].replace(",", "").replace(" ", "")
        top = Decimal(f"{digits}e{(number['exponent'] or '0').strip('{}')}")
        bottom = Decimal(number["divisor"] or 1)
    else:
        bottom = Decimal(number["bottom"] or number["bottom_digit"] or number["mixed_bottom"])
        top = Decimal(number["top"] or number["top_digit"] or number["mixed_top"])
        top = _EXACT.fma(Decimal(number["whole"] or number["mixed"] or 0), bottom, top)
    if (number["sign"] not in (None, "+")) != bool(number["late_sign"]):
        top = top.copy_negate()
    scale = (number["scale"] or "").lower().replace(" ", "").replace("%", "percent")
    scale = _SHORT_SCALES.get(scale, scale)
    return Quantity(top, bottom, scale, _unit_name(number["currency"] or unit)) if bottom else None


def is_measure(text: str, quantity: Quantity) -> bool:
    """Whether a gold that reads as a quantity is one, unlike "12 Angry Men", "3 May" or "5 pm"."""
    number = NUMBER.match(text)
    rest = in_symbols(text[number.end() :]).strip() if number else ""
    if " " in rest or not rest:
        return not rest
    return _is_known(quantity.unit) or (rest.islower() and rest.isalpha() and len(rest) > 2)


def same_quantity(answer: Quantity, gold: Quantity, question: str) -> bool:
    """Equal in value, and in unit where both have one."""
    if answer.unit and gold.unit and {answer.unit, gold.unit} not in ({gold.unit}, {"pound", "£"}, {"pound", "lb"}):
        return False
    if _same_number(answer.scaled(), gold.scaled()):
        return True
    # "How many dozens?" is answered by "7" and by "7 dozen".
    scale = gold.scale or answer.scale
    if not scale or (answer.scale and gold.scale) or not _same_number(answer, gold):
        return False
    return (gold.scale == "percent" and not _is_known(answer.unit)) or _asks_in(scale, question)


def is_rounding(written: Decimal, top: Decimal, bottom: Decimal = _ONE) -> bool:
    """Whether this is `top / bottom` to six or more decimal places, and four or more significant digits."""
    _, digits, exponent = written.as_tuple()
    if int(exponent) > -6 or len(digits) < 4:
        return False
    error = _EXACT.fma(written, bottom, top.copy_negate()).copy_abs()
    return error <= _EXACT.multiply(Decimal((0, (5,), int(exponent) - 1)), bottom)


def _same_number(one: Quantity, other: Quantity) -> bool:
    if one.bottom == other.bottom:
        return one.top == other.top
    if _EXACT.multiply(one.top, other.bottom) == _EXACT.multiply(other.top, one.bottom):
        return True
    written, fraction = (one, other) if one.bottom == 1 else (other, one)
    return written.bottom == 1 and is_rounding(written.top, fraction.top, fraction.bottom)


def _asks_in(scale: str, question: str) -> bool:
    """Whether the question names this scale other than as part of one of its own numbers."""
    name = "percent|%" if scale == "percent" else scale
    return bool(re.search(rf"(?<!\d)(?<!\d )(?<!\d\\)(?<!\ba )(?:{name})|a {scale}", question, re.IGNORECASE))


def _read_words(text: str) -> Quantity | None:
    words = text.lower().replace("-", " ").split(" ", 3)
    scale = words.pop() if words[-1] in _SCALES else ""
    values = [_NUMBER_WORDS.get(word, -1) for word in words]
    compound = len(values) == 2 and values[0] >= 20 and 0 < values[1] < 10
    return Quantity(Decimal(sum(values)), scale=scale) if compound or (len(values) == 1 and values[0] >= 0) else None


def in_digits(text: str) -> str:
    """Text with no digits and one number in words, as "It has 8 legs". "One" is too often a pronoun."""
    spelt = {word.lower() for word in SPELT_NUMBER.findall(text)}
    if len(spelt) != 1 or spelt == {"one"}:
        return text
    return SPELT_NUMBER.sub(str(_NUMBER_WORDS.get(spelt.pop(), "")), text)


def in_symbols(unit: str) -> str:
    """Makes one word of a unit such as "square feet" or "miles per hour"."""
    for phrase, symbols in _UNIT_PHRASES:
        unit = phrase.sub(symbols, unit)
    return unit


def _unit_name(unit: str) -> str:
    """One name for all spellings of a unit, such as "km/h" for "kilometres/hr"."""
    return _UNIT_FACTOR.sub(lambda factor: _factor_name(factor[0]), unit.replace("{", "").replace("}", ""))


def _factor_name(word: str) -> str:
    singular = word.lower().removesuffix("s")
    return _UNITS.get(word) or _UNITS.get(word.lower()) or _UNITS.get(singular) or singular.removesuffix("e")


def _is_known(unit: str) -> bool:
    return bool(unit) and all(factor in _UNITS for factor in _UNIT_FACTOR.findall(unit))


def _is_algebra(word: str, *, touches_number: bool) -> bool:
    """Whether the word after a number multiplies it, as in "5x", "3 i" and "2ab", and so is no unit."""
    name = word.partition("^")[0].partition("/")[0]
    if not name or _is_known(_unit_name(name)):
        return touches_number and name in ("A", "K", "M", "N", "h", "j", "v", "w")
    return name.isascii() and (touches_number or (len(name) == 1 and name in "bceiknprtuxyz"))
