"""A stream by way of a fresh process, for forked ones: gRPC hangs or crashes in a child once its parent used it."""

from __future__ import annotations

import contextlib
import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from multiprocessing.connection import Connection, Pipe

import grpc
import msgpack

from envwire.transport.channels import Dialler
from envwire.transport.lane import Lane
from envwire.transport.settings import Credentials


class RelayedStream:
    """As much of a gRPC stream as `ThreadConnection` uses."""

    def __init__(self, dialler: Dialler, lane: Lane, frames: Iterator[bytes]) -> None:
        self._pipe, theirs = Pipe()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-c", f"from {__name__} import main; main()"],
                stdin=theirs.fileno(),
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
                start_new_session=True,
            )
        self._status = grpc.StatusCode.UNAVAILABLE.name, "the relay process ended", ()
        opening = msgpack.packb([lane.address, lane.authority, dialler.given])
        threading.Thread(target=self._send, args=(opening, frames), daemon=True).start()

    def __iter__(self) -> Iterator[bytes]:
        with contextlib.suppress(EOFError, OSError):
            while isinstance(message := msgpack.unpackb(self._pipe.recv_bytes()), bytes):
                yield message
            self._status = message
        self.cancel()
        self._process.wait()

    def cancel(self) -> None:
        self._process.kill()

    def code(self) -> grpc.StatusCode:
        return grpc.StatusCode[self._status[0]]

    def details(self) -> str:
        return self._status[1]

    def initial_metadata(self) -> object:
        return self._status[2]

    def _send(self, opening: bytes, frames: Iterator[bytes]) -> None:
        with contextlib.suppress(OSError):
            self._pipe.send_bytes(opening)
            for frame in frames:
                self._pipe.send_bytes(frame)
            self._pipe.send_bytes(b"")


def main() -> None:
    """The fresh process. It ends with its stream, or when the other end of its standard input closes."""
    pipe = Connection(sys.stdin.fileno())

    def frames() -> Iterator[bytes]:
        with contextlib.suppress(EOFError, OSError):
            yield from iter(pipe.recv_bytes, b"")
            return
        os._exit(0)

    with contextlib.suppress(EOFError, OSError):
        address, authority, credentials = msgpack.unpackb(pipe.recv_bytes())
        dialler = Dialler(Credentials(**credentials))
        channel = dialler.channel(grpc, address, authority)
        stream = dialler.stream(channel, frames())
        with contextlib.suppress(grpc.RpcError):
            for frame in stream:
                pipe.send_bytes(msgpack.packb(frame))
        pipe.send_bytes(msgpack.packb([stream.code().name, stream.details(), stream.initial_metadata()]))
    os._exit(0)
