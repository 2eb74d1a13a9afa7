"""Notices that a server has stopped. Started again, it would take an old session's cookie and play on from nothing."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Callable
from urllib.parse import urlsplit


class Lifeline:
    """A connection on which nothing is sent. Uvicorn keeps it until it stops, where a proxy or TLS would drop it."""

    def __init__(self, url: str, *, is_direct: bool) -> None:
        parts = urlsplit(url)
        self._address = (parts.hostname, parts.port or 80) if is_direct and parts.scheme == "http" else None
        self._connection: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None
        self._connecting = asyncio.Lock()

    async def watch(self) -> Callable[[], bool]:
        """Gives a function that says whether the server that runs now has stopped."""
        async with self._connecting:
            if self._address and (self._connection is None or _is_cut(*self._connection)):
                self.close()
                with contextlib.suppress(OSError):  # The request that follows reports an outage.
                    self._connection = await asyncio.open_connection(*self._address)
        connection = self._connection
        return lambda: connection is not None and _is_cut(*connection)

    def close(self) -> None:
        if self._connection is not None:
            self._connection[1].close()
            self._connection = None


def _is_cut(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> bool:
    return reader.at_eof() or writer.is_closing()
