"""A second interpreter with the workers' hash seed, for the inline runtime, whose own seed is random."""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Callable
from multiprocessing.connection import Connection, Pipe
from typing import Any

from envwire.errors import EnvironmentFailed, EnvwireError


class FixedHashProcess:
    """Calls what `build(*args)` gives, in a process that starts on first use. For one thread at a time."""

    def __init__(self, build: Callable[..., Callable[[Any], Any]], *args: Any) -> None:
        self._recipe = build, args
        self._owner: int | None = None  # A forked caller must not talk to its parent's process.

    def call(self, argument: Any) -> Any:
        try:
            if self._owner != os.getpid():
                self._start()
            self._connection.send(argument)
            result, failure = self._connection.recv()
        except BaseException as error:
            self.stop()
            if isinstance(error, (EOFError, OSError)):
                raise EnvironmentFailed("the process that generates tasks died; try again") from error
            raise
        if failure:
            raise EnvironmentFailed(failure)
        return result

    def stop(self) -> None:
        if self._owner == os.getpid():
            self._owner = None
            self._process.kill()
            self._process.wait()
            self._connection.close()

    def _start(self) -> None:
        self._connection, far_end = Pipe()
        with far_end:
            self._process = subprocess.Popen(
                [sys.executable, "-c", f"from {__name__} import serve; serve({far_end.fileno()})"],
                env=os.environ | {"PYTHONHASHSEED": "0", "PYTHONPATH": os.pathsep.join(sys.path)},
                pass_fds=[far_end.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )
        self._owner = os.getpid()
        self._connection.send(self._recipe)


def serve(descriptor: int) -> None:
    """The other process. It ends when the caller's end of the connection closes."""
    connection: Connection = Connection(descriptor)
    build, args = connection.recv()
    function = build(*args)
    while True:
        argument = connection.recv()
        try:
            connection.send((function(argument), None))
        except EnvwireError as error:
            connection.send((None, str(error)))
        except Exception as error:
            connection.send((None, f"generating the task raised {type(error).__name__}"))
