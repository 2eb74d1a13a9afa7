"""Compares formulas with math-verify. One call can run for ever, so this is only used on a budget."""

from __future__ import annotations

import re
from decimal import Decimal
from typing import Any

import math_verify.grader
import sympy
from latex2sympy2_extended.latex2sympy2 import (  # type: ignore[import-untyped]
    ConversionConfig,
    NormalizationConfig,
    _Latex2Sympy,
    normalize_latex,
)

from envwire_adapters.grading.quantities import is_rounding

# The budget stands in for math-verify's wall-clock timers.
math_verify.grader.TIMEOUT_WARNING_SHOWN = True

# Its removal of units would take the variable off "5t", and its `parse` settles for a fragment of a formula.
_NORMALIZATION = NormalizationConfig(
    basic_latex=True, units=False, malformed_operators=True, nits=False, boxed="none", equations=False
)
_CONVERSION = ConversionConfig(lowercase_symbols=False)
_SYMBOLS = str.maketrans(
    {"π": r"\pi ", "∞": r"\infty ", "≤": r"\le ", "≥": r"\ge ", "≠": r"\ne ", "±": r"\pm ", "÷": "/"}
    | {"·": r"\cdot ", "\u222a": r"\cup ", "θ": r"\theta ", "°": "", "%": r"\%"}
)
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r"\*\*", "^"),
        (r"\^ ?(?:\(([^()]*)\)|(-?\d+(?:\.\d+)?))", r"^{\1\2}"),
        (r"(?:√|(?<![\\a-z])sqrt) ?(?:\(([^()]*)\)|([\d.]+|[a-z]))", r"\\sqrt{\1\2}"),
        (r"(?<![\\a-z])(pi|sin|cos|tan|log|ln|exp)(?![a-z])", r"\\\1 "),
        (r"(?<![\\a-z])inf(?:inity)?\b", r"\\infty "),
        (r"(?<![\d.])\.(?=\d)", "0."),
        (r"(?<![\w.^}])(\d+) ?(\\frac(?:\{\d+\}\{\d+\}|\d\d))", r"(\1+\2)"),  # A true mixed fraction.
    ]
]
_DECIMAL = re.compile(r"-?\d*\.\d+")
_DECIMALS = re.compile(r"(\d+)\.(\d+)(?![\deE]|\\overline)")
_REPEATING = re.compile(r"(\d+)\.(\d*)\\overline\{(\d+)\}")


class _Parser(_Latex2Sympy):  # type: ignore[misc]
    """Its base takes any two numbers side by side for a mixed fraction, so that "12(6)" would be 18."""

    def convert_postfix_list(self, factors: Any, i: int = 0) -> Any:
        product = super().convert_postfix_list(factors, i)
        return sympy.Pow(product, 1, evaluate=False) if i and isinstance(product, sympy.Rational) else product


def same_formula(answer: str, gold: str) -> bool:
    """Whether two tidy formulas have the same value. What cannot be read as a whole has none."""
    try:
        given, wanted = _parse(answer), _parse(gold)
        for text, exact in ((answer, wanted), (gold, given)):
            if _DECIMAL.fullmatch(text) and _rounds_to(exact, text):
                return True
        verified = math_verify.grader.verify(wanted, given, timeout_seconds=None, raise_on_error=True)
        return bool(verified) and not _provably_differ(given, wanted)
    except MemoryError:
        raise
    except Exception:  # The parser raises plain `Exception`, and SymPy nearly anything.
        return False


def _parse(formula: str) -> Any:
    formula = formula.translate(_SYMBOLS)
    for pattern, replacement in _REWRITES:
        formula = pattern.sub(replacement, formula)
    # Decimals become fractions, as math-verify rounds floats to six places.
    formula = _REPEATING.sub(_repeating_as_fraction, formula)
    formula = _DECIMALS.sub(lambda m: rf"{{\frac{{{int(m[1] + m[2])}}}{{{10 ** len(m[2])}}}}}", formula)
    is_real = not math_verify.grader.should_treat_as_complex(formula)
    return _Parser(is_real=is_real, config=_CONVERSION).parse(normalize_latex(formula, _NORMALIZATION))


def _repeating_as_fraction(number: re.Match[str]) -> str:
    whole, fixed, period = number.groups()
    top = int(whole + fixed + period) - int(whole + fixed)
    return rf"{{\frac{{{top}}}{{{'9' * len(period)}{'0' * len(fixed)}}}}}"


def _rounds_to(exact: Any, written: str) -> bool:
    if not (isinstance(exact, sympy.Expr) and exact.is_number and exact.is_real):
        return False
    return is_rounding(Decimal(written), Decimal(str(exact.evalf(len(written) + 20))))


def _provably_differ(given: Any, wanted: Any) -> bool:
    """Catches what math-verify lets through: tiny differences, and equations that both have no real root."""
    if isinstance(given, sympy.Eq) and isinstance(wanted, sympy.Eq):
        one, other = ((side.lhs - side.rhs).doit() for side in (given, wanted))
        return not sympy.solve(other) and not sympy.simplify(one / other).is_number
    if isinstance(given, sympy.Expr) and isinstance(wanted, sympy.Expr):
        difference = (given - wanted).doit()
        return bool(difference.is_number and difference.is_zero is False)
    return False


# The parser builds its tables, and SymPy its caches, on first use. Here no answer pays for that.
for _pair in [
    (r"\frac{\sqrt{8}}{2}+\pi", r"2^{1/2} \cdot 3!"),
    (r"(x+1)^2", r"x^2+2x+\sin(x)"),
    (r"y=2x-1", r"x+2y=0"),
    (r"(1,2] \cup [3,\infty)", r"\{1, -2\}"),
    (r"\begin{pmatrix}1\\2\end{pmatrix}", r"(1, \log_2 3, 4i)"),
]:
    same_formula(*_pair)
