"""Grading that all adapters share, and that environment authors can use. SymPy loads only when needed."""

from envwire_adapters.grading.budget import OverBudget, within_budget
from envwire_adapters.grading.extraction import format_signal, marked_answer, without_reasoning
from envwire_adapters.grading.grader import Grade, grade

__all__ = [
    "Grade",
    "OverBudget",
    "format_signal",
    "grade",
    "marked_answer",
    "within_budget",
    "without_reasoning",
]
