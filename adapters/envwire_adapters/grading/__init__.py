"""Grading that all adapters share, and that environment authors can use."""

from envwire_adapters.grading.extraction import format_signal, marked_answer, without_reasoning

__all__ = ["format_signal", "marked_answer", "without_reasoning"]
