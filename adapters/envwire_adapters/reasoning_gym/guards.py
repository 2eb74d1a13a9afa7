"""Stands between model text and the scorers that would run it, or pay in full for a wrong answer."""

from __future__ import annotations

import ast
import math
import operator
import re
from collections.abc import Callable
from fractions import Fraction
from itertools import product
from typing import Any

from reasoning_gym.logic.propositional_logic import Expression

from envwire_adapters.reasoning_gym.tasks import Entry

Guard = Callable[[str, Entry], bool]
"""Says whether an answer passes. Raising an exception says no."""

_ARITHMETIC: dict[type, Callable[[Fraction, Fraction], Fraction]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
}
_MATH_SYNTAX = (ast.Expression, ast.BinOp, ast.UnaryOp, ast.UAdd, ast.USub, ast.Pow, ast.Load, *_ARITHMETIC)
_FUNCTION = re.compile(r"a?(?:sin|cos|tan|cot|sec|csc)h?|exp|log|ln|sqrt|cbrt|root|[Aa]bs|Rational")
_SYMBOL = re.compile(r"[A-Za-z](?:_?\d+)?|pi")


def _is_literal(answer: str, entry: Entry) -> bool:
    if answer not in entry["metadata"].get("valid_answers", ()):
        ast.literal_eval(answer)
    return True


def _is_mathematics(answer: str, entry: Entry) -> bool:
    """Numbers, symbols, operators and elementary functions. `integrate(...)` would have SymPy do the task."""
    nodes = list(ast.walk(ast.parse(answer, mode="eval")))
    called = {node.func for node in nodes if isinstance(node, ast.Call)}
    variables = entry["metadata"].get("variables", ())

    def allowed(node: ast.AST) -> bool:
        if node in called:
            return isinstance(node, ast.Name) and bool(_FUNCTION.fullmatch(node.id))
        if isinstance(node, ast.Name):
            return node.id in variables or bool(_SYMBOL.fullmatch(node.id))
        if isinstance(node, ast.Constant):
            return type(node.value) in (int, float)
        return isinstance(node, (ast.Call, *_MATH_SYNTAX))

    # SymPy reads the text again with a tokenizer of its own: leave it nothing that the two could read apart.
    return bool(re.fullmatch(r"[\w\s.,+\-*/()]+", answer, re.ASCII)) and all(map(allowed, nodes))


def _is_logic(answer: str, entry: Entry) -> bool:
    return bool(re.fullmatch(r"[A-Z()\s\u2227\u2228→↔¬]+", answer))


SCREENS: dict[str, Guard] = {
    "binary_matrix": _is_literal,
    "n_queens": _is_literal,
    "spiral_matrix": _is_literal,
    "string_insertion": _is_literal,
    "countdown": _is_mathematics,
    "intermediate_integration": _is_mathematics,
    "polynomial_multiplication": _is_mathematics,
    "puzzle24": _is_mathematics,
    "simple_integration": _is_mathematics,
    "propositional_logic": _is_logic,  # Runs nothing, but takes any word for a variable, and pays for it.
}
"""These scorers evaluate the answer as Python. Only an answer that passes reaches them."""


def _makes_target(answer: str, entry: Entry) -> bool:
    """Each given number once, the four operations, and exactly the target."""
    used: list[Any] = []

    def value(node: ast.expr) -> Fraction:
        match node:
            case ast.Constant(int(number)):
                used.append(number)
                return Fraction(number)
            case ast.UnaryOp(sign, operand):
                return -value(operand) if isinstance(sign, ast.USub) else value(operand)
            case ast.BinOp(left, operation, right):
                return _ARITHMETIC[type(operation)](value(left), value(right))
        raise ValueError("not arithmetic on whole numbers")

    result, task = value(ast.parse(answer, mode="eval").body), entry["metadata"]
    return result == task.get("target", 24) and sorted(used) == sorted(task["numbers"])


def _is_gold(answer: str, entry: Entry) -> bool:
    """The gold, but for spacing and letter case."""
    return "".join(answer.lower().split()) == "".join(entry["answer"].lower().split())


def _has_no_nan(answer: str, entry: Entry) -> bool:
    return "nan" not in answer.lower().replace(" ", "") and "\\" not in answer


def _is_close_probability(answer: str, entry: Entry) -> bool:
    given, gold = (float(Fraction(text.replace(",", ""))) for text in (answer, entry["answer"]))
    return (given > 0) == (gold > 0) and math.isclose(given, gold, rel_tol=0.01, abs_tol=1e-4)


def _is_one_signed_number(answer: str, entry: Entry) -> bool:
    (number,) = re.findall(r"-?\d+(?:\.\d+)?", answer.replace("$", ""))
    return float(number) == float(entry["answer"])


def _infers_something(answer: str, entry: Entry) -> bool:
    """Whether it needs a look inside some premise, as `P ∧ Q` does not where both are given."""
    task = entry["metadata"]
    names = task["variables"]
    worlds = [dict(zip(names, values, strict=True), given=True) for values in product([False, True], repeat=len(names))]

    def meaning(formula: Any) -> tuple[bool, ...]:
        return tuple(formula.evaluate(world) for world in worlds)

    def meanings(texts: list[str]) -> set[tuple[bool, ...]]:
        return {meaning(Expression.from_string(text)) for text in texts}

    def with_premises_true(formula: Any) -> Any:
        if not isinstance(formula, Expression):
            return formula
        if meaning(formula) in premises:
            return Expression(None, "given")
        return Expression(formula.operator, with_premises_true(formula.left), with_premises_true(formula.right))

    premises = {premise for premise in meanings(task["premises"]) if not all(premise)}
    conclusion = Expression.from_string(answer)
    # Nothing more follows from bare variables, and the library's own example is right whatever it is.
    if premises <= meanings(names) or str(conclusion) == task["example_answer"]:
        return True
    return not all(meaning(with_premises_true(conclusion)))


CONFIRMATIONS: dict[str, Guard] = {
    "coin_flip": _is_close_probability,  # Pays for any prefix of the gold, such as "0".
    "complex_arithmetic": _has_no_nan,
    "countdown": _makes_target,  # Takes powers, and results that are merely close.
    "figlet_font": _is_gold,  # Pays for ten right letters.
    "game_of_life_halting": _is_gold,  # Pays for anything.
    "gsm_symbolic": _is_one_signed_number,  # Reads the first number, without its sign.
    "letter_jumble": _is_gold,  # Ignores what follows the gold.
    "number_sorting": _has_no_nan,
    "propositional_logic": _infers_something,  # Pays for premises, copied or joined.
    "puzzle24": _makes_target,  # Takes any four numbers, and rounds down.
    "spell_backward": _is_gold,  # Ignores what follows the gold.
    "word_sorting": _is_gold,  # Ignores what follows the gold.
}
"""These scorers give a full score to some wrong answers. It stands only for an answer that passes."""
