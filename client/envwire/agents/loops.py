"""Between code that blocks and an event loop, in both directions."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import threading
from collections.abc import Coroutine, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from envwire.client import Client
from envwire.env import AsyncEnv, Env, Runner
from envwire.transport.requests import Request

Result = TypeVar("Result")


def awaitable(env: Env | AsyncEnv) -> AsyncEnv:
    """The same environment for asyncio. Calls share the env's connection, and none waits for another."""
    if isinstance(env, AsyncEnv):
        return env
    runner = env.runner
    return AsyncEnv(_ClientRunner(runner) if isinstance(runner, Client) else _InlineRunner(runner), env.spec)


def run_blocking(work: Coroutine[Any, Any, Result]) -> Result:
    """`asyncio.run`, also for a thread that is running a loop already, as a notebook's is."""
    if not _has_running_loop():
        return asyncio.run(work)
    left: Future[None] = Future()

    async def until_caller_leaves() -> Result:
        task = asyncio.ensure_future(work)
        asyncio.wrap_future(left).add_done_callback(lambda _: task.cancel())
        return await task

    with ThreadPoolExecutor(1) as thread:
        try:
            return thread.submit(asyncio.run, until_caller_leaves()).result()
        finally:
            left.set_result(None)


def _has_running_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


class _InlineRunner:
    def __init__(self, runner: Runner) -> None:
        self._runner = runner

    async def run(self, requests: Sequence[Request]) -> None:
        await asyncio.sleep(0)  # Lets the other rollouts and the timers have their turn.
        self._runner.run(requests)


class _ClientRunner:
    def __init__(self, client: Client) -> None:
        self._client, self._waker = client, Waker()

    def __reduce__(self) -> tuple[Any, ...]:
        return _ClientRunner, (self._client,)

    async def run(self, requests: Sequence[Request]) -> None:
        connection = self._client.connection()
        answered = asyncio.get_running_loop().create_future()
        connection.submit(requests, functools.partial(self._waker.finish, answered))
        try:
            await answered
        except asyncio.CancelledError:
            connection.cancel(requests)
            raise


class Waker:
    """Finishes futures from other threads. Waking a loop is a system call, so one wake serves all that are ready."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._ready: dict[asyncio.AbstractEventLoop, list[tuple[asyncio.Future[Any], object]]] = {}

    def finish(self, future: asyncio.Future[Any], result: object = None) -> None:
        loop = future.get_loop()
        with self._lock:
            ready = self._ready.setdefault(loop, [])
            ready.append((future, result))
            if len(ready) > 1:
                return
        with contextlib.suppress(RuntimeError):  # The loop is closed.
            loop.call_soon_threadsafe(self._settle, loop)

    def _settle(self, loop: asyncio.AbstractEventLoop) -> None:
        with self._lock:
            ready = self._ready.pop(loop)
        for future, result in ready:
            if not future.cancelled():
                future.set_result(result)
