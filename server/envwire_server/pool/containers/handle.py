"""A worker in a container, as the server sees it."""

from __future__ import annotations

import contextlib
import socket
import subprocess
from collections.abc import Sequence

import msgspec
import psutil

from envwire import InvalidRequest
from envwire_server.launching import python_command, worker_variables
from envwire_server.pool.containers import keeper
from envwire_server.pool.containers.settings import Container
from envwire_server.worker.cache import private_memory

_NEWS_BYTES = 65_536


class Contained(subprocess.Popen[bytes]):
    """Runs `module` in a container, on these descriptors. It ends once the container is gone, as the worker did."""

    def __init__(self, container: Container, module: str, descriptors: Sequence[int], output: int) -> None:
        self._keeper, theirs = socket.socketpair()
        self._worker: psutil.Process | None = None
        self._refusal: InvalidRequest | None = None
        with theirs:
            super().__init__(
                python_command(keeper.__name__),
                stdin=theirs.fileno(),
                stdout=output,
                stderr=output,
                pass_fds=descriptors,
                env=worker_variables(),
                start_new_session=True,  # It must outlive a server whose whole group is killed.
            )
        self._keeper.sendall(msgspec.json.encode([module, container, descriptors]) + b"\n")
        self._keeper.setblocking(False)

    def refusal(self) -> InvalidRequest | None:
        """Why no container could be started, if that is why it ended."""
        self._listen()
        return self._refusal

    def memory(self) -> int:
        self._listen()
        try:
            return private_memory(self._worker) if self._worker else 0
        except psutil.Error:
            return 0

    def kill(self) -> None:
        """The worker stops at once, and so starts no further call. The keeper sees to the rest."""
        self._listen()
        if self._worker:
            with contextlib.suppress(psutil.Error):
                self._worker.kill()
        with contextlib.suppress(OSError):
            self._keeper.shutdown(socket.SHUT_WR)

    def __del__(self) -> None:
        self._keeper.close()
        super().__del__()

    def _listen(self) -> None:
        if self._worker or self._refusal:
            return
        with contextlib.suppress(OSError, psutil.Error):
            if message := self._keeper.recv(_NEWS_BYTES):
                news = msgspec.json.decode(message)
                if isinstance(news, str):
                    self._refusal = InvalidRequest(news)
                else:
                    self._worker = psutil.Process(news)
