"""One question, one response, one grade."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Literal, TypedDict, get_args, get_type_hints

import msgspec

from envwire import Action, Environment, InvalidRequest, Observation, SignalBundle, TimeStep
from envwire_adapters.grading import format_signal, grade
from envwire_adapters.grading.choices import LETTERS
from envwire_adapters.huggingface.answers import AnswerFormat
from envwire_adapters.huggingface.columns import ColumnNames
from envwire_adapters.huggingface.sources import read_rows
from envwire_adapters.huggingface.tables import TableReader
from envwire_adapters.huggingface.tasks import Task, Tasks

INSTRUCTION = "Put your final answer between <answer> and </answer>."


class Gold(TypedDict):
    task: int
    answer: str | tuple[str, ...]


@dataclass(eq=False, kw_only=True)
class QuestionAnswering(Environment[Gold]):
    """Task n is row n of a data set. docs/adapters/huggingface.md describes the options."""

    source: str = field(kw_only=False)
    config: str | None = None
    split: str | None = None
    revision: str | None = None
    encoding: str = "utf-8-sig"
    question_column: str | list[str] | None = None
    answer_column: str | None = None
    choices_column: str | list[str] | None = None
    answer_format: AnswerFormat | None = None
    decimal_mark: Literal[".", ","] | None = None
    instruction: str | None = INSTRUCTION
    strict: bool = False
    format_weight: float = 0.0
    grading_budget: float = 1.0

    max_steps = 1
    signals = ("correctness", "format")

    def __post_init__(self) -> None:
        hints = get_type_hints(type(self))
        for option in fields(self):
            try:
                setattr(self, option.name, msgspec.convert(getattr(self, option.name), hints[option.name]))
            except msgspec.ValidationError:
                expected = str(option.type).replace("AnswerFormat", " | ".join(map(repr, get_args(AnswerFormat))))
                raise InvalidRequest(f"the option {option.name} must be {expected}") from None
        if not 0 < self.grading_budget < math.inf:
            raise InvalidRequest("grading_budget must be a number of seconds above 0")
        if not math.isfinite(self.format_weight):
            raise InvalidRequest("format_weight must be a finite number")

    def setup(self) -> None:
        names = ColumnNames(self.question_column, self.answer_column, self.choices_column)
        reader = TableReader(names, self.encoding, self.decimal_mark, doubts_answers=True)
        rows = read_rows(self.source, reader, config=self.config, split=self.split, revision=self.revision)
        self._tasks = Tasks(rows, names, self.answer_format)
        self.num_tasks = len(self._tasks)

    def identity(self) -> object:
        return [self._tasks.digest(), self.instruction or None, self.strict, self.format_weight, self.grading_budget]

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
            strict=self.strict,
            budget=self.grading_budget,
        )
        rewards = SignalBundle((result.signal, format_signal(action.text, self.format_weight)))
        return TimeStep("", hidden=hidden, rewards=rewards, terminated=True, success=result.correct, info=result.info)

    def reference(self, task: int, seed: int) -> Sequence[str]:
        gold = self._tasks[task].gold
        return [f"<answer>{gold if isinstance(gold, str) else gold[0]}</answer>"]

    def _observation(self, row: Task) -> str | Observation:
        choices = "\n".join(f"{letter}. {choice}" for letter, choice in zip(LETTERS, row.choices, strict=False))
        text = "\n\n".join(filter(None, (row.question, choices, self.instruction)))
        if not row.earlier:
            return text
        messages = [{"role": role, "content": content} for role, content in (*row.earlier, ("user", text))]
        return Observation(text, messages=messages)
