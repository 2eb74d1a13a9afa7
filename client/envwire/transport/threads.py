"""Drives the dispatcher from threads, for callers that block."""

from __future__ import annotations

import contextlib
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import grpc

from envwire.errors import EnvwireError, InvalidRequest, Unavailable
from envwire.transport import channels, forks
from envwire.transport.dispatcher import Dispatcher
from envwire.transport.fleet import TICK_SECONDS
from envwire.transport.lane import Lane
from envwire.transport.relay import Relay
from envwire.transport.requests import Countdown, Request
from envwire.transport.settings import Settings


class ThreadConnection:
    """`revive` is called before each attempt to open a stream: `make` restarts its server with it."""

    def __init__(self, settings: Settings, revive: Callable[[], None] = lambda: None) -> None:
        self._dialler, self._revive = channels.Dialler(settings.credentials), revive
        self._lock = threading.RLock()  # Guards the dispatcher. A finalizer may close us while we hold it.
        self._closed = threading.Event()
        self._dispatcher = Dispatcher(settings, lambda lane: self._start(self._run, lane), self._call_later)
        self._threads = weakref.WeakSet[threading.Thread]()
        self._relay = Relay(self._dialler) if forks.grpc_is_inherited else None
        with self._lock:
            self._dispatcher.fleet.start()
            self._start(self._tick)
        for name in settings.names:  # Not waited for at the end, as a look-up can hang.
            threading.Thread(target=self._resolve, args=(settings, name), name="envwire", daemon=True).start()

    def run(self, requests: Sequence[Request]) -> None:
        """Give each request its outcome."""
        answered = threading.Lock()
        answered.acquire()
        try:
            self.submit(requests, answered.release)
            answered.acquire()
        except BaseException:  # Ctrl-C.
            self.cancel(requests)
            raise

    def submit(self, requests: Sequence[Request], wake_caller: Callable[[], object]) -> None:
        with self._lock:
            if self._closed.is_set():
                raise InvalidRequest("the client is closed")
            waiter = Countdown(len(requests), wake_caller)
            for request in requests:
                self._dispatcher.submit(request, waiter)

    def cancel(self, requests: Sequence[Request]) -> None:
        with self._lock:
            self._dispatcher.cancel(requests)

    def close(self) -> None:
        with self._lock:
            self._closed.set()
            self._dispatcher.stop(InvalidRequest("the client was closed during the call"))
            lanes, threads = list(self._dispatcher.fleet.lanes), {*self._threads} - {threading.current_thread()}
        for lane in lanes:
            lane.hang_up()
        if self._relay:
            self._relay.close()
        deadline = time.monotonic() + 1
        for thread in threads:
            thread.join(deadline - time.monotonic())  # One that is inside gRPC when Python exits aborts the process.

    def _start(self, work: Callable[..., None], *arguments: object) -> None:
        thread = threading.Thread(target=work, args=arguments, name="envwire", daemon=True)
        thread.start()
        self._threads.add(thread)

    def _call_later(self, seconds: float, function: Callable[[], object]) -> None:
        def later() -> None:
            if not self._closed.wait(seconds):
                with self._lock:
                    function()

        self._start(later)

    def _tick(self) -> None:
        while not self._closed.wait(TICK_SECONDS):
            with self._lock:
                self._dispatcher.tick()

    def _resolve(self, settings: Settings, name: str) -> None:
        while not self._closed.is_set():
            addresses = settings.resolve(name)
            with self._lock:
                self._dispatcher.resolved(name, addresses)
            self._closed.wait(settings.resolve_seconds)

    def _run(self, lane: Lane) -> None:
        if self._closed.wait(lane.pause):
            return
        try:
            self._revive()
            with (self._relay or self._dialler).opener(lane.address, lane.authority) as open_stream:
                error = self._use(lane, open_stream)
        except EnvwireError as failure:
            error = failure
        except Exception as cause:  # Were the lane not closed, its callers would wait for ever.
            error = Unavailable(f"cannot reach {lane.address}: {cause!r}")
        with self._lock:
            self._dispatcher.closed(lane, error)

    def _use(self, lane: Lane, open_stream: Any) -> EnvwireError:
        work = threading.Condition(self._lock)
        with self._lock:
            if self._closed.is_set():
                return InvalidRequest("the client is closed")
            stream = open_stream(self._frames(lane, work))
            lane.attach(work.notify_all, stream.cancel)
        try:
            with contextlib.suppress(grpc.RpcError):
                for frame in stream:
                    with self._lock:
                        self._dispatcher.received(lane, frame)
        finally:
            with self._lock:
                lane.finish()
        return self._dialler.explain(lane.address, stream.code(), stream.details(), stream.initial_metadata())

    def _frames(self, lane: Lane, work: threading.Condition) -> Iterator[bytes]:
        while True:
            with self._lock:
                if seconds := self._dispatcher.linger(lane):
                    work.wait(seconds)
                if lane.is_finished:
                    return
                frame = self._dispatcher.next_frame(lane)
                if frame is None:
                    work.wait()
            if frame is not None:
                yield frame
