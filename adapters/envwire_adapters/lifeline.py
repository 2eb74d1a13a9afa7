"""Notices that a server has stopped. Started again, it would take an old episode's id or cookie for another's."""

from __future__ import annotations

import asyncio
import socket
from collections.abc import Callable
from functools import partial
from urllib.parse import urlsplit

from envwire import InvalidRequest, Unavailable

_UVICORNS_COMPLAINT = b"Invalid HTTP request received."
_PATIENCE_SECONDS, _LONGEST_ANSWER = 20, 1024


class Lifeline:
    """A connection on which nothing is sent. Uvicorn keeps it until it stops. `way_out` ends a refusal's advice."""

    def __init__(self, url: str, way_out: str = "") -> None:
        self._url, self._way_out = urlsplit(url), way_out
        self._line: socket.socket | None = None
        self._connecting = asyncio.Lock()

    async def watch(self) -> Callable[[], bool]:
        """Gives a function that says whether the server that runs now has stopped. Refuses where it could not tell."""
        async with self._connecting:
            if self._line is None or _is_cut(self._line):
                self.close()
                try:
                    self._line = await asyncio.to_thread(self._open)
                except OSError as error:
                    raise Unavailable(f"cannot reach the server ({type(error).__name__}); check that it runs") from None
            return partial(_is_cut, self._line)

    def close(self) -> None:
        if self._line is not None:
            self._line.close()

    def _open(self) -> socket.socket:
        if self._url.scheme != "http" or _UVICORNS_COMPLAINT not in self._answer_to_nonsense():
            raise InvalidRequest(
                "that server is behind a proxy or TLS, where a restart would mix up its episodes unnoticed. "
                f"Give its own http:// address or a TCP tunnel's{self._way_out}"
            )
        line = self._connect()
        line.setblocking(False)
        # A machine that goes down says nothing, so it is asked each second.
        line.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for timer in {"TCP_KEEPIDLE", "TCP_KEEPALIVE", "TCP_KEEPINTVL"} & vars(socket).keys():
            line.setsockopt(socket.IPPROTO_TCP, getattr(socket, timer), 1)
        return line

    def _answer_to_nonsense(self) -> bytes:
        """A proxy outlives the server, and may pass its `Server` header on. But it answers this itself."""
        with self._connect() as probe, probe.makefile("rb") as answers:
            probe.sendall(b"?\r\n\r\n")
            if answer := answers.read(_LONGEST_ANSWER):
                return answer
        raise ConnectionAbortedError  # As by a tunnel whose far end is down.

    def _connect(self) -> socket.socket:
        return socket.create_connection((self._url.hostname, self._url.port or 80), _PATIENCE_SECONDS)


def _is_cut(line: socket.socket) -> bool:
    """The kernel is asked, as an event loop may not have heard yet."""
    try:
        line.recv(1, socket.MSG_PEEK)
    except OSError as error:
        return not isinstance(error, BlockingIOError)
    return True
