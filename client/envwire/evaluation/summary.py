"""A run's statistics. A failed sample is counted apart, and is in no mean."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from statistics import NormalDist, fmean

import msgspec

from envwire.evaluation.records import Run, Sample, Subject

_Z_95 = NormalDist().inv_cdf(0.975)
_CAUTIOUS_TASKS = 2
"""A few tasks may agree by chance. Their spread is taken as if so many more had samples that are all alike."""


class Rate(msgspec.Struct, frozen=True):
    """A proportion with its 95% confidence interval."""

    value: float
    low: float
    high: float


class Summary(msgspec.Struct, frozen=True):
    """One environment's results. Each mean is taken within a task first, so that all tasks weigh the same."""

    environment: str
    tasks: int
    """Those with a scored sample."""
    scored: int
    failed: int
    missing: int
    """Samples that have not been run yet."""
    reward: float | None
    signals: dict[str, float]
    success: Rate | None
    """An episode without a verdict is not a success. None where none got one: there may be no such notion."""
    success_at_worst: float | None
    """Were all unsolved that failed or once ran out of time, as the hardest tend to. None where there are none."""
    unfinished: int
    """Episodes that count as unsolved because a limit ended them before any verdict."""
    pass_at: dict[int, float]
    pass_tasks: dict[int, int]
    """For each k, how many tasks have k scored samples or more. Only they are in its pass@k."""
    steps: float | None
    prompt_tokens: int | None
    response_tokens: int | None
    cut_replies: int
    """Replies that stopped at the limit on their length."""
    endings: dict[str, int]
    failures: dict[str, int]
    """By source and kind."""


def summarise(run: Run, samples: Iterable[Sample]) -> list[Summary]:
    """One for each of the run's environments."""
    tallies = {subject.name: _Tally() for subject in run.environments}
    for sample in samples:
        tallies[sample.environment].add(sample)
    return [tallies[subject.name].summary(subject) for subject in run.environments]


def pass_at_k(samples: int, successes: int, k: int) -> float:
    """The unbiased estimate, from one task's samples, of the chance that one of k new ones succeeds."""
    return 1 - math.comb(samples - successes, k) / math.comb(samples, k)


def success_rate(tasks: Sequence[Sequence[bool]]) -> Rate:
    """Wilson's interval. A task's samples are alike, so they count as only as many as their spread justifies."""
    rates = [fmean(verdicts) for verdicts in tasks]
    rate, count = fmean(rates), float(len(tasks))
    if widest := rate * (1 - rate):
        spread = (sum((each - rate) ** 2 for each in rates) + _CAUTIOUS_TASKS * widest) / (count + _CAUTIOUS_TASKS)
        count = min(count * widest / spread, sum(map(len, tasks)))
    pull = _Z_95**2 / count
    centre = (rate + pull / 2) / (1 + pull)
    margin = math.sqrt(pull * widest + pull**2 / 4) / (1 + pull)
    return Rate(rate, max(min(centre - margin, rate), 0.0), min(max(centre + margin, rate), 1.0))


class _Outcome(msgspec.Struct):
    reward: float
    success: bool | None
    signals: dict[str, float | None]
    steps: int


class _Tally:
    """Keeps a sample's numbers and lets its transcript go."""

    def __init__(self) -> None:
        self._tasks: defaultdict[int, list[_Outcome]] = defaultdict(list)
        self._at_worst: defaultdict[int, list[bool]] = defaultdict(list)
        self._has_setbacks = False
        self._endings: Counter[str] = Counter()
        self._failures: Counter[str] = Counter()
        self._tokens: Counter[str] = Counter()
        self._cut_replies = self._unfinished = 0

    def add(self, sample: Sample) -> None:
        for step in sample.steps:
            self._cut_replies += step.finish_reason == "length"
            for side, count in (("prompt", step.prompt_tokens), ("response", step.response_tokens)):
                if count is not None:
                    self._tokens[side] += count
        had_setback = bool(sample.failure) or sample.timed_out_before
        self._has_setbacks |= had_setback
        self._at_worst[sample.task].append(bool(sample.success) and not had_setback)
        if sample.failure:
            self._failures[f"{sample.failure.source}: {sample.failure.kind}"] += 1
        elif sample.reward is not None:
            self._endings[sample.ending] += 1
            self._unfinished += sample.success is None and sample.ending != "terminated"
            self._tasks[sample.task].append(_Outcome(sample.reward, sample.success, sample.signals, len(sample.steps)))

    def summary(self, subject: Subject) -> Summary:
        tasks, scored, failed = list(self._tasks.values()), self._endings.total(), self._failures.total()
        has_verdicts = any(outcome.success is not None for task in tasks for outcome in task)
        verdicts = [[bool(outcome.success) for outcome in task] for task in tasks] if has_verdicts else []
        passes = _passes(verdicts)
        return Summary(
            environment=subject.name,
            tasks=len(tasks),
            scored=scored,
            failed=failed,
            missing=max(subject.samples - scored - failed, 0),
            reward=_mean([outcome.reward for outcome in task] for task in tasks),
            signals=_signal_means(tasks),
            success=success_rate(verdicts) if verdicts else None,
            success_at_worst=_mean(self._at_worst.values()) if verdicts and self._has_setbacks else None,
            unfinished=self._unfinished if verdicts else 0,
            pass_at=passes,
            pass_tasks={k: sum(len(task) >= k for task in tasks) for k in passes},
            steps=_mean([outcome.steps for outcome in task] for task in tasks),
            prompt_tokens=self._tokens.get("prompt"),
            response_tokens=self._tokens.get("response"),
            cut_replies=self._cut_replies,
            endings=dict(self._endings),
            failures=dict(self._failures),
        )


def _mean(tasks: Iterable[Sequence[float]]) -> float | None:
    means = [fmean(values) for values in tasks if values]
    return fmean(means) if means else None


def _signal_means(tasks: Sequence[Sequence[_Outcome]]) -> dict[str, float]:
    """An episode that never got a signal earned 0 of it. One where it came without a number is left out."""
    means = {}
    for name in sorted({name for task in tasks for o in task for name, sum in o.signals.items() if sum is not None}):
        sums = ([sum for outcome in task if (sum := outcome.signals.get(name, 0.0)) is not None] for task in tasks)
        means[name] = _mean(sums) or 0.0
    return means


def _passes(tasks: Sequence[Sequence[bool]]) -> dict[int, float]:
    most = max(map(len, tasks), default=0)
    ks = sorted({k for k in (*(2**power for power in range(most.bit_length())), 5, 10, 100, most) if 0 < k <= most})
    return {k: fmean(pass_at_k(len(task), sum(task), k) for task in tasks if len(task) >= k) for k in ks}
