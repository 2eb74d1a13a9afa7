"""The checker's handle on the process."""

from __future__ import annotations

import contextlib
import subprocess
import time
from multiprocessing import Pipe
from typing import Any

from envwire import EnvironmentFailed, StepTimeout, values, wire
from envwire.v1 import envwire_pb2 as pb
from envwire_server.config import load_config
from envwire_server.pool.child import Child, spawn
from envwire_server.worker import failures

_MODULE = "envwire_server.probe.main"
_TICK_SECONDS = 0.05
_CLOSE_SECONDS = 2.0


class ProbeProcess:
    """After a hang or a crash, the next question starts another."""

    def __init__(self, id: str, options: dict[str, Any], timeout: float, pool_settings: dict[str, Any]) -> None:
        (pool,) = load_config([id], options=options, reveal=True, timeout=timeout, pool_settings=pool_settings).pools
        self._place = pool.place
        self._name, self._bounds, self._start_timeout = id, pool.assignment.bounds, pool.start_timeout
        self._assignment = values.pack(pool.assignment)
        self._process: Child | None = None
        self._is_loaded = False

    def launch(self) -> None:
        """Start it, unless it runs, without waiting."""
        if self._process is not None:
            return
        self._connection, theirs = Pipe()
        their_lifeline, self._lifeline = Pipe(duplex=False)
        with theirs, their_lifeline:
            descriptors = (theirs.fileno(), their_lifeline.fileno())
            self._process = spawn(self._place, _MODULE, descriptors, subprocess.DEVNULL)

    def ask(self, question: str, *arguments: Any, steps: int = 1) -> Any:
        """Call a method of `main.Probe`, which has the timeout once for each of `steps`."""
        if not self._is_loaded:
            self.launch()
            self._exchange(self._assignment, self._start_timeout, float("inf"))
            self._is_loaded, self._memory_limit = True, self._memory() + self._bounds.memory_bytes
        return self._exchange(values.pack([question, *arguments]), steps * self._bounds.timeout, self._memory_limit)

    def close(self) -> None:
        if self._is_loaded:
            with contextlib.suppress(EnvironmentFailed):
                self._exchange(values.pack(["close"]), _CLOSE_SECONDS, self._memory_limit)
        self._kill()

    def _exchange(self, request: bytes, seconds: float, memory_limit: float) -> Any:
        try:
            self._connection.send_bytes(request)
            self._wait(seconds, memory_limit)
            error, answer = values.unpack(self._connection.recv_bytes())
        except (EOFError, OSError):
            process, status = self._process, self._kill()
            if process and (refusal := process.refusal()):
                raise refusal from None
            crash = failures.crashed(self._name, failures.ending(status))
            raise (self._place.locate(crash) if request is self._assignment else crash) from None
        except BaseException:
            self._kill()
            raise
        if error:
            if not self._is_loaded:
                self._kill()
                raise self._place.locate(wire.read_error(pb.Error.FromString(error)))
            raise wire.read_error(pb.Error.FromString(error))
        return answer

    def _wait(self, seconds: float, memory_limit: float) -> None:
        assert self._process is not None
        deadline = time.monotonic() + seconds
        while not self._connection.poll(_TICK_SECONDS):
            if self._process.poll() is not None:  # A process that it forked may hold the connection open.
                raise EOFError
            if time.monotonic() > deadline:
                raise StepTimeout(f"{self._name!r} did not answer in {seconds:g} s")
            if self._memory() > memory_limit:
                raise failures.out_of_memory(self._name, self._bounds.memory_bytes)

    def _memory(self) -> int:
        return self._process.memory() if self._process else 0

    def _kill(self) -> int:
        """End it with its process group, and give its exit status."""
        process, self._process, self._is_loaded = self._process, None, False
        if process is None:
            return 0
        process.kill()
        self._connection.close()
        self._lifeline.close()
        return process.wait() or 0
