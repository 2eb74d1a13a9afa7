"""Drives the dispatcher from one asyncio event loop."""

from __future__ import annotations

import asyncio
import contextlib
import functools
from collections.abc import Callable, Coroutine, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import grpc

from envwire.errors import EnvwireError, InvalidRequest, Unavailable
from envwire.transport import channels, forks
from envwire.transport.dispatcher import Dispatcher
from envwire.transport.fleet import TICK_SECONDS
from envwire.transport.lane import Lane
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
        self._dispatcher = Dispatcher(settings, self._dial, self.loop.call_later)
        self._tasks: set[asyncio.Task[Any]] = set()
        self._helpers = ThreadPoolExecutor(thread_name_prefix="envwire")  # The loop's own may all be taken.
        self._put_off: list[Callable[[], None]] | None = None
        self._keep_up(self._tick)
        for name in settings.names:
            self._keep_up(functools.partial(self._resolve, settings, name))
        self._dispatcher.fleet.start()

    def submit(self, requests: Sequence[Request]) -> asyncio.Future[None]:
        """The future is done once each request has its outcome."""
        answered = self.loop.create_future()
        waiter = answered if len(requests) == 1 else Countdown(len(requests), functools.partial(_settle, answered))
        for request in requests:
            self._dispatcher.submit(request, waiter)
        if self._put_off is not None:
            self._resume()
        return answered

    def cancel(self, requests: Sequence[Request]) -> None:
        self._dispatcher.cancel(requests)

    def close(self) -> None:
        """Safe from any thread."""
        with contextlib.suppress(RuntimeError):  # The loop is closed, and has ended the tasks.
            self.loop.call_soon_threadsafe(self._stop)

    async def wait_closed(self) -> None:
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _stop(self) -> None:
        self._dispatcher.stop(InvalidRequest("the client was closed during the call"))
        for task in self._tasks:
            task.cancel()
        self._helpers.shutdown(wait=False)

    def _start(self, work: Callable[[], Coroutine[Any, Any, Any]], then: Callable[[Any], None]) -> None:
        """`then` gets the work's result, or None if it was cancelled."""

        def ended(task: asyncio.Task[Any]) -> None:
            self._tasks.remove(task)
            if task.cancelled() and self._put_off is None:
                self._put_off = []
            then(None if task.cancelled() else task.result())
            if self._put_off is not None and self._dispatcher.has_callers:
                self._resume()

        if self._put_off is None:
            self._tasks.add(task := self.loop.create_task(work()))
            task.add_done_callback(ended)
        else:
            self._put_off.append(lambda: self._start(work, then))

    def _resume(self) -> None:
        """A program cancels every task to end its loop, or else goes on using it. Only a call shows which."""
        put_off, self._put_off = self._put_off or [], None
        for start in put_off:
            start()

    def _keep_up(self, chore: Callable[[], Coroutine[Any, Any, None]]) -> None:
        self._start(chore, lambda _: self._keep_up(chore))

    async def _tick(self) -> None:
        while True:
            await asyncio.sleep(TICK_SECONDS)
            self._dispatcher.tick()

    async def _resolve(self, settings: Settings, name: str) -> None:
        while True:
            self._dispatcher.resolved(name, await self.loop.run_in_executor(self._helpers, settings.resolve, name))
            await asyncio.sleep(settings.resolve_seconds)

    def _dial(self, lane: Lane) -> None:
        def closed(error: EnvwireError | None) -> None:
            self._dispatcher.closed(lane, error or Unavailable("the connection's task was cancelled"))

        self._start(lambda: self._run(lane), closed)

    async def _run(self, lane: Lane) -> EnvwireError:
        await asyncio.sleep(lane.pause)
        try:
            async with self._dialler.channel(grpc.aio, lane.address, lane.authority) as channel:
                stream = self._dialler.stream(channel)
                await self._use(lane, stream)
                ending = lane.address, await stream.code(), await stream.details(), await stream.initial_metadata()
            return await self.loop.run_in_executor(self._helpers, self._dialler.explain, *ending)
        except Exception as cause:  # Were the lane not closed, its callers would wait for ever.
            return Unavailable(f"cannot reach {lane.address}: {cause!r}")

    async def _use(self, lane: Lane, stream: Any) -> None:
        lane.attach((work := asyncio.Event()).set, stream.cancel)
        # In tasks of their own, as cancelling a stream raises CancelledError in whoever uses it.
        reader, writer = map(self.loop.create_task, (self._read(lane, stream), self._write(lane, stream, work)))
        try:
            await asyncio.wait([reader])
        except asyncio.CancelledError:
            stream.cancel()
            await asyncio.sleep(_SETTLE_SECONDS)
            raise
        finally:
            reader.cancel()
            writer.cancel()
        if reader.cancelled() or reader.exception():
            stream.cancel()

    async def _read(self, lane: Lane, stream: Any) -> None:
        with contextlib.suppress(grpc.RpcError):
            async for frame in stream:  # Unlike `read`, this still gives what has come once a write has failed.
                self._dispatcher.received(lane, frame)

    async def _write(self, lane: Lane, stream: Any, work: asyncio.Event) -> None:
        with contextlib.suppress(grpc.RpcError, asyncio.InvalidStateError):  # The reader reports the end.
            while not lane.is_finished:
                work.clear()
                if seconds := self._dispatcher.linger(lane):
                    timer = self.loop.call_later(seconds, work.set)
                    await work.wait()
                    timer.cancel()
                    work.clear()
                if frame := self._dispatcher.next_frame(lane):
                    await stream.write(frame)
                elif not lane.is_finished:
                    await work.wait()
            await stream.done_writing()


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
