"""The process that stands in for a container's worker on the host.

Its standard input is a socket to the server. That brings the order, and is closed to end the container.
It takes one message back: the worker's process id, or why there is no worker.
"""

from __future__ import annotations

import contextlib
import os
import resource
import select
import signal
import socket
import struct
import sys
import tempfile
from collections.abc import Callable
from typing import NoReturn

import msgspec

from envwire import InvalidRequest, hints
from envwire_server.launching import python_command, worker_variables
from envwire_server.pool.containers import entry
from envwire_server.pool.containers.settings import Container

_POLL_SECONDS = 0.5
_LAST_WORDS_SECONDS = 5.0
_CREDENTIALS = struct.Struct("3i")


class _Dismissed(Exception):
    """The server hung up, or is gone."""


def main() -> None:
    server = socket.socket(fileno=0)
    module, container, descriptors = msgspec.json.decode(
        server.makefile("rb").readline(), type=tuple[str, Container, list[int]]
    )
    try:
        status = _keep(server, module, container, descriptors)
    except InvalidRequest as error:
        _tell(server, str(error))
        status = 1
    except (_Dismissed, ConnectionError):
        status = -signal.SIGKILL
    _end_with(status)


def _keep(server: socket.socket, module: str, container: Container, descriptors: list[int]) -> int:
    """Returns the worker's exit status, once its container is gone."""
    try:
        from envwire_server.pool.containers import engine
    except ImportError as error:
        raise hints.install("docker", error) from None
    unfit = InvalidRequest(
        f"the image {container.image!r} needs a `python3` of 3.10 or later with envwire[server]; {engine.HOW_TO_BUILD}"
    )
    with contextlib.ExitStack() as afterwards:
        with tempfile.TemporaryDirectory(prefix="envwire-") as folder, socket.socket(socket.AF_UNIX) as listener:
            listener.bind(path := f"{folder}/socket")
            listener.listen()
            has_ended = afterwards.enter_context(engine.run(container, path))
            init = _accept(listener, server, has_ended)
            worker = init and _accept(listener, server, has_ended)
        if not init or not worker or worker.recv(len(entry.LACKS_ENVWIRE)) != entry.READY:
            raise unfit
        pid, _, _ = _CREDENTIALS.unpack(worker.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size))
        _tell(server, pid)
        _hand_over(worker, module, container, descriptors)
        select.select([server, init], [], [])
        return _exit_status(init)


def _accept(listener: socket.socket, server: socket.socket, has_ended: Callable[[], bool]) -> socket.socket | None:
    while not (ready := select.select([listener, server], [], [], _POLL_SECONDS)[0]):
        if has_ended():
            return None
    if server in ready:
        raise _Dismissed
    return listener.accept()[0]


def _hand_over(worker: socket.socket, module: str, container: Container, descriptors: list[int]) -> None:
    variables = worker_variables({name: os.environ[name] for name in container.variables})
    with worker:
        socket.send_fds(worker, [b"."], [sys.stdout.fileno(), *descriptors])
        worker.sendall(msgspec.json.encode([python_command(module)[1:], variables, container.python_path]))
    for descriptor in descriptors:  # Or the server would not see the worker's end.
        os.close(descriptor)


def _exit_status(init: socket.socket) -> int:
    """Have the worker killed, unless it has ended. A container that was killed whole, or paused, reports nothing."""
    init.shutdown(socket.SHUT_WR)
    init.settimeout(_LAST_WORDS_SECONDS)
    try:
        return int(init.recv(16))
    except (OSError, ValueError):
        return -signal.SIGKILL


def _tell(server: socket.socket, news: int | str) -> None:
    with contextlib.suppress(ConnectionError):
        server.sendall(msgspec.json.encode(news))


def _end_with(status: int) -> NoReturn:
    if status < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        signal.raise_signal(-status)
    os._exit(status)
