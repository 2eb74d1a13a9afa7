"""What a server counts. These are plain numbers, as Prometheus's own types take a lock for each call."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field


class Histogram:
    def __init__(self, bounds: Sequence[float]) -> None:
        self.bounds, self.counts, self.total = bounds, [0] * (len(bounds) + 1), 0.0

    def observe(self, value: float) -> None:
        self.counts[bisect_left(self.bounds, value)] += 1
        self.total += value


@dataclass
class PoolCounters:
    restarts: int = 0
    batch_calls: Histogram = field(default_factory=lambda: Histogram([2**power for power in range(8)]))
    cache: defaultdict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    """Each environment's `CacheCounts`, summed over the workers."""
