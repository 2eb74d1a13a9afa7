"""Scores a batch of responses in one round trip."""

from __future__ import annotations

import asyncio
import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from envwire import wire
from envwire.agents.loops import run_blocking
from envwire.conversation import Action
from envwire.env import AsyncEnv
from envwire.errors import EnvwireError, InvalidRequest, Unavailable
from envwire.signals import SignalBundle
from envwire.training.failures import with_retries
from envwire.training.source import EnvOrAddress, Source
from envwire.training.tasks import Task
from envwire.transport.requests import ScoreWithOpening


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
        items = list(zip(map(Task.parse, tasks), responses, strict=True))
        for row, (task, _) in enumerate(items):
            rows.setdefault(self._source.find(task), []).append(row)
        outcomes: dict[int, SignalBundle | EnvwireError] = {}

        async def score_rows(env: AsyncEnv) -> None:
            scored = await with_retries(functools.partial(_score_many, env), [items[row] for row in rows[env]])
            outcomes.update(zip(rows[env], scored, strict=True))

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


async def _score_many(env: AsyncEnv, items: list[tuple[Task, str | Action]]) -> list[SignalBundle | EnvwireError]:
    """Checks the opening of the very episode that is graded. Another reset may cost much, or have side effects."""
    requests = [ScoreWithOpening(env.spec, task.task, response, task.seed) for task, response in items]
    await env.send(requests)
    outcomes: list[SignalBundle | EnvwireError] = []
    checked: set[tuple[str | None, str, bytes]] = set()
    for (task, _), request in zip(items, requests, strict=True):
        outcome = request.outcome
        if not isinstance(outcome, EnvwireError):
            outcome, text, details = outcome
            if task.digest and (task.digest, text, details) not in checked:
                task.check(env.spec, wire.read_observation(text, details).messages)
                checked.add((task.digest, text, details))
        outcomes.append(outcome)
    return outcomes
