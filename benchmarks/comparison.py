"""A scenario is a table. Each row is one of envwire's figures, what it is held against, and its target."""

from __future__ import annotations

import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from benchmarks.runner import Results
from benchmarks.systems import ENVWIRE, System
from benchmarks.trial import Trial


@dataclass(frozen=True)
class Metric:
    key: str
    unit: str
    higher_is_better: bool = False


@dataclass(frozen=True)
class Reading:
    """One figure of one trial, under a column's heading."""

    heading: str
    system: System
    trial: Trial
    metric: Metric

    def median(self, results: Results) -> float | None:
        runs, key = results.get((self.system, self.trial), []), self.metric.key
        figures = [run.figures[key] for run in runs if key in run.figures]
        return statistics.median(figures) if figures else None

    def errors(self, results: Results) -> int:
        return sum(len(run.errors) for run in results.get((self.system, self.trial), []))


@dataclass(frozen=True)
class Target:
    """On the ratio where the row has rivals, and else on the figure itself."""

    relation: Literal["≥", "≤", "<"]
    bound: float

    def met_by(self, value: float) -> bool:
        return {"≥": value >= self.bound, "≤": value <= self.bound, "<": value < self.bound}[self.relation]


@dataclass(frozen=True)
class Row:
    label: str
    trial: Trial
    metric: Metric
    target: Target | None = None
    rivals: Sequence[Reading] = ()
    """The ratio is to the best of these."""
    beside: Sequence[Reading] = ()
    """These are only shown."""

    @property
    def readings(self) -> list[Reading]:
        return [Reading(ENVWIRE.label, ENVWIRE, self.trial, self.metric), *self.rivals, *self.beside]

    def ratio(self, results: Results) -> float | None:
        ours = self.readings[0].median(results)
        theirs = [figure for rival in self.rivals if (figure := rival.median(results))]
        if ours is None or not theirs:
            return None
        return ours / (max(theirs) if self.metric.higher_is_better else min(theirs))

    def errors(self, results: Results) -> int:
        return sum({(reading.system, reading.trial): reading.errors(results) for reading in self.readings}.values())

    def met(self, results: Results) -> bool | None:
        """None where there is no target, or no verdict: a figure is missing, or calls failed."""
        value = self.ratio(results) if self.rivals else self.readings[0].median(results)
        incomplete = any(rival.median(results) is None for rival in self.rivals) or self.errors(results)
        return None if self.target is None or value is None or incomplete else self.target.met_by(value)


@dataclass(frozen=True)
class Scenario:
    name: str
    method: str
    rows: Sequence[Row]
    skipped_because: str | None = None
