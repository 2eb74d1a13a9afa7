"""GEM's grader of mathematics, without its timers and without evaluating an answer as Python."""

import re
import signal

from gem.utils import math_grader

# Names, numbers and operators: no strings, attributes, subscripts or keywords that would bind anything.
_FORMULA = re.compile(r"(?:[\w+\-*/^(),!]|\.(?![^\W\d]))*", re.ASCII)
_should_allow_eval = math_grader.should_allow_eval


def is_correct(reply: str, golds: list[str]) -> bool:
    """Only for `within_budget`: this changes its process for good, and the budget's CPU time is its only limit."""
    signal.alarm = lambda seconds: 0
    math_grader.should_allow_eval = _may_evaluate
    try:
        return any(math_grader.boxed_reward_fn(reply, gold)[1] for gold in golds)
    except (MemoryError, ImportError, OSError):  # Not the sign of an unreadable answer.
        raise
    except Exception:
        return False


def _may_evaluate(expression: str) -> bool:
    """GEM allows two distinct letters, which spell no function that could do harm."""
    return bool(_FORMULA.fullmatch(expression) and _should_allow_eval(expression))
