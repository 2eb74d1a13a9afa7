"""Streams by way of a fresh process, for forked ones: gRPC hangs or crashes in a child once its parent used it.

Each stream is a socket that carries MessagePack. One way go its address, frames, and None after the last; the other way
go frames, and then the status. Closing the socket cancels the stream.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import os
import queue
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import grpc
import msgpack

from envwire import limits
from envwire.errors import InvalidRequest
from envwire.transport.channels import Dialler
from envwire.transport.settings import Credentials

_READ_BYTES = 65_536


class Relay:
    """One process for all of a connection's streams, as starting one costs a hundred times as much as a stream."""

    def __init__(self, dialler: Dialler) -> None:
        self._credentials, self._lock = dialler.given, threading.RLock()  # A finalizer may close us while we hold it.
        self._process: subprocess.Popen[bytes] | None = None
        self._is_closed = False

    @contextlib.contextmanager
    def opener(self, address: str, authority: str) -> Iterator[Any]:
        """As `Dialler.opener`."""
        ours, theirs = socket.socketpair()
        with ours:
            with theirs, self._lock:
                if self._is_closed:
                    raise InvalidRequest("the client is closed")
                if self._process is None or self._process.poll() is not None:
                    self._launch()
                socket.send_fds(self._control, [b"+"], [theirs.fileno()])
            try:
                yield functools.partial(_RelayedStream, ours, [address, authority, self._credentials])
            finally:
                _hang_up(ours)

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            self._end_process()

    def _launch(self) -> None:
        self._end_process()
        self._control, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-c", f"from {__name__} import main; main()"],
                stdin=theirs.fileno(),
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
                start_new_session=True,
            )
        self._control.recv(1)  # Or a slow start would count against the first server's time to answer.

    def _end_process(self) -> None:
        if self._process is not None:
            self._control.close()
            self._process.kill()
            self._process.wait()


class _RelayedStream:
    """As much of a gRPC stream as `ThreadConnection` uses."""

    def __init__(self, link: socket.socket, opening: list[object], frames: Iterator[bytes]) -> None:
        self._link, self.cancel = link, functools.partial(_hang_up, link)
        self._status = grpc.StatusCode.UNAVAILABLE.name, "timed out, or the relay process ended", ()
        _in_background(_send, link, itertools.chain([opening], frames, [None]))

    def __iter__(self) -> Iterator[bytes]:
        for message in _received(self._link):
            if not isinstance(message, bytes):
                self._status = message
                return
            yield message

    def code(self) -> grpc.StatusCode:
        return grpc.StatusCode[self._status[0]]

    def details(self) -> str:
        return self._status[1]

    def initial_metadata(self) -> object:
        return self._status[2]


def main() -> None:
    """The fresh process. It is handed sockets on its standard input, and ends when that closes."""
    control = socket.socket(fileno=sys.stdin.fileno())
    with contextlib.suppress(OSError):
        control.sendall(b"+")
        while descriptors := socket.recv_fds(control, 1, 1)[1]:
            _in_background(_carry, socket.socket(fileno=descriptors[0]))
    os._exit(0)


def _carry(link: socket.socket) -> None:
    frames, messages = queue.SimpleQueue[bytes | None](), _received(link)
    with link, contextlib.suppress(StopIteration):
        address, authority, credentials = next(messages)
        with Dialler(Credentials(**credentials)).opener(address, authority) as open_stream:
            _in_background(_send, link, _replies_and_status(open_stream(iter(frames.get, None))))
            for frame in messages:
                frames.put(frame)
        frames.put(None)


def _replies_and_status(stream: Any) -> Iterator[object]:
    with contextlib.suppress(grpc.RpcError):
        yield from stream
    yield [stream.code().name, stream.details(), stream.initial_metadata()]


def _send(link: socket.socket, messages: Iterable[object]) -> None:
    with contextlib.suppress(OSError):
        for message in messages:
            link.sendall(msgpack.packb(message))


def _received(link: socket.socket) -> Iterator[Any]:
    unpacker = msgpack.Unpacker(max_buffer_size=2 * limits.MESSAGE_BYTES)
    with contextlib.suppress(OSError):
        while data := link.recv(_READ_BYTES):
            unpacker.feed(data)
            yield from unpacker


def _hang_up(link: socket.socket) -> None:
    """Unlike closing, this wakes the threads that use it, and holds though a forked process has a copy."""
    with contextlib.suppress(OSError):
        link.shutdown(socket.SHUT_RDWR)


def _in_background(work: Callable[..., None], *arguments: object) -> None:
    threading.Thread(target=work, args=arguments, name="envwire relay", daemon=True).start()
