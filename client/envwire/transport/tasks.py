"""Drives the dispatcher from one asyncio event loop."""

from __future__ import annotations

import asyncio
import contextlib
import functools
from collections.abc import Sequence
from typing import Any

import grpc

from envwire.errors import EnvwireError, InvalidRequest, Unavailable
from envwire.transport import channels, forks
from envwire.transport.dispatcher import Dispatcher, Lane
from envwire.transport.requests import Countdown, Request
from envwire.transport.settings import Settings
from envwire.transport.threads import ThreadConnection

_SETTLE_SECONDS = 0.02  # gRPC reports a cancellation from its own thread, and complains if the loop is gone by then.


def connect(settings: Settings) -> TaskConnection | BridgedConnection:
    return BridgedConnection(settings) if forks.grpc_is_inherited else TaskConnection(settings)


class TaskConnection:
    def __init__(self, settings: Settings) -> None:
        self.loop = asyncio.get_running_loop()
        self._dialler = channels.Dialler(settings.credentials)
        self._work = {address: asyncio.Event() for address in settings.addresses}
        self._dispatcher = Dispatcher(
            settings.addresses,
            settings.retry_seconds,
            wake=lambda lane: self._work[lane.address].set(),
            call_later=self.loop.call_later,
        )
        self._tasks: dict[Lane, asyncio.Task[None]] = {}

    def submit(self, requests: Sequence[Request]) -> asyncio.Future[None]:
        """The future is done once each request has its outcome."""
        answered = self.loop.create_future()
        waiter = answered if len(requests) == 1 else Countdown(len(requests), functools.partial(_settle, answered))
        for request in requests:
            self._dispatcher.submit(request, waiter)
        if len(self._tasks) < len(self._work):
            self._start_tasks()
        return answered

    def cancel(self, requests: Sequence[Request]) -> None:
        self._dispatcher.cancel(requests)

    def close(self) -> None:
        """Safe from any thread."""
        with contextlib.suppress(RuntimeError):  # The loop is closed, and has ended the tasks.
            self.loop.call_soon_threadsafe(self._stop)

    async def wait_closed(self) -> None:
        await asyncio.gather(*self._tasks.values(), return_exceptions=True)

    def _start_tasks(self) -> None:
        for lane in self._dispatcher.lanes.values():
            if lane not in self._tasks:
                self._tasks[lane] = self.loop.create_task(self._keep_open(lane))
                self._tasks[lane].add_done_callback(functools.partial(self._task_ended, lane))

    def _task_ended(self, lane: Lane, task: asyncio.Task[None]) -> None:
        """A program may cancel every task of a loop and then go on using it."""
        del self._tasks[lane]
        self._dispatcher.closed(lane, Unavailable("the connection's task was cancelled"))
        if self._dispatcher.has_callers:
            self._start_tasks()

    def _stop(self) -> None:
        self._dispatcher.fail_all(InvalidRequest("the client was closed during the call"))
        for task in self._tasks.values():
            task.cancel()

    async def _keep_open(self, lane: Lane) -> None:
        async with self._dialler.channel(grpc.aio, lane.address) as channel:
            while True:
                error = await self._use(lane, self._dialler.stream(channel))
                await asyncio.sleep(self._dispatcher.closed(lane, error))

    async def _use(self, lane: Lane, stream: Any) -> EnvwireError:
        # In a task of its own, as cancelling a stream raises CancelledError in whoever reads it.
        reader = self.loop.create_task(self._read(lane, stream))
        opening = self.loop.call_later(channels.OPEN_SECONDS, lambda: lane.is_open or stream.cancel())
        try:
            await asyncio.wait([reader])
        except asyncio.CancelledError:
            stream.cancel()
            await asyncio.sleep(_SETTLE_SECONDS)
            raise
        finally:
            opening.cancel()
            reader.cancel()
        if reader.cancelled() or reader.exception():
            stream.cancel()
        return await asyncio.to_thread(self._dialler.explain, lane.address, await stream.code(), await stream.details())

    async def _read(self, lane: Lane, stream: Any) -> None:
        with contextlib.suppress(grpc.RpcError):
            if await stream.read() is grpc.aio.EOF:
                return
            self._dispatcher.opened(lane)
            writer = self.loop.create_task(self._write(lane, stream))
            try:
                while (frame := await stream.read()) is not grpc.aio.EOF:
                    self._dispatcher.received(lane, frame)
            finally:
                writer.cancel()

    async def _write(self, lane: Lane, stream: Any) -> None:
        work = self._work[lane.address]
        with contextlib.suppress(grpc.RpcError, asyncio.InvalidStateError):  # The reader reports the end.
            while True:
                work.clear()
                if seconds := self._dispatcher.linger(lane):
                    timer = self.loop.call_later(seconds, work.set)
                    await work.wait()
                    timer.cancel()
                    work.clear()
                if frame := self._dispatcher.next_frame(lane):
                    await stream.write(frame)
                else:
                    await work.wait()


class BridgedConnection:
    """In a forked process, whose streams are relayed and so need threads."""

    def __init__(self, settings: Settings) -> None:
        self.loop, self._threads = asyncio.get_running_loop(), ThreadConnection(settings)
        self.close, self.cancel = self._threads.close, self._threads.cancel

    def submit(self, requests: Sequence[Request]) -> asyncio.Future[None]:
        answered = self.loop.create_future()
        self._threads.submit(requests, lambda: self.loop.call_soon_threadsafe(_settle, answered))
        return answered

    async def wait_closed(self) -> None:
        pass


def _settle(answered: asyncio.Future[None]) -> None:
    if not answered.cancelled():
        answered.set_result(None)
