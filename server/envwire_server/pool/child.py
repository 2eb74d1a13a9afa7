"""A process that runs environments, wherever its pool has them run."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
from collections.abc import Sequence

import psutil

from envwire import InvalidRequest
from envwire_server.launching import python_command, worker_variables
from envwire_server.pool.containers.handle import Contained
from envwire_server.pool.containers.settings import Container
from envwire_server.pool.interpreters import Interpreter
from envwire_server.worker.cache import private_memory

Place = Interpreter | Container


class Local(subprocess.Popen[bytes]):
    """Runs `module` in a process group of its own, on these descriptors."""

    def __init__(self, interpreter: Interpreter, module: str, descriptors: Sequence[int], output: int) -> None:
        super().__init__(
            python_command(module, *map(str, descriptors), python=interpreter.executable),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            pass_fds=descriptors,
            env=worker_variables() | interpreter.variables,
            start_new_session=True,
        )
        self._inspector = psutil.Process(self.pid)

    def refusal(self) -> InvalidRequest | None:
        return None

    def memory(self) -> int:
        try:
            return private_memory(self._inspector)
        except psutil.Error:
            return 0

    def kill(self) -> None:
        with contextlib.suppress(psutil.Error):
            for descendant in self._inspector.children(recursive=True):  # Some may have left the group.
                with contextlib.suppress(psutil.Error):
                    descendant.kill()
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, signal.SIGKILL)


Child = Local | Contained


def spawn(place: Place, module: str, descriptors: Sequence[int], output: int) -> Child:
    if isinstance(place, Container):
        return Contained(place, module, descriptors, output)
    return Local(place, module, descriptors, output)
