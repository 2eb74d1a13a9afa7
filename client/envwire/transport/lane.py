"""One stream, from the attempt to open it to its end, and the calls that share it."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable

from envwire.transport.requests import Request
from envwire.v1 import envwire_pb2 as pb

# Counted in ticks, of a second each. A client that is busy or suspended does not tick, and so blames no server.
_OPEN_TICKS, _SILENT_TICKS, _IDLE_TICKS = 6, 10, 20
_SLOWEST_BYTES_A_TICK = 100_000
_NO_CALL = 0


class Lane:
    def __init__(self, address: str, authority: str, pause: float) -> None:
        self.address, self.authority, self.pause = address, authority, pause
        """The driver waits for `pause` seconds and dials `address`, which the name `authority` stands for."""
        self.wake: Callable[[], object] = lambda: None
        self.hang_up: Callable[[], object] = lambda: None
        self.replica = pb.Replica()
        self.home = ""
        """The replica's name, once it has greeted."""
        self.is_finished = False
        """There is nothing more to send. The server ends the stream when it has answered the rest."""
        self.is_dismissed = False
        """The server has said farewell, so the calls that it left unanswered never ran."""
        self.queued: deque[Request] = deque()
        self.sent: dict[int, Request] = {}
        self.sent_bytes = 0
        self.cancelled_ids: list[int] = []
        self.last_frame = 0.0
        self.age = 0
        self._patience = math.inf

    @property
    def load(self) -> int:
        return len(self.queued) + len(self.sent)

    @property
    def is_local(self) -> bool:
        """With no network or proxy in between."""
        return self.address.startswith("unix:")

    def attach(self, wake: Callable[[], object], hang_up: Callable[[], object]) -> None:
        """The driver has begun to dial. `wake` tells it that there may be a frame, and `hang_up` ends the stream."""
        self.wake, self.hang_up, self._patience = wake, hang_up, _OPEN_TICKS

    def heard(self, coming_bytes: int = 0) -> None:
        self._patience = _SILENT_TICKS + coming_bytes // _SLOWEST_BYTES_A_TICK

    def tick(self) -> None:
        """Pings end at the first proxy, so the stream itself carries signs of life, both ways."""
        self.age += 1
        self._patience -= 1
        if self._patience < 0 and not (self.home and self.is_local):
            self.hang_up()
        elif self.age % _IDLE_TICKS == 0:
            self.cancelled_ids.append(_NO_CALL)
            self.wake()

    def finish(self) -> None:
        self.is_finished = True
        self.wake()

    def take_queued(self) -> list[Request]:
        requests = [request for request in self.queued if request.waiter is not None]
        self.queued.clear()
        return requests

    def take_sent(self) -> list[Request]:
        requests, self.sent, self.sent_bytes = list(self.sent.values()), {}, 0
        return requests
