"""A trial is one thing to time. Its driver runs in a client process, which may be in the peers' environment."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field

from benchmarks.systems import System

IN_DOCKER = "--runtime=docker"


@dataclass
class Tally:
    """What a driver saw."""

    steps: int = 0
    latencies: list[float] = field(default_factory=list)
    figures: dict[str, float] = field(default_factory=dict)
    errors: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Stage:
    """What a driver is given."""

    system: System
    address: str
    seconds: float
    client: int
    """Which of the trial's client processes this is."""
    window: Callable[[], AbstractContextManager[None]]
    """Enter it once, around what counts. Be idle at both ends, so that all CPU spent belongs to the steps counted."""


@dataclass(frozen=True)
class Serving:
    """Trials with equal servings share one server in each run."""

    arguments: tuple[str, ...]
    """For `envwire serve`. Peers always serve the shared workloads."""
    only_for: str = ""
    """Set this where what other trials leave behind would count, as in memory."""


@dataclass(frozen=True, eq=False)
class Trial:
    name: str
    drive: Callable[[Stage], Tally]
    serving: Serving | None
    clients: int = 1
