"""Chooses a backend that works here, and runs code in it."""

import functools
import math
import re
from collections.abc import Callable
from dataclasses import dataclass, replace

from envwire import EnvironmentFailed, InvalidRequest
from envwire_adapters.sandbox.backend import MIB, Backend, BackendFailed, Limits
from envwire_adapters.sandbox.bubblewrap import Bubblewrap

_LEAST_MEMORY_MB = 64
_REPORT = re.compile(rb"(exit|time|memory) (-?\d+) (\d+)\n")
_FAILURES = (BackendFailed, OSError)

_TRIAL_LIMITS = Limits(timeout=10, memory_mb=256, processes=12, disk_mb=1, output_bytes=1000)
_TRIAL = """
import os
for started in range(1, 20):
    try:
        os.fork() or os._exit(0)
    except BlockingIOError:
        break
print(started)
"""


@dataclass(frozen=True)
class Run:
    """What a program did. A negative `exit_code` is the signal that ended it."""

    stdout: str
    stderr: str
    exit_code: int
    timed_out: bool = False
    out_of_memory: bool = False
    """Its processes and files together passed the limit. One process alone gets a `MemoryError` instead."""
    truncated: bool = False
    """It wrote more than `output_bytes` to stdout or to stderr, and only the start was kept."""


class Sandbox:
    """Runs each program in a new sandbox. It holds nothing between runs, and any thread may use it.

    `timeout` is in seconds of CPU. `processes` counts threads too. `backend` is "bubblewrap" or "docker";
    by default the first of them that works. Raises `InvalidRequest` if none does.
    """

    def __init__(
        self,
        timeout: float = 5.0,
        memory_mb: int = 512,
        *,
        processes: int = 32,
        disk_mb: int = 32,
        output_bytes: int = 65536,
        backend: str | None = None,
    ) -> None:
        if type(timeout) not in (int, float) or not 0 < timeout < math.inf:
            raise InvalidRequest("the sandbox's timeout must be a number of seconds above 0")
        _require_count("memory_mb", memory_mb, _LEAST_MEMORY_MB)
        _require_count("processes", processes, 1)
        _require_count("disk_mb", disk_mb, 1)
        _require_count("output_bytes", output_bytes, 1)
        if backend not in (None, *_BACKENDS):
            raise InvalidRequest(f"there is no sandbox {backend!r}; choose 'bubblewrap' or 'docker'")
        self.limits = Limits(float(timeout), memory_mb, processes, disk_mb, output_bytes)
        self._backend = _first_working((backend,) if backend else tuple(_BACKENDS))

    @property
    def backend(self) -> str:
        return self._backend.name

    def run_python(self, code: str, stdin: str = "", *, within: float = math.inf) -> Run:
        """Whatever the code does is a `Run`. A sandbox that does not work raises `EnvironmentFailed`.

        The program also times out after `within` seconds on the clock, however busy the machine is.
        """
        try:
            return _run(self._backend, replace(self.limits, within=within), code, stdin)
        except _FAILURES as error:
            raise EnvironmentFailed(f"the {self.backend} sandbox failed: {error}") from None


def _run(backend: Backend, limits: Limits, code: str, stdin: str) -> Run:
    """`guest.init` describes the request and the report."""
    program, data, most = code.encode(errors="replace"), stdin.encode(errors="replace"), limits.output_bytes
    caps = (limits.timeout, limits.wall_seconds, limits.memory_mb * MIB, limits.total_mb * MIB, limits.processes)
    header = " ".join(map(str, (*caps, most + 1, len(program), len(data))))
    report, complaint = backend.exchange(f"{header}\n".encode() + program + data, limits)
    if not (found := _REPORT.match(report)):
        raise BackendFailed(complaint.decode(errors="replace").strip().rpartition("\n")[2] or "it was killed")
    boundary = found.end() + int(found[3])
    out, err = report[found.end() : boundary], report[boundary:]
    return Run(
        out[:most].decode(errors="replace"),
        err[:most].decode(errors="replace"),
        int(found[2]),
        timed_out=found[1] == b"time",
        out_of_memory=found[1] == b"memory",
        truncated=max(len(out), len(err)) > most,
    )


def _docker() -> Backend:
    try:
        from envwire_adapters.sandbox.container import Docker
    except ImportError:
        raise BackendFailed("the docker package is not installed") from None
    return Docker()


_BACKENDS: dict[str, Callable[[], Backend]] = {"bubblewrap": Bubblewrap, "docker": _docker}


@functools.cache
def _first_working(names: tuple[str, ...]) -> Backend:
    reasons = []
    for name in names:
        try:
            backend = _BACKENDS[name]()
            trial = _run(backend, _TRIAL_LIMITS, _TRIAL, "")
            if trial.stdout != f"{_TRIAL_LIMITS.processes}\n":
                raise BackendFailed("it cannot cap processes here, for which a user other than root needs Linux 5.14")
            return backend
        except _FAILURES as error:
            reasons.append(f"{name}: {error}")
    raise InvalidRequest(
        "model-written code needs a sandbox, and none works here. Install bubblewrap (`apt install bubblewrap`), "
        f"or Docker and envwire[docker]. Tried {'; '.join(reasons)}"
    )


def _require_count(name: str, value: object, least: int) -> None:
    if type(value) is not int or not least <= value < 2**31:
        raise InvalidRequest(f"the sandbox's {name} must be a whole number from {least} to {2**31 - 1}")
