"""Grades labelled GSM8K solutions. Each is graded once, after a warm-up on other tasks, so that no cache helps."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from benchmarks.drivers.batches import successes
from benchmarks.systems.envwire import only_env
from benchmarks.trial import Stage, Tally
from envwire import EnvwireError

QUESTIONS, SOLUTIONS = "test.jsonl", "solutions.jsonl"
_WARM_UP_TASKS = 100

Pairs = Sequence[tuple[int, str]]


def score_many(folder: Path, stage: Stage) -> Tally:
    def verdicts(pairs: Pairs) -> list[bool | None]:
        outcomes = env.score_many(pairs)
        successes(outcomes, tally)
        return [None if isinstance(outcome, EnvwireError) else outcome.total > 0 for outcome in outcomes]

    tally = Tally()
    with only_env(stage.address) as env:
        return _grade(folder, stage, verdicts, tally)


def math_verify_loop(folder: Path, stage: Stage) -> Tally:
    from math_verify import parse, verify

    def verdicts(pairs: Pairs) -> list[bool | None]:
        return [verify(parse(golds[task]), parse(response)) for task, response in pairs]

    golds = [row["answer"].rpartition("####")[2].strip() for row in _rows(folder / QUESTIONS)]
    return _grade(folder, stage, verdicts, Tally())


def _grade(folder: Path, stage: Stage, verdicts: Callable[[Pairs], list[bool | None]], tally: Tally) -> Tally:
    solutions = _rows(folder / SOLUTIONS)
    pairs = [(solution["task"], solution["response"]) for solution in solutions]
    tasks = {task for task, _ in pairs}
    others = [(task, row["answer"]) for task, row in enumerate(_rows(folder / QUESTIONS)) if task not in tasks]
    verdicts(others[:_WARM_UP_TASKS])
    with stage.window():
        found = verdicts(pairs)
    tally.steps = len(found) - found.count(None)
    tally.figures["wrong_verdicts"] = sum(
        verdict != solution["is_correct"] for verdict, solution in zip(found, solutions, strict=True)
    )
    return tally


def _rows(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_bytes().splitlines()]
