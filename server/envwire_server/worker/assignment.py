"""What a worker is told when it starts."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class SealKey:
    """A key derived for one adapter, under the id of the master key that it came from."""

    id: bytes
    secret: bytes = field(repr=False)


@dataclass(frozen=True)
class Entry:
    """One environment to serve. Relative paths in its id and options start from `folder`, where set."""

    name: str
    id: str
    options: dict[str, Any] = field(repr=False)
    keys: list[SealKey]
    folder: str | None = None


@dataclass(frozen=True)
class Bounds:
    """What one worker may use."""

    timeout: float
    memory_bytes: int
    instances: int
    processes: int
    idle_seconds: float


@dataclass(frozen=True)
class Assignment:
    entries: list[Entry]
    bounds: Bounds
    reveal: bool
