"""A model SDK's clients, for any number of requests at once."""

from __future__ import annotations

import contextlib
import resource
from collections.abc import Callable, Iterator
from typing import Any

_SEATS = 32
_OTHER_FILES = 256


class SdkClients:
    """A client looks through all its connections twice in each request, and opens at most 1,000. So each gets a few."""

    def __init__(self, connect: Callable[[], Any]) -> None:
        self._connect = connect
        self._clients: list[Any] = []
        self._free_seats: list[Any] = []

    @contextlib.contextmanager
    def lend(self) -> Iterator[Any]:
        if not self._free_seats:
            self._clients.append(self._connect())
            self._free_seats += self._clients[-1:] * _SEATS
            _allow_open_files(len(self._clients) * _SEATS + _OTHER_FILES)
        client = self._free_seats.pop()
        try:
            yield client
        finally:
            self._free_seats.append(client)

    async def close(self) -> None:
        for client in self._clients:
            await client.close()


def _allow_open_files(count: int) -> None:
    """Many shells start with a limit of 256 or 1,024, which a process may raise."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < count:
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (count, hard))
