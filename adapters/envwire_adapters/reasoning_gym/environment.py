"""One question, one answer."""

from __future__ import annotations

import json
import math
import sys
from collections.abc import Callable
from importlib import metadata
from typing import Any

import msgspec

from envwire import Action, Environment, InvalidRequest, RewardType, Signal, SignalBundle, TimeStep
from envwire_adapters.grading import OverBudget, format_signal
from envwire_adapters.reasoning_gym.answers import answer_in
from envwire_adapters.reasoning_gym.options import make_config
from envwire_adapters.reasoning_gym.scoring import for_scoring, score
from envwire_adapters.reasoning_gym.tasks import Entry, Tasks

_EXAMPLE_SOLUTIONS: dict[str, Callable[[dict[str, Any]], str | None]] = {
    "graph_color": lambda task: json.dumps(task["possible_answer"]),
    "propositional_logic": lambda task: task["example_answer"],
    "rubiks_cube": lambda task: task["example_correct_answer"],
}
"""For data sets that have many right answers, and so no gold."""


class ReasoningGym(Environment[Entry]):
    """Task n is the data set's item n. Options other than these two go to the data set's config."""

    max_steps = 1
    signals = ("correctness", "format")

    def __init__(self, name: str, /, *, strict: bool = False, format_weight: float = 0.0, **options: Any) -> None:
        if not isinstance(strict, bool):
            raise InvalidRequest(f"option 'strict' must be true or false, not {strict!r}")
        if not isinstance(format_weight, (int, float)) or not math.isfinite(format_weight):
            raise InvalidRequest(f"option 'format_weight' must be a number, not {format_weight!r}")
        self._name, self._strict, self._format_weight = name, strict, float(format_weight)
        self._config = make_config(name, options)
        self.num_tasks = self._config.size
        self._tasks = Tasks(self._name, self._config)

    def close(self) -> None:
        self._tasks.close()

    def identity(self) -> object:
        return {
            "library": metadata.version("reasoning-gym"),
            "dataset": self._name,
            "config": msgspec.to_builtins(self._config),
            "strict": self._strict,
            "format_weight": self._format_weight,
            # Python 3.11 changed it.
            "string_hash": sys.hash_info.algorithm if self._tasks.follows_hash_order else None,
        }

    def reset(self, task: int, seed: int) -> TimeStep[Entry]:
        entry = self._tasks(task)
        return TimeStep(entry["question"], hidden=for_scoring(self._tasks, entry))

    def step(self, hidden: Entry, action: Action) -> TimeStep[Entry]:
        info = {}
        try:
            answer = answer_in(action.text, hidden["answer"], self._strict)
            reward = 0.0 if answer is None else score(self._tasks, answer, hidden)
        except OverBudget:
            reward, info = 0.0, {"grading_timeout": True}
        signals = (
            Signal("correctness", RewardType.OUTCOME, reward),
            format_signal(action.text, self._format_weight),
        )
        return TimeStep(
            "", hidden=hidden, rewards=SignalBundle(signals), terminated=True, success=reward == 1, info=info
        )

    def reference(self, task: int, seed: int) -> list[str] | None:
        entry = for_scoring(self._tasks, self._tasks(task))
        answer = entry["answer"]
        if answer is None and entry["dataset"] in _EXAMPLE_SOLUTIONS:
            example = _EXAMPLE_SOLUTIONS[entry["dataset"]](entry["metadata"])
            # The library marks some of its own examples down as trivial.
            answer = example if example and score(self._tasks, example, entry) == 1 else None
        return None if answer is None else [f"<answer>{answer}</answer>"]

    def example_actions(self) -> list[str]:
        return ["<answer>0</answer>"]
