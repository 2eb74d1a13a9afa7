"""Evaluation: runs that are stored as they go, their summaries, and grading them again."""
