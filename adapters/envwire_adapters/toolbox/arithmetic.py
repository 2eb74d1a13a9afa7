"""The `calculator` tool. It walks a syntax tree and runs no code, and every number in it has a bounded size."""

from __future__ import annotations

import ast
import decimal
import math
import operator
from collections.abc import Callable
from fractions import Fraction
from typing import Annotated, Any

from pydantic import Field

from envwire_adapters.toolbox.functions import ToolError

Number = Fraction | float
"""Exact until a function such as `sqrt` leaves the rationals."""

_BITS = 10_000  # About 3,000 digits, which is within what Python will print.
_LARGEST_COUNT = 3000
_DIGITS_SHOWN = 15
_SPELLINGS = str.maketrans(
    {
        "^": "**",
        "\N{MULTIPLICATION SIGN}": "*",
        "\N{DIVISION SIGN}": "/",
        "\N{MINUS SIGN}": "-",
        "\N{GREEK SMALL LETTER PI}": "pi",
    }
)


def calculator(expression: Annotated[str, Field(max_length=1000)]) -> str:
    """Evaluate an arithmetic expression, such as (3 + 4.5) * 2**10 / sqrt(2).

    It has + - * / // % **, pi and e, and abs, round, floor, ceil, min, max, sqrt, exp, log, log2, log10, sin, cos,
    tan, asin, acos, atan, gcd, lcm, factorial, comb and perm.
    """
    try:
        tree = ast.parse(" ".join(expression.translate(_SPELLINGS).split()), mode="eval")
    except (SyntaxError, ValueError, MemoryError, RecursionError):
        raise ToolError("that is not an arithmetic expression; write one such as 2 * (3 + 4)") from None
    try:
        return _written(_value(tree.body))
    except ZeroDivisionError:
        raise ToolError("division by zero") from None
    except OverflowError:
        raise ToolError("a number is too large") from None
    except ValueError:
        raise ToolError("the result is not a real number") from None
    except TypeError:
        raise ToolError("a function has the wrong number of arguments") from None
    except RecursionError:
        raise ToolError("the expression is nested too deeply") from None


def _value(node: ast.expr) -> Number:
    match node:
        case ast.Constant(value) if type(value) is int:
            return _bounded(value)
        case ast.Constant(value) if type(value) is float:
            return Fraction(repr(_bounded(value)))  # As it was written, so that 0.1 + 0.2 is 0.3.
        case ast.Name(name) if name in _CONSTANTS:
            return _CONSTANTS[name]
        case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
            return _bounded(_OPERATORS[type(op)](_value(operand)))
        case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
            return _bounded(_OPERATORS[type(op)](_value(left), _value(right)))
        case ast.Call(ast.Name(name), arguments, []) if name in _FUNCTIONS:
            return _bounded(_FUNCTIONS[name](*map(_value, arguments)))
        case ast.Tuple():
            raise ToolError("write one expression, with no commas in its numbers")
    raise ToolError("use only numbers, and the operators, constants and functions in this tool's description")


def _bounded(number: Any) -> Number:
    if isinstance(number, float):
        if not math.isfinite(number):
            raise OverflowError
        return number
    exact = Fraction(number)
    if _bits(exact) > _BITS:
        raise OverflowError
    return exact


def _bits(number: Fraction) -> int:
    return max(number.numerator.bit_length(), number.denominator.bit_length())


def _power(base: Number, exponent: Number) -> Number:
    is_exact = isinstance(base, Fraction) and isinstance(exponent, Fraction) and exponent.denominator == 1
    if is_exact and _bits(Fraction(base)) * abs(int(exponent)) <= 2 * _BITS:
        power = Fraction(base) ** int(exponent)
        if _bits(power) <= _BITS:
            return power
    if is_exact and abs(base) == 1:  # A float would lose the parity of a large exponent.
        return base ** (int(exponent) % 2)
    return math.pow(base, exponent)  # Such as 1.0001 ** 100000, which is small but has too many digits.


def _whole(number: Number, largest: float = math.inf) -> int:
    if number != int(number):
        raise ToolError("that function takes whole numbers")
    if not -largest <= number <= largest:
        raise OverflowError
    return int(number)


def _round(number: Number, digits: Number = 0) -> Fraction:
    """Halves go away from zero, as they do at school."""
    scale = Fraction(10) ** _whole(digits, _LARGEST_COUNT)
    size = math.floor(abs(Fraction(number)) * scale + Fraction(1, 2)) / scale
    return size if number >= 0 else -size


def _sqrt(number: Number) -> Number:
    exact = Fraction(number)
    root = Fraction(math.isqrt(exact.numerator), math.isqrt(exact.denominator))
    return root if isinstance(number, Fraction) and root * root == exact else math.sqrt(number)


def _written(number: Number) -> str:
    if isinstance(number, float):
        return f"{number + 0.0:.{_DIGITS_SHOWN}g}"
    if number.denominator == 1:
        return str(number.numerator)
    return f"{decimal.Context(prec=_DIGITS_SHOWN).divide(number.numerator, number.denominator):g}"


_CONSTANTS = {"pi": math.pi, "e": math.e}
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.UAdd: operator.pos,
    ast.USub: operator.neg,
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: _power,
}
_FROM_MATH = ("floor", "ceil", "exp", "log", "log2", "log10", "sin", "cos", "tan", "asin", "acos", "atan")
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(math, name) for name in _FROM_MATH},
    "abs": abs,
    "min": min,
    "max": max,
    "round": _round,
    "sqrt": _sqrt,
    "gcd": lambda a, b: math.gcd(_whole(a), _whole(b)),
    "lcm": lambda a, b: math.lcm(_whole(a), _whole(b)),
    "factorial": lambda n: math.factorial(_whole(n, _LARGEST_COUNT)),
    "comb": lambda n, k: math.comb(_whole(n, 2**64), _whole(k, _LARGEST_COUNT)),
    "perm": lambda n, k: math.perm(_whole(n, 2**64), _whole(k, _LARGEST_COUNT)),
}
