"""Decides which replica gets each call, what shares a frame, and what is tried again. It does no I/O."""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable, Iterable
from typing import Any

from envwire import frames, limits, wire
from envwire.errors import EnvwireError, HistoryNeeded, InvalidState, Unavailable
from envwire.transport import likeness
from envwire.transport.fleet import Fleet, backoff
from envwire.transport.lane import Lane
from envwire.transport.requests import Request, Waiter
from envwire.transport.settings import Settings
from envwire.v1 import envwire_pb2 as pb

_FRAMES_IN_FLIGHT = 4  # So that client, gateway and workers each have one to work on, and one waits.
_FEWEST_FRAME_CALLS, _MOST_FRAME_CALLS = 64, 256
_FRAME_BYTES = limits.MIB
_BUSY_CALLS, _ENOUGH_CALLS, _LINGER_SECONDS = 8, 32, 0.002
_IDLE_SECONDS, _CATCH_UP_SECONDS = 0.25, 0.05
_WINDOW_CALLS = 16_384  # Past the window, calls wait here unencoded: overload slows the caller down.
_WINDOW_BYTES = 32 * limits.MIB
_FIRST_CONTACT_SECONDS = 10.0  # An address that never answered is more likely wrong than restarting.
_FEWEST_TRIES = 3


class Dispatcher:
    """A driver opens a stream for each lane that it is given, reports what happens on it, and sends its frames.

    It also calls `tick` every `TICK_SECONDS`, and reports what the settings' names resolve to.
    """

    def __init__(
        self,
        settings: Settings,
        dial: Callable[[Lane], object],
        call_later: Callable[[float, Callable[[], None]], object],
    ) -> None:
        self.fleet = Fleet(settings, dial, self._place_stranded)
        self._retry_seconds, self._call_later = settings.retry_seconds, call_later
        self._stranded: list[Request] = []  # No lane can take them yet.
        self._resting: list[Request] = []  # A server said Unavailable.
        self._ids = itertools.count(1)
        self._ever_open = False
        self._last_failure: EnvwireError = Unavailable()
        frames.keep_freed_buffers()

    @property
    def has_callers(self) -> bool:
        queued = (request for lane in self.fleet.lanes for request in lane.queued)
        return any(request.waiter is not None for request in (*self._stranded, *self._resting, *queued))

    def submit(self, request: Request, waiter: Waiter) -> None:
        request.waiter = waiter
        self._place(request)

    def cancel(self, requests: Iterable[Request]) -> None:
        for request in requests:
            request.waiter = None
            for lane in self.fleet.lanes:
                if lane.sent.pop(request.id, None):
                    lane.sent_bytes -= request.size
                    lane.cancelled_ids.append(request.id)
                    lane.wake()

    def stop(self, error: EnvwireError) -> None:
        self.fleet.stop()
        for lane in self.fleet.lanes:
            self._stranded += lane.take_sent() + lane.take_queued()
        for request in self._stranded + self._resting:
            request.finish(_copy(error))
        self._stranded, self._resting = [], []

    def tick(self) -> None:
        self.fleet.tick()
        self._place_stranded()
        self._give_up_on_stranded()

    def resolved(self, name: str, addresses: list[str]) -> None:
        self.fleet.resolved(name, addresses)
        if not self.fleet.has_addresses:
            self._last_failure = Unavailable(f"{name} resolves to no address")

    def linger(self, lane: Lane) -> float:
        """Seconds to wait for more calls. A message costs as much as ten steps, so a busy lane sends few."""
        idle_seconds = time.monotonic() - lane.last_frame
        if idle_seconds > _IDLE_SECONDS and any(request.is_leased and not request.replica for request in lane.queued):
            # A caller that blocked its loop has news to read. Sent to a replica that has gone, a new lease is lost.
            return _CATCH_UP_SECONDS
        if len(lane.sent) < _BUSY_CALLS or not 0 < len(lane.queued) < min(len(lane.sent), _ENOUGH_CALLS):
            return 0.0
        return max(_LINGER_SECONDS - idle_seconds, 0.0)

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

    def received(self, lane: Lane, frame: bytes) -> None:
        lane.heard()
        replies = frames.read_replies(frame)
        if not replies:
            self._read_notice(lane, pb.StreamResponse.FromString(frame))
        for reply in replies:
            request = lane.sent.pop(reply[0], None)
            if request is None:
                continue
            lane.sent_bytes -= request.size
            outcome = read_outcome(request, reply, lane.home)
            if outcome is NEEDS_HISTORY:
                self._send_history(request, lane)
            elif type(outcome) is Unavailable:
                self._rest(request, outcome, lane)
            else:
                request.finish(outcome)
        if lane.queued:
            lane.wake()

    def closed(self, lane: Lane, error: EnvwireError) -> None:
        """The stream ended or did not open."""
        self.fleet.closed(lane)
        unanswered = lane.take_sent()
        for request in unanswered:
            if request.is_leased and not lane.is_dismissed:
                # Only this replica can know whether the call ran.
                request.resent, request.has_details, request.replica = True, True, lane.home
            if self._is_overdue(request):
                request.finish(_copy(error))
        self._place_again(unanswered + lane.take_queued())
        if not lane.home:
            self._scout_failed(lane, error)

    def _read_notice(self, lane: Lane, notice: pb.StreamResponse) -> None:
        lane.heard(notice.coming_bytes)
        if notice.replica.draining and not notice.replica.name:
            lane.is_dismissed = True
        elif notice.HasField("replica"):
            is_scout, lane.replica, self._ever_open = not lane.home, notice.replica, True
            if displaced := self.fleet.greeted(lane):
                self._place_again(displaced.take_queued())
            if is_scout and lane.replica.draining:
                self._scout_failed(lane, Unavailable(f"{lane.address} is shutting down"))

    def _scout_failed(self, lane: Lane, error: EnvwireError) -> None:
        self._last_failure = error
        is_final = self.fleet.failed(lane, error, has_callers=bool(self._stranded))
        if is_final or (self._stranded and time.monotonic() >= self._stranded[0].deadline):
            self._give_up_on_stranded(at_once=is_final)

    def _place(self, request: Request) -> None:
        fleet = self.fleet
        lane = fleet.homes.get(request.replica)
        if lane is None:
            suits_all = fleet.agreed.get(request.spec.name) == request.spec.fingerprint
            if request.is_leased or request.shunned or not suits_all or not fleet.ready:
                lane = self._choose_with_care(request)
                if lane is None:
                    return
            else:
                lane = fleet.ready[0] if len(fleet.ready) == 1 else self._less_loaded_of_next_two()
        lane.queued.append(request)
        if len(lane.queued) in (1, _ENOUGH_CALLS):
            lane.wake()

    def _less_loaded_of_next_two(self) -> Lane:
        ready = self.fleet.ready
        ready.rotate(-1)
        first, second = ready[0], ready[1]
        return first if first.load <= second.load else second

    def _choose_with_care(self, request: Request) -> Lane | None:
        """None where the request has to wait, or has failed."""
        fleet, has_lease = self.fleet, request.is_leased and request.replica
        if has_lease and request.replica in fleet.draining:
            return fleet.draining[request.replica]
        if not fleet.ready or (has_lease and fleet.search_for(request.replica)):
            request.deadline = request.deadline or time.monotonic() + self._patience
            self._stranded.append(request)
            fleet.try_again()
            return None
        fleet.ready.rotate(-1)
        able = (lane for lane in fleet.ready if not likeness.objection(lane.replica, request))
        if choice := list(itertools.islice(able, 2)):
            return min(choice, key=lambda lane: (lane.home == request.shunned, lane.load))
        request.finish(likeness.objection(fleet.ready[0].replica, request))
        return None

    def _place_again(self, requests: Iterable[Request]) -> None:
        for request in requests:
            if request.waiter is not None:
                self._place(request)

    def _place_stranded(self) -> None:
        stranded, self._stranded = self._stranded, []
        self._place_again(stranded)

    def _send_history(self, request: Request, lane: Lane) -> None:
        if lane.is_finished or lane.replica.draining:
            self._place(request)
        else:
            lane.queued.appendleft(request)

    def _give_up_on_stranded(self, at_once: bool = False) -> None:
        if self.fleet.is_out_of_reach:
            now = time.monotonic()
            for request in self._stranded:
                if at_once or now >= request.deadline:
                    request.finish(_copy(self._last_failure))
            self._stranded = [request for request in self._stranded if request.waiter is not None]

    def _rest(self, request: Request, error: Unavailable, lane: Lane) -> None:
        if self._is_overdue(request):
            request.finish(error)
            return
        if not self._resting:
            self._call_later(backoff(request.failures), self._retry_resting)
        request.shunned = lane.home  # It fails calls quickly, and so looks idle.
        if not request.is_leased:
            request.replica = ""
        self._resting.append(request)

    def _retry_resting(self) -> None:
        resting, self._resting = self._resting, []
        self._place_again(resting)

    def _is_overdue(self, request: Request) -> bool:
        """Count a failed try, and say whether it was the last."""
        request.failures += 1
        if request.failures == 1:
            request.deadline = time.monotonic() + self._retry_seconds
        return request.failures >= _FEWEST_TRIES and time.monotonic() >= request.deadline

    @property
    def _patience(self) -> float:
        return self._retry_seconds if self._ever_open else min(self._retry_seconds, _FIRST_CONTACT_SECONDS)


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
