"""Scores a batch of responses in one round trip."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from envwire.agents.loops import run_blocking
from envwire.conversation import Action
from envwire.env import AsyncEnv
from envwire.errors import EnvwireError, InvalidRequest, Unavailable
from envwire.signals import SignalBundle
from envwire.training.failures import with_retries
from envwire.training.openings import openings
from envwire.training.source import EnvOrAddress, Source
from envwire.training.tasks import Task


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
        self._checked: set[Task] = set()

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
        new: dict[AsyncEnv, set[Task]] = {}
        parsed, responses = list(map(Task.parse, tasks)), list(responses)  # pandas would index them by label.
        for row, task in enumerate(parsed):
            rows.setdefault(env := self._source.find(task), []).append(row)
            if task.digest and task not in self._checked:
                new.setdefault(env, set()).add(task)
        outcomes: dict[int, SignalBundle | EnvwireError] = {}
        unchecked: dict[Task, EnvwireError] = {}

        async def score_rows(env: AsyncEnv) -> None:
            items = [(parsed[row].task, responses[row], parsed[row].seed) for row in rows[env]]
            outcomes.update(zip(rows[env], await with_retries(env.score_many, items), strict=True))

        async def check(env: AsyncEnv) -> None:
            async for task, messages in openings(env, new[env]):
                if isinstance(messages, EnvwireError):
                    unchecked[task] = messages
                else:
                    task.check(env.spec, messages)
                    self._checked.add(task)

        await asyncio.gather(*map(check, new), *map(score_rows, rows))
        if unchecked:
            outcomes |= {row: unchecked[task] for row, task in enumerate(parsed) if task in unchecked}
        return self._scores([outcomes[row] for row in range(len(tasks))])

    def _scores(self, outcomes: list[SignalBundle | EnvwireError]) -> list[Score | EnvwireError]:
        # The SDK gives one object for equal bundles, and most batches hold only a few.
        declared, distinct = self._source.signals, {id(outcome): outcome for outcome in outcomes}
        scores = {
            key: outcome if isinstance(outcome, EnvwireError) else Score.of([outcome], declared)
            for key, outcome in distinct.items()
        }
        return [scores[id(outcome)] for outcome in outcomes]
