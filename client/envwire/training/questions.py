"""Decides which rows of a data set are held out, so that no question and no task is on both sides."""

from __future__ import annotations

import hashlib
import json

from envwire.conversation import Message
from envwire.errors import InvalidRequest

_FEW_OPENINGS = 16


class Questions:
    """Keeps only hashes of the rows."""

    def __init__(self, *, is_game: bool) -> None:
        self._is_game = is_game
        self._tasks: list[int] = []
        self._asked: list[int] = []  # Without the system message.
        self._whole: list[int] = []

    def add(self, task: int, prompt: list[Message]) -> None:
        self._tasks.append(task)
        self._asked.append(_hash([said["content"] for said in prompt if said["role"] != "system"]))
        self._whole.append(_hash([said["content"] for said in prompt]))

    def sides(self, held_out: float) -> list[str | None]:
        """For each row "train" or "test", or None where its task is on one side and its question on the other."""
        rows = list(zip(self._tasks, self._questions(), strict=True))
        firsts = dict(reversed(rows))  # Each task's first question.
        deciding = [firsts[task] if len(firsts) > 1 else question for task, question in rows]
        placed = {question: "test" if question < held_out * 2**64 else "train" for question in deciding}
        sides = [
            placed[decider] if placed.setdefault(question, placed[decider]) == placed[decider] else None
            for (_, question), decider in zip(rows, deciding, strict=True)
        ]
        if not {"train", "test"} <= set(sides):
            count = len(set(firsts.values()))
            raise InvalidRequest(f"{count} distinct tasks are too few to hold out {held_out:g} of them; take more")
        return sides

    def _questions(self) -> list[int]:
        """What tells each task from the others: its text, or in a game that opens in only a few ways, its number."""
        few, texts = min(_FEW_OPENINGS, len(set(self._tasks)) / 2), self._asked
        if len(set(texts)) <= few and len(set(self._whole)) > len(set(texts)):  # It is in the system message.
            texts = self._whole
        return list(map(_hash, self._tasks)) if self._is_game and len(set(texts)) <= few else texts


def _hash(question: object) -> int:
    """It must never change, or a later export would hold out what an earlier one trained on."""
    return int.from_bytes(hashlib.sha256(json.dumps(question).encode()).digest()[:8], "big")
