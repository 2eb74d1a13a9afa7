"""One question, one response, one grade."""

from __future__ import annotations

import hashlib
import json
import math
from collections.abc import Sequence
from typing import Literal, TypedDict

from envwire import Action, Environment, InvalidRequest, Observation, SignalBundle, TimeStep
from envwire_adapters.grading import format_signal, grade
from envwire_adapters.grading.choices import LETTERS
from envwire_adapters.huggingface.answers import AnswerFormat
from envwire_adapters.huggingface.columns import ColumnNames
from envwire_adapters.huggingface.sources import read_rows
from envwire_adapters.huggingface.tables import TableReader
from envwire_adapters.huggingface.tasks import Task, read_tasks

INSTRUCTION = "Put your final answer between <answer> and </answer>."


class Gold(TypedDict):
    task: int
    answer: str | tuple[str, ...]


class QuestionAnswering(Environment[Gold]):
    """Task n is row n of a data set. docs/adapters/huggingface.md describes the options."""

    max_steps = 1
    signals = ("correctness", "format")

    def __init__(
        self,
        source: str,
        /,
        *,
        config: str | None = None,
        split: str | None = None,
        revision: str | None = None,
        encoding: str = "utf-8-sig",
        question_column: str | list[str] | None = None,
        answer_column: str | None = None,
        choices_column: str | list[str] | None = None,
        answer_format: AnswerFormat | None = None,
        decimal_mark: Literal[".", ","] | None = None,
        instruction: str | None = INSTRUCTION,
        strict: bool = False,
        format_weight: float = 0.0,
        grading_budget: float = 1.0,
    ) -> None:
        if not 0 < grading_budget < math.inf:
            raise InvalidRequest("grading_budget must be a number of seconds above 0")
        if not math.isfinite(format_weight):
            raise InvalidRequest("format_weight must be a finite number")
        self._names = ColumnNames(question_column, answer_column, choices_column)
        reader = TableReader(self._names, encoding, decimal_mark)
        self._rows = read_rows(source, reader, config=config, split=split, revision=revision)
        self._answer_format = answer_format
        self._instruction = instruction or ""
        self._strict = strict
        self._format_weight = float(format_weight)
        self._budget = float(grading_budget)

    def setup(self) -> None:
        self._tasks = read_tasks(self._rows, self._names, self._answer_format)
        self.num_tasks = len(self._tasks)

    def identity(self) -> str:
        digest = hashlib.sha256(
            repr((self._instruction, self._strict, self._format_weight, self._budget)).encode()
        )
        for start in range(0, len(self._tasks), 10_000):
            digest.update(json.dumps(self._tasks[start : start + 10_000]).encode())
        return digest.hexdigest()

    def reset(self, task: int, seed: int) -> TimeStep[Gold]:
        row = self._tasks[task]
        return TimeStep(self._observation(row), hidden={"task": task, "answer": row.gold})

    def step(self, hidden: Gold, action: Action) -> TimeStep[Gold]:
        row = self._tasks[hidden["task"]]
        result = grade(
            action.text,
            hidden["answer"],
            choices=row.choices,
            question=row.question,
            strict=self._strict,
            budget=self._budget,
        )
        rewards = SignalBundle((result.signal, format_signal(action.text, self._format_weight)))
        return TimeStep(
            "", hidden=hidden, rewards=rewards, terminated=True, success=result.correct, info=result.info
        )

    def reference(self, task: int, seed: int) -> Sequence[str]:
        gold = self._tasks[task].gold
        return [f"<answer>{gold if isinstance(gold, str) else gold[0]}</answer>"]

    def _observation(self, row: Task) -> str | Observation:
        choices = "\n".join(
            f"{letter}. {choice}" for letter, choice in zip(LETTERS, row.choices, strict=False)
        )
        text = "\n\n".join(filter(None, (row.question, choices, self._instruction)))
        if not row.earlier:
            return text
        messages = [{"role": role, "content": content} for role, content in (*row.earlier, ("user", text))]
        return Observation(text, messages=messages)
