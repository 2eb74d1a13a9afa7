"""What the ways of isolating a process have in common."""

import math
from dataclasses import dataclass
from typing import Protocol

from envwire_adapters.sandbox.bundling import bundle
from envwire_adapters.sandbox.guest import confinement, init

MIB = 1 << 20
_HEADROOM_MB = 32
PYTHON_ARGUMENTS = ("-S", "-B", "-c", bundle(confinement, init))


@dataclass(frozen=True)
class Limits:
    timeout: float
    memory_mb: int
    processes: int
    disk_mb: int
    output_bytes: int
    within: float = math.inf
    """Seconds on the clock that the caller can spare."""

    @property
    def total_mb(self) -> int:
        """For all processes and files. It is checked only now and then, so one process alone must never reach it."""
        return self.memory_mb + self.disk_mb + _HEADROOM_MB

    @property
    def wall_seconds(self) -> float:
        return min(self._last_resort, self.within)

    @property
    def _last_resort(self) -> float:
        """Far enough off that a busy machine does not bring honest code to it."""
        return max(8 * self.timeout, 40)

    @property
    def patience(self) -> float:
        """A sandbox that has not reported by then is broken."""
        return self._last_resort + 15


class BackendFailed(Exception):
    """The sandbox itself did not work, whatever the code in it did."""


class Backend(Protocol):
    name: str

    def exchange(self, request: bytes, limits: Limits) -> tuple[bytes, bytes]:
        """Start `guest.init` in a new sandbox, send it the request, and give its stdout and stderr once it is gone.

        Its stdin stays open meanwhile: it takes the end of that for the death of this process.
        """
        ...
