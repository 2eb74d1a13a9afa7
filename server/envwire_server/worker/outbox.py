"""A worker's replies on their way into the pipe."""

from __future__ import annotations

import os
import select
import time
from collections.abc import Callable
from typing import Any

import msgpack

_BULK_CALLS = 16
_HOLD_SECONDS = 0.001
_SLOW_SECONDS = 0.01
_QUICK_CALLS_TO_TRUST = 1000


class Outbox:
    """Replies are sealed and written in groups, which is a quarter faster, but only in bulk and after quick calls.

    Otherwise each is written at once, so that the next call cannot hold it back however long it takes.
    """

    def __init__(self, pipe: int, socket: int) -> None:
        self._pipe, self._socket = pipe, socket
        self._pack = msgpack.Packer().pack
        self._held: list[tuple[int, object]] = []
        self._held_since = 0.0
        self._quick_calls = 0
        self._has_news = self._is_in_bulk = False

    def seal_with(self, seal: Callable[[Any], bytes]) -> None:
        """`seal` is given each position that stands in a reply for its seal."""
        self._pack = msgpack.Packer(default=seal).pack

    def begin_batch(self, size: int) -> None:
        self._held_since, self._is_in_bulk = time.monotonic(), size >= _BULK_CALLS

    def add(self, ticket: int, payload: object, *, may_wait: bool = False) -> None:
        self._held.append((ticket, payload))
        self._quick_calls += 1
        waited = time.monotonic() - self._held_since
        if may_wait and self._is_in_bulk and waited < _HOLD_SECONDS and self._quick_calls > _QUICK_CALLS_TO_TRUST:
            return
        if may_wait and waited > _SLOW_SECONDS:
            self._quick_calls = 0
        self._write()

    def ring(self) -> None:
        """Have the gateway read all that was added."""
        if self._held:
            self._write()
        if self._has_news:
            self._has_news = False
            os.write(self._socket, b"\0")

    def _write(self) -> None:
        held, self._held = self._held, []
        unwritten = memoryview(self._pack(held))
        while unwritten:
            self._has_news = True
            try:
                unwritten = unwritten[os.write(self._pipe, unwritten) :]
            except BlockingIOError:
                self.ring()
                select.select([], [self._pipe], [])
        self._held_since = time.monotonic()
