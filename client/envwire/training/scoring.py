"""Scores a batch of responses in one round trip."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from envwire.agents.loops import run_blocking
from envwire.conversation import Action
from envwire.env import AsyncEnv
from envwire.errors import EnvironmentFailed, EnvwireError, InvalidRequest, StateLost, Unavailable
from envwire.signals import SignalBundle
from envwire.training.source import EnvOrAddress, Source
from envwire.training.tasks import Task
from envwire.transport import requests

Result = TypeVar("Result")

RETRIED = (EnvironmentFailed, StateLost)
"""Tried `ATTEMPTS` times here. The SDK has retried `Unavailable` by the time that it raises it."""
FAILURES: tuple[type[EnvwireError], ...] = (*RETRIED, Unavailable)
"""What leaves one sample without a score. Any other error is a mistake in the set-up, and stops the training."""
ATTEMPTS = 3


@dataclass(frozen=True)
class Score:
    """What a response, or a whole episode, earned."""

    total: float
    signals: dict[str, float]
    """Every declared signal without its weight. One that was not given is 0.0."""
    weighted: dict[str, float]
    """What each signal that was given adds to `total`."""
    success: bool | None = None
    """Only an episode has one."""

    @staticmethod
    def of(steps: Iterable[SignalBundle], declared: Iterable[str], success: bool | None = None) -> Score:
        signals, weighted = dict.fromkeys(declared, 0.0), dict[str, float]()
        for step in steps:
            for signal in step.signals:
                if signal.reward is not None:
                    weighted[signal.name] = weighted.get(signal.name, 0.0) + signal.reward * signal.weight
                    if signal.name in signals:
                        signals[signal.name] += signal.reward
        return Score(sum(weighted.values(), 0.0), signals, weighted, success)

    def logs(self) -> dict[str, float]:
        """The signals, under names that no trainer uses for anything else."""
        return {f"envwire/{name}": value for name, value in self.signals.items()}


class Scorer:
    """For environments that end after one response. It pickles, and threads and event loops may share it."""

    def __init__(self, source: EnvOrAddress) -> None:
        self._source = Source(source)

    def score(self, tasks: Sequence[str], responses: Sequence[str | Action]) -> list[Score | EnvwireError]:
        """A score for each reference and response, with the error in the place of one that kept failing."""
        return run_blocking(self.score_async(tasks, responses))

    async def score_async(self, tasks: Sequence[str], responses: Sequence[str | Action]) -> list[Score | EnvwireError]:
        if len(tasks) != len(responses):
            raise InvalidRequest(f"{len(responses)} responses for {len(tasks)} tasks; give one for each")
        try:
            await self._source.connect()
        except Unavailable as error:
            return [error] * len(tasks)
        rows: dict[AsyncEnv, list[int]] = {}
        parsed = list(map(Task.parse, tasks))
        for row, task in enumerate(parsed):
            rows.setdefault(self._source.find(task), []).append(row)
        outcomes: dict[int, SignalBundle | EnvwireError] = {}

        async def score_rows(env: AsyncEnv) -> None:
            def request(row: int) -> requests.Request:
                task = parsed[row]
                return requests.Score(env.spec, task.task, responses[row], task.seed)

            outcomes.update(await with_retries(env, rows[env], request))

        await asyncio.gather(*map(score_rows, rows))
        return self._scores([outcomes[row] for row in range(len(tasks))])

    def _scores(self, outcomes: list[SignalBundle | EnvwireError]) -> list[Score | EnvwireError]:
        # The SDK gives one object for equal bundles, and most batches hold only a few.
        declared, distinct = self._source.signals, {id(outcome): outcome for outcome in outcomes}
        scores = {
            key: outcome if isinstance(outcome, EnvwireError) else Score.of([outcome], declared)
            for key, outcome in distinct.items()
        }
        return [scores[id(outcome)] for outcome in outcomes]


async def with_retries(
    env: AsyncEnv, rows: Sequence[int], request: Callable[[int], requests.Request]
) -> dict[int, Any]:
    """Each row's result or failure. Only the rows that failed are sent again."""
    outcomes: dict[int, Any] = {}
    for _ in range(ATTEMPTS):
        batch = list(map(request, rows))
        await env._runner.run(batch)
        outcomes.update(zip(rows, (call.outcome for call in batch), strict=True))
        rows = [row for row in rows if isinstance(outcomes[row], EnvwireError)]
        for row in rows:
            if not isinstance(outcomes[row], FAILURES):
                raise outcomes[row]
        if not (rows := [row for row in rows if isinstance(outcomes[row], RETRIED)]):
            break
    return outcomes


def or_raise(outcome: Result | EnvwireError) -> Result:
    """For a trainer that has no way to leave a sample out."""
    if isinstance(outcome, EnvwireError):
        raise outcome
    return outcome
