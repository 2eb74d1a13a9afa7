"""Shares the checker's time among its rules, and keeps count of what they had to leave out."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator, Sequence
from typing import TypeVar

Case = TypeVar("Case")


class Budget:
    def __init__(self, seconds: float, rules: int) -> None:
        self._end, self._rules_left = time.monotonic() + seconds, rules
        self.cuts: list[str] = []
        """How much the current rule covered, wherever that is not all."""

    @property
    def share(self) -> float:
        """The seconds for one rule. What it does not use goes to the others."""
        return (self._end - time.monotonic()) / self._rules_left

    @contextlib.contextmanager
    def apart(self) -> Iterator[list[str]]:
        """For work that several rules share. Its cuts are not those of the rule that happens to ask first."""
        outer, self.cuts = self.cuts, []
        try:
            yield self.cuts
        finally:
            self.cuts = outer

    def take(self, cases: Sequence[Case], unit: str, *, least: int = 1) -> Iterator[Case]:
        """As many as a share has time for, and in any case enough to try the rule."""
        deadline = time.monotonic() + self.share
        for count, case in enumerate(cases):
            if count >= least and time.monotonic() > deadline:
                self.cuts.append(f"{count} of {len(cases)} {unit}")
                return
            yield case

    def end_rule(self) -> list[str]:
        cuts, self.cuts, self._rules_left = self.cuts, [], self._rules_left - 1
        return cuts
