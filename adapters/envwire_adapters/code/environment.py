"""One problem, one solution, one run of the tests."""

import hashlib
import math
import re
from collections.abc import Sequence
from typing import TypedDict

from envwire import Action, Environment, InvalidRequest, RewardType, Signal, SignalBundle, TimeStep
from envwire_adapters.code.examination import examine
from envwire_adapters.code.problems import Problem, ProblemReader
from envwire_adapters.sandbox import Sandbox

INSTRUCTION = "Write the solution in Python, with the standard library only, in one ```python block."
_EVENT_BYTES = 1 << 24  # Room for a line about each test.


class Hidden(TypedDict):
    task: int
    answer: str | None
    """The reference solution, for a judge to read."""


class Coding(Environment[Hidden]):
    """Task n is problem n. docs/adapters/code.md describes the options."""

    max_steps = 1
    signals = ("correctness", "tests_passed")

    def __init__(
        self,
        source: str,
        *,
        prompt_column: str | None = None,
        tests_column: str | None = None,
        solution_column: str | None = None,
        instruction: str | None = INSTRUCTION,
        tests_passed_weight: float = 0.0,
        timeout: float = 5.0,
        memory_mb: int = 512,
        sandbox: str | None = None,
    ) -> None:
        if not all(
            isinstance(text, str | None) for text in (prompt_column, tests_column, solution_column, instruction)
        ):
            raise InvalidRequest("instruction and the names of columns must be text")
        if type(tests_passed_weight) not in (int, float) or not math.isfinite(tests_passed_weight):
            raise InvalidRequest("tests_passed_weight must be a finite number")
        self._source, self._reader = source, ProblemReader(prompt_column, tests_column, solution_column)
        self._instruction, self._weight = instruction or "", float(tests_passed_weight)
        self._sandbox = Sandbox(timeout, memory_mb, output_bytes=_EVENT_BYTES, backend=sandbox)

    def setup(self) -> None:
        self._problems = self._reader.read(self._source)
        self.num_tasks = len(self._problems)

    def identity(self) -> str:
        digest = hashlib.sha256()
        for part in (self._instruction, self._weight, self._sandbox.limits, *self._problems):
            digest.update(ascii(part).encode())
        return digest.hexdigest()

    def reset(self, task: int, seed: int) -> TimeStep[Hidden]:
        problem = self._problems[task]
        question = "\n\n".join(filter(None, (_statement(problem), self._instruction)))
        return TimeStep(question, hidden={"task": task, "answer": problem.reference or None})

    def step(self, hidden: Hidden, action: Action) -> TimeStep[Hidden]:
        problem = self._problems[hidden["task"]]
        verdict = examine(action.text, problem, self._sandbox)
        signals = (
            Signal("correctness", RewardType.OUTCOME, float(verdict.correct), feedback=verdict.feedback),
            Signal("tests_passed", RewardType.OUTCOME, verdict.passed / problem.suite.size, self._weight),
        )
        return TimeStep(
            "",
            hidden=hidden,
            rewards=SignalBundle(signals),
            terminated=True,
            success=verdict.correct,
            info={"passed": verdict.passed, "tests": problem.suite.size, "timed_out": verdict.timed_out},
        )

    def reference(self, task: int, seed: int) -> Sequence[str] | None:
        solution = self._problems[task].reference
        if not solution:
            return None
        return [solution if "\n```" in solution else f"```python\n{solution}\n```"]


def _statement(problem: Problem) -> str:
    if problem.stub:
        return "```python\n" + problem.prompt.strip("\n") + "\n```"
    # The tests are hidden, so a solver has no other way to learn what they call.
    if all(re.search(rf"`{name}\b|\b{name}\(", problem.prompt) for name in problem.suite.names):
        return problem.prompt
    return f"{problem.prompt.rstrip()}\n\nDefine {' and '.join(f'`{name}`' for name in problem.suite.names)}."
