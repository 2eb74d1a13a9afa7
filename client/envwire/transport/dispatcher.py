"""Decides which replica gets each call, what shares a frame, and what is tried again. It does no I/O."""

from __future__ import annotations

import itertools
import random
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from envwire import frames, limits, wire
from envwire.errors import EnvwireError, HistoryNeeded, InvalidState, Unavailable
from envwire.transport.requests import Request, Waiter

_FRAMES_IN_FLIGHT = 4  # So that client, gateway and workers each have one to work on, and one waits.
_FEWEST_FRAME_CALLS, _MOST_FRAME_CALLS = 64, 256
_FRAME_BYTES = limits.MIB
_BUSY_CALLS, _ENOUGH_CALLS, _LINGER_SECONDS = 8, 32, 0.002
_WINDOW_CALLS = 16_384  # Past the window, calls wait here unencoded: overload slows the caller down.
_WINDOW_BYTES = 32 * limits.MIB
_FIRST_CONTACT_SECONDS = 10.0  # An address that never answered is more likely wrong than restarting.
_FEWEST_TRIES = 3
_LEASE_RECONNECTS = 8  # A few seconds, before other replicas are left to say that the episode is lost.


class Lane:
    """The calls for one replica, which share one stream."""

    def __init__(self, address: str) -> None:
        self.address = address
        self.queued: deque[Request] = deque()
        self.sent: dict[int, Request] = {}
        self.sent_bytes = 0
        self.cancelled_ids: list[int] = []
        self.last_frame = 0.0
        self.is_open = False
        self.failures = 0  # Attempts to open the stream that failed in a row.

    @property
    def load(self) -> int:
        return len(self.queued) + len(self.sent)


class Dispatcher:
    """A driver opens a stream for each lane, reports what happens on it, and sends what `next_frame` gives.

    `wake(lane)` tells it that there may be a frame, and `call_later(seconds, function)` is its timer.
    """

    def __init__(
        self,
        addresses: Sequence[str],
        retry_seconds: float,
        wake: Callable[[Lane], object],
        call_later: Callable[[float, Callable[[], None]], object],
    ) -> None:
        self.lanes = {address: Lane(address) for address in addresses}
        self._retry_seconds = retry_seconds
        self._wake, self._call_later = wake, call_later
        self._open: deque[Lane] = deque()
        self._stranded: list[Request] = []  # No lane is open.
        self._resting: list[Request] = []  # A server said Unavailable.
        self._ids = itertools.count(1)
        self._jitter = random.Random()  # Not the global one, which the caller may have seeded.
        self._ever_open = False

    @property
    def has_callers(self) -> bool:
        queued = (request for lane in self.lanes.values() for request in lane.queued)
        return any(request.waiter is not None for request in (*self._stranded, *self._resting, *queued))

    def submit(self, request: Request, waiter: Waiter) -> None:
        request.waiter = waiter
        self._place(request)

    def cancel(self, requests: Iterable[Request]) -> None:
        for request in requests:
            request.waiter = None
            for lane in self._open:
                if lane.sent.pop(request.id, None):
                    lane.sent_bytes -= request.size
                    lane.cancelled_ids.append(request.id)
                    self._wake(lane)

    def fail_all(self, error: EnvwireError) -> None:
        for lane in self.lanes.values():
            self._stranded += self._empty(lane)
        for request in self._stranded + self._resting:
            request.finish(_copy(error))
        self._stranded, self._resting = [], []

    def linger(self, lane: Lane) -> float:
        """Seconds to wait for more calls. A message costs as much as ten steps, so a busy lane sends few."""
        if len(lane.sent) < _BUSY_CALLS or not 0 < len(lane.queued) < min(len(lane.sent), _ENOUGH_CALLS):
            return 0.0
        return max(lane.last_frame + _LINGER_SECONDS - time.monotonic(), 0.0)

    def next_frame(self, lane: Lane) -> bytes | None:
        if not lane.queued and not lane.cancelled_ids:
            return None
        lane.last_frame = time.monotonic()
        queued, size = lane.queued, 0
        requests: list[Request] = []
        frame_calls = min(max(-(-lane.load // _FRAMES_IN_FLIGHT), _FEWEST_FRAME_CALLS), _MOST_FRAME_CALLS)
        most_calls = min(frame_calls, _WINDOW_CALLS - len(lane.sent))
        most_bytes = min(_FRAME_BYTES, _WINDOW_BYTES - lane.sent_bytes)
        while queued and len(requests) < most_calls and size < most_bytes:
            request = queued.popleft()
            if request.waiter is not None:
                request.id = next(self._ids)
                requests.append(request)
                size += request.size
        try:
            frame = frames.write_calls([request.write() for request in requests], lane.cancelled_ids)
        except Exception:
            queued.extendleft(filter(_can_be_written, reversed(requests)))
            return self.next_frame(lane)
        lane.cancelled_ids = []
        lane.sent.update({request.id: request for request in requests})
        lane.sent_bytes += size
        return frame or None

    def opened(self, lane: Lane) -> None:
        lane.is_open, lane.failures, self._ever_open = True, 0, True
        self._open.append(lane)
        stranded, self._stranded = self._stranded, []
        for request in stranded:
            self._place(request)

    def received(self, lane: Lane, frame: bytes) -> None:
        for reply in frames.read_replies(frame):
            request = lane.sent.pop(reply[0], None)
            if request is None:
                continue
            lane.sent_bytes -= request.size
            outcome = read_outcome(request, reply, lane.address)
            if outcome is NEEDS_HISTORY:
                lane.queued.appendleft(request)
            elif type(outcome) is Unavailable:
                self._rest(request, outcome)
            else:
                request.finish(outcome)
        if lane.queued:
            self._wake(lane)

    def closed(self, lane: Lane, error: EnvwireError) -> float:
        """The stream ended or did not open. Returns how many seconds to wait before the next attempt."""
        was_open, lane.is_open = lane.is_open, False
        if was_open:
            self._open.remove(lane)
            for request in lane.sent.values():
                # Only this replica can know whether the call ran, so it gets one chance to come back.
                request.resent, request.has_details, request.replica = True, True, lane.address
                if self._is_overdue(request):
                    request.finish(_copy(error))
        else:
            lane.failures += 1
        for request in self._empty(lane):
            self._place(request)
        if not was_open:
            self._give_up_on_stranded(error)
        return self._backoff(lane.failures)

    def _place(self, request: Request) -> None:
        lane = self.lanes.get(request.replica)
        if lane is None or lane.failures > (_LEASE_RECONNECTS if request.is_leased else 0):
            if not self._open:
                request.deadline = request.deadline or time.monotonic() + self._patience
                self._stranded.append(request)
                return
            lane = self._open[0] if len(self._open) == 1 else self._less_loaded_of_next_two()
        lane.queued.append(request)
        if len(lane.queued) in (1, _ENOUGH_CALLS):
            self._wake(lane)

    def _less_loaded_of_next_two(self) -> Lane:
        self._open.rotate(-1)
        first, second = self._open[0], self._open[1]
        return first if first.load <= second.load else second

    def _empty(self, lane: Lane) -> list[Request]:
        requests = [*lane.sent.values(), *lane.queued]
        lane.sent.clear()
        lane.queued.clear()
        lane.cancelled_ids.clear()
        lane.sent_bytes = 0
        return [request for request in requests if request.waiter is not None]

    def _give_up_on_stranded(self, error: EnvwireError) -> None:
        hopeless = not isinstance(error, Unavailable) and all(lane.failures for lane in self.lanes.values())
        now = time.monotonic()
        for request in self._stranded:
            if hopeless or now >= request.deadline:
                request.finish(_copy(error))
        self._stranded = [request for request in self._stranded if request.waiter is not None]

    def _rest(self, request: Request, error: Unavailable) -> None:
        if self._is_overdue(request):
            request.finish(error)
            return
        if not self._resting:
            self._call_later(self._backoff(request.failures), self._retry_resting)
        if not request.is_leased:
            request.replica = ""
        self._resting.append(request)

    def _retry_resting(self) -> None:
        resting, self._resting = self._resting, []
        for request in resting:
            self._place(request)

    def _is_overdue(self, request: Request) -> bool:
        """Count a failed try, and say whether it was the last."""
        request.failures += 1
        if request.failures == 1:
            request.deadline = time.monotonic() + self._retry_seconds
        return request.failures >= _FEWEST_TRIES and time.monotonic() >= request.deadline

    @property
    def _patience(self) -> float:
        return self._retry_seconds if self._ever_open else min(self._retry_seconds, _FIRST_CONTACT_SECONDS)

    def _backoff(self, failures: int) -> float:
        return min(0.02 * 2.0 ** min(failures, 10), 1.0) * self._jitter.uniform(0.5, 1.0)


NEEDS_HISTORY = object()


def read_outcome(request: Request, reply: frames.Reply, replica: str) -> Any:
    """The reply's result or error, or NEEDS_HISTORY where the request is now ready to be sent again."""
    if not frames.is_error(reply):
        try:
            return request.read(reply, replica)
        except Exception as cause:  # Or one odd reply would end the reader, and hang every caller.
            return EnvwireError(f"the server's reply cannot be read: {cause!r}")
    error = wire.read_error(frames.details_of(reply).error)
    if isinstance(error, HistoryNeeded) and not request.with_history:
        request.add_history()
        return NEEDS_HISTORY
    return error


def _can_be_written(request: Request) -> bool:
    try:
        return bool(frames.write_calls([request.write()]))
    except Exception as cause:
        request.finish(InvalidState(f"the state was changed and cannot be sent ({cause}); pass it back as you got it"))
        return False


def _copy(error: EnvwireError) -> EnvwireError:
    """Each caller raises an error of its own, or their tracebacks would pile up on one."""
    return type(error)(*error.args)
