"""`MathRubric` of verifiers 0.3 on a budget of CPU time. Its own scores 0 on a busy machine, or if its helper dies."""

from collections.abc import Callable
from typing import Any

from verifiers.rubrics.math_rubric import verify_response

from envwire_adapters.grading import OverBudget, within_budget


def correct_answer_of(rubric: Any) -> Callable[..., float]:
    def correct_answer(parser: Any, completion: Any, answer: str) -> float:
        arguments = parser.parse_answer(completion) or "", answer, rubric.max_verify_chars
        try:
            return within_budget(_verify, *arguments, seconds=rubric.timeout_seconds)
        except OverBudget:
            return 0.0

    return correct_answer


def _verify(response: str, answer: str, longest: int) -> float:
    return float(verify_response(response, answer, longest, timeout_seconds=None)[0])
