"""The library's score for an answer, made safe to ask for."""

from __future__ import annotations

import decimal
from typing import Any

from reasoning_gym.dataset import ProceduralDataset

from envwire_adapters.grading.budget import within_budget
from envwire_adapters.reasoning_gym import guards
from envwire_adapters.reasoning_gym.tasks import Entry, Tasks

# fmt: off
_CHEAP = frozenset({
    "ab", "calendar_arithmetic", "chain_sum", "circuit_logic", "color_cube_rotation", "decimal_chain_sum",
    "dice", "emoji_mystery", "family_relationships", "figlet_font", "futoshiki", "game_of_life_halting",
    "gsm_symbolic", "kakurasu", "letter_jumble", "manipulate_matrix", "mini_sudoku", "needle_haystack",
    "number_format", "palindrome_generation", "path_star", "products", "rectangle_count", "self_reference",
    "sentence_reordering", "spell_backward", "sudoku", "survo", "tsumego", "word_ladder", "word_sorting",
    "zebra_puzzles",
})
"""Scorers that only compare, and change nothing. Like the default one, they need no budget."""
# fmt: on
_CHEAP_LENGTH = 4000


def for_scoring(tasks: Tasks, entry: Entry) -> Entry:
    """As much of the entry as its scorer reads."""
    name = entry["metadata"]["source_dataset"] if tasks.name == "composite" else tasks.name
    metadata = {} if _has_default_scorer(tasks.parts[name]) else entry["metadata"]
    return {"dataset": name, "answer": entry["answer"], "metadata": metadata}


def score(tasks: Tasks, answer: str, entry: Entry) -> float:
    """From 0 to 1, for an entry from `for_scoring`. Raises `OverBudget`."""
    name = entry["dataset"]
    if isinstance(entry["answer"], str) and answer == entry["answer"].strip():
        return 1.0
    if not answer:
        return 0.0
    if _has_default_scorer(tasks.parts[name]) or (name in _CHEAP and len(answer) <= _CHEAP_LENGTH):
        return _guarded_score(tasks, answer, entry)
    return within_budget(_guarded_score, tasks, answer, entry)


def _has_default_scorer(dataset: Any) -> bool:
    return type(dataset).score_answer is ProceduralDataset.score_answer


def _guarded_score(tasks: Tasks, answer: str, entry: Entry) -> float:
    name = entry["dataset"]
    screen, confirm = guards.SCREENS.get(name), guards.CONFIRMATIONS.get(name)
    try:
        if screen and not screen(answer, entry):
            return 0.0
        with decimal.localcontext(decimal.Context()):
            reward = float(tasks.parts[name].score_answer(answer, entry))
        if reward > 1 - 1e-9:  # Some add up fractions.
            return float(confirm is None or confirm(answer, entry))
    except (MemoryError, ImportError, OSError):  # Not the sign of an unreadable answer.
        raise
    except Exception:
        return 0.0
    return reward if reward > 0 else 0.0
