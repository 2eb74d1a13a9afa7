"""The server and client processes that the harness starts, weighs and ends."""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import secrets
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import psutil

ROOT = Path(__file__).parent.parent
_PATIENCE_SECONDS = 120
_KEY = secrets.token_hex(32)  # Replicas share it.
_NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "FASTMCP_CHECK_FOR_UPDATES": "off",
    "GRADIO_ANALYTICS_ENABLED": "False",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_OFFLINE": "1",
    "OTEL_SDK_DISABLED": "true",
}


class Failed(Exception):
    """A process did not start, died, hung or raised."""


class Program:
    """`python -m ...` and its descendants."""

    def __init__(self, python: Path, arguments: Sequence[str], pass_fds: Sequence[int] = ()) -> None:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (closed with the process)
        self.process = psutil.Popen(
            [str(python), "-m", *arguments],
            cwd=ROOT,
            env=_environment(),
            stdin=subprocess.DEVNULL,
            stdout=self._log,
            stderr=self._log,
            pass_fds=pass_fds,
        )

    def close(self) -> None:
        family = family_of(self.process)
        with contextlib.suppress(psutil.NoSuchProcess, psutil.TimeoutExpired):
            self.process.terminate()
            self.process.wait(2)
        for process in family:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        self.process.wait()
        self._log.close()

    def failure(self, what: str) -> Failed:
        return Failed(f"{what}\n{self.output()[-2000:]}".strip())

    def output(self) -> str:
        log = self._log.fileno()  # Read without seeking, as the process writes at the same offset.
        return os.pread(log, os.fstat(log).st_size, 0).decode(errors="replace")


class Server(Program):
    def __init__(self, python: Path, arguments: Sequence[str]) -> None:
        with socket.create_server(("127.0.0.1", 0)) as free:
            self._endpoint = free.getsockname()
        self.address = "{}:{}".format(*self._endpoint)
        super().__init__(python, [*arguments, "--listen", self.address])

    def wait_until_ready(self, announcement: str) -> None:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while self.process.poll() is None and time.monotonic() < deadline:
            with socket.socket() as probe:
                if announcement in self.output() and probe.connect_ex(self._endpoint) == 0:
                    return
            time.sleep(0.02)
        raise self.failure("the server did not start")


class Client(Program):
    """The harness's end of `benchmarks.client`."""

    def __init__(self, python: Path) -> None:
        self._link, theirs = multiprocessing.Pipe()
        with theirs:
            super().__init__(python, ["benchmarks.client", str(theirs.fileno())], [theirs.fileno()])

    def send(self, message: object) -> None:
        with contextlib.suppress(ConnectionError):  # `receive` reports it.
            self._link.send(message)

    def receive(self, expected_seconds: float = 0) -> Any:
        if not self._link.poll(expected_seconds + _PATIENCE_SECONDS):
            raise self.failure("the client hangs")
        try:
            message = self._link.recv()
        except (EOFError, ConnectionError):
            raise self.failure("the client died") from None
        if isinstance(message, Exception):
            raise self.failure(str(message))
        return message

    def close(self) -> None:
        super().close()
        self._link.close()


def family_of(process: psutil.Process) -> list[psutil.Process]:
    with contextlib.suppress(psutil.NoSuchProcess):
        return [process, *process.children(recursive=True)]
    return []


def total(processes: Sequence[psutil.Process], weigh: Callable[[psutil.Process], float]) -> float:
    """The sum over those that are still there."""
    weight = 0.0
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            weight += weigh(process)
    return weight


def _environment() -> dict[str, str]:
    # A proxy would stand between client and server, and without bytecode every start would compile.
    unwanted = ("_PROXY", "PYTHONDONTWRITEBYTECODE", "ENVWIRE_TOKEN")
    inherited = {name: value for name, value in os.environ.items() if not name.upper().endswith(unwanted)}
    return inherited | _NO_TELEMETRY | {"ENVWIRE_KEY": _KEY}
