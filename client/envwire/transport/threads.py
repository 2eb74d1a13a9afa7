"""Drives the dispatcher from threads, for callers that block."""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import grpc

from envwire.errors import EnvwireError, InvalidRequest, Unavailable
from envwire.transport import channels, forks
from envwire.transport.dispatcher import Dispatcher, Lane
from envwire.transport.relay import RelayedStream
from envwire.transport.requests import Countdown, Request
from envwire.transport.settings import Settings


class ThreadConnection:
    """`revive` is called before each attempt to open a stream: `make` restarts its server with it."""

    def __init__(self, settings: Settings, revive: Callable[[], None] = lambda: None) -> None:
        self._dialler, self._revive = channels.Dialler(settings.credentials), revive
        self._lock = threading.RLock()  # Guards the dispatcher. A finalizer may close us while we hold it.
        self._closed = threading.Event()
        self._streams: dict[str, Any] = {}
        self._work = {address: threading.Condition(self._lock) for address in settings.addresses}
        self._dispatcher = Dispatcher(
            settings.addresses,
            settings.retry_seconds,
            wake=lambda lane: self._work[lane.address].notify_all(),
            call_later=self._call_later,
        )
        self._threads = [
            threading.Thread(target=self._keep_open, args=(lane,), name=f"envwire {address}", daemon=True)
            for address, lane in self._dispatcher.lanes.items()
        ]
        for thread in self._threads:
            thread.start()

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
            self._dispatcher.fail_all(InvalidRequest("the client was closed during the call"))
            streams = list(self._streams.values())
        for stream in streams:
            stream.cancel()
        for thread in self._threads:
            if thread is not threading.current_thread():
                thread.join(1)  # A thread that is inside gRPC when Python exits aborts the process.

    def _call_later(self, seconds: float, function: Callable[[], object]) -> threading.Timer:
        def locked() -> None:
            with self._lock:
                function()

        timer = threading.Timer(seconds, locked)
        timer.daemon = True
        timer.start()
        return timer

    def _keep_open(self, lane: Lane) -> None:
        with _opener(self._dialler, lane.address) as open_stream:
            pause = 0.0
            while not self._closed.wait(pause):
                try:
                    self._revive()
                    error = self._use(lane, open_stream)
                except EnvwireError as failure:
                    error = failure
                except Exception as cause:  # Were this thread to end, its callers would wait for ever.
                    error = Unavailable(f"cannot reach {lane.address}: {cause!r}")
                with self._lock:
                    pause = self._dispatcher.closed(lane, error)

    def _use(self, lane: Lane, open_stream: Any) -> EnvwireError:
        ended = threading.Event()
        with self._lock:
            if self._closed.is_set():
                return InvalidRequest("the client is closed")
            stream = open_stream(self._frames(lane, ended))
            self._streams[lane.address] = stream
        opening = self._call_later(channels.OPEN_SECONDS, lambda: lane.is_open or stream.cancel())
        with contextlib.suppress(grpc.RpcError):
            for frame in stream:
                with self._lock:
                    if not lane.is_open:
                        opening.cancel()
                        self._dispatcher.opened(lane)
                        self._work[lane.address].notify_all()
                    self._dispatcher.received(lane, frame)
        opening.cancel()
        with self._lock:
            ended.set()
            self._work[lane.address].notify_all()
        return self._dialler.explain(lane.address, stream.code(), stream.details())

    def _frames(self, lane: Lane, ended: threading.Event) -> Iterator[bytes]:
        work = self._work[lane.address]
        while True:
            with self._lock:
                if seconds := self._dispatcher.linger(lane):
                    work.wait(seconds)
                if ended.is_set():
                    return
                frame = self._dispatcher.next_frame(lane) if lane.is_open else None
                if frame is None:
                    work.wait()
            if frame is not None:
                yield frame


@contextlib.contextmanager
def _opener(dialler: channels.Dialler, address: str) -> Iterator[Any]:
    if forks.grpc_is_inherited:
        yield functools.partial(RelayedStream, dialler, address)
    else:
        with dialler.channel(grpc, address) as channel:
            yield functools.partial(dialler.stream, channel)
