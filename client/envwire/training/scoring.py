"""Scores a batch of responses in one round trip."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from envwire.agents.loops import run_blocking
from envwire.conversation import Action
from envwire.env import AsyncEnv
from envwire.errors import EnvironmentFailed, EnvwireError, InvalidRequest, StateLost, Unavailable
from envwire.signals import SignalBundle
from envwire.training.source import EnvOrAddress, Source
from envwire.training.tasks import Task

Item = TypeVar("Item")
Result = TypeVar("Result")

RETRIED = (EnvironmentFailed, StateLost)
"""Tried `ATTEMPTS` times here. The SDK has retried `Unavailable` by the time that it raises it."""
FAILURES = (*RETRIED, Unavailable)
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
            items = [(parsed[row].task, responses[row], parsed[row].seed) for row in rows[env]]
            outcomes.update(zip(rows[env], await with_retries(env.score_many, items), strict=True))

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
    call_many: Callable[[list[Item]], Awaitable[list[Result | EnvwireError]]], items: list[Item]
) -> list[Result | EnvwireError]:
    """Each item's result or failure. Only those that failed are sent again."""
    outcomes = await call_many(items)
    for _ in range(ATTEMPTS - 1):
        if not (rows := [row for row, outcome in enumerate(outcomes) if isinstance(outcome, RETRIED)]):
            break
        for row, outcome in zip(rows, await call_many([items[row] for row in rows]), strict=True):
            outcomes[row] = outcome
    for outcome in outcomes:
        if isinstance(outcome, EnvwireError) and not isinstance(outcome, FAILURES):
            raise outcome
    return outcomes


def or_raise(outcome: Result | EnvwireError) -> Result:
    """For a trainer that has no way to leave a sample out."""
    if isinstance(outcome, EnvwireError):
        raise outcome
    return outcome
