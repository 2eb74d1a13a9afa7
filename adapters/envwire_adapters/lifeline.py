"""Notices that a server has stopped. Started again, it would take an old episode's id or cookie for another's."""

from __future__ import annotations

import asyncio
import contextlib
import socket
from collections.abc import Callable
from urllib.parse import urlsplit

from envwire import Unavailable

_UVICORNS_COMPLAINT = b"Invalid HTTP request received."
_PATIENCE_SECONDS = 20


class Lifeline:
    """A connection on which nothing is sent. Uvicorn keeps it until it stops."""

    def __init__(self, url: str) -> None:
        self._url = urlsplit(url)
        self._connection: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None
        self._connecting = asyncio.Lock()

    async def reaches_the_server(self) -> bool:
        """A proxy outlives the server, and may pass its `Server` header on. But it answers nonsense itself."""
        if self._url.scheme != "http":
            return False
        try:
            reader, writer = await self._connect()
            with contextlib.closing(writer):
                writer.write(b"?\r\n\r\n")
                await asyncio.wait_for(reader.readuntil(_UVICORNS_COMPLAINT), _PATIENCE_SECONDS)
        except (Unavailable, OSError, EOFError, asyncio.LimitOverrunError, asyncio.TimeoutError):
            return False
        return True

    async def watch(self) -> Callable[[], bool]:
        """Gives a function that says whether the server that runs now has stopped."""
        async with self._connecting:
            if self._connection is None or _is_cut(*self._connection):
                self.close()
                self._connection = await self._connect()
            connection = self._connection
        return lambda: _is_cut(*connection)

    def close(self) -> None:
        if self._connection is not None:
            self._connection[1].close()
            self._connection = None

    async def _connect(self) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        try:
            reader, writer = await asyncio.open_connection(self._url.hostname, self._url.port or 80)
        except OSError as error:
            raise Unavailable(f"cannot reach the server ({type(error).__name__}); check that it runs") from None
        # A machine that goes down says nothing, so it is asked each second.
        ours = writer.get_extra_info("socket")
        ours.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for timer in {"TCP_KEEPIDLE", "TCP_KEEPALIVE", "TCP_KEEPINTVL"} & vars(socket).keys():
            ours.setsockopt(socket.IPPROTO_TCP, getattr(socket, timer), 1)
        return reader, writer


def _is_cut(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> bool:
    return reader.at_eof() or writer.is_closing()
