"""How environment code is run: straight through, or overlapping on an event loop.

The stepper is written once, as coroutines. A worker drives them by hand, so that plain environments run with
no event loop around them and at no cost for one. A coroutine that needs the loop yields TO_EVENT_LOOP.
"""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import inspect
import time
import types
from collections.abc import Callable, Coroutine, Generator
from contextlib import AbstractContextManager
from typing import Any

from envwire import EnvironmentFailed
from envwire_server.worker.failures import timed_out

TO_EVENT_LOOP, TURN_IS_OVER = object(), object()
Scope = AbstractContextManager[Any]

_TICK_SECONDS = 0.05
_TURN_SECONDS = 0.005
_NO_SCOPE = contextlib.nullcontext()
_SCOPES = contextvars.ContextVar[tuple[Callable[[], Scope], Scope, Scope]]("scopes")


@types.coroutine
def hand_over(request: object = None) -> Generator[Any, None, None]:
    yield request


def run_through(coroutine: Coroutine[Any, Any, Any]) -> Any:
    """Drive a coroutine that has nobody to wait for."""
    try:
        while True:
            coroutine.send(None)
    except StopIteration as finished:
        return finished.value


class Blocking:
    """For plain environments, whose timeout the gateway enforces by ending the worker."""

    overlaps = False

    async def run(self, scope: Scope | None, method: Callable[..., Any], *arguments: Any) -> Any:
        if scope is None:
            return method(*arguments)
        with scope:
            return method(*arguments)

    async def take_turns(self, since: float) -> float:
        """Between two steps of a call that has run `since` then: let others run, and start the timeout anew."""
        if time.monotonic() - since < _TURN_SECONDS:
            return since
        await hand_over(TURN_IS_OVER)
        return time.monotonic()

    async def wait(self) -> None:
        """Let the call run that this one waits for."""
        await hand_over()


class Overlapping:
    """For `async` environments, whose timeout cancels only their own task.

    `announce()` is entered whenever environment code has the thread, so that a hang or crash has a culprit.
    """

    overlaps = True

    def __init__(self, name: str, timeout: float, announce: Callable[[], Scope]) -> None:
        self._name, self._timeout, self._announce = name, timeout, announce

    async def run(self, scope: Scope | None, method: Callable[..., Any], *arguments: Any) -> Any:
        stopwatch = _Stopwatch()
        asyncio.get_running_loop().set_task_factory(_scoped_task)
        token = _SCOPES.set((self._announce, stopwatch, scope or _NO_SCOPE))
        task = asyncio.create_task(_call(method, arguments))
        _SCOPES.reset(token)
        try:
            await wait_in_ticks(self._name, task, self._timeout, lambda: stopwatch.seconds)
        finally:
            task.cancel()
        if task.cancelled():
            raise EnvironmentFailed(f"{self._name!r} cancelled its own task")
        return task.result()

    async def take_turns(self, since: float) -> float:
        return since

    async def wait(self) -> None:
        await asyncio.sleep(_TURN_SECONDS)


Pace = Blocking | Overlapping


async def wait_in_ticks(
    name: str, future: asyncio.Future[Any], timeout: float, on_tick: Callable[[], float | None]
) -> None:
    """Raise `StepTimeout` unless the future is done in time, not counting the time in which others blocked the thread.

    `on_tick` may return for how long the call itself has had the thread so far.
    """
    waited, own, last_tick = 0.0, 0.0, time.monotonic()
    while not (await asyncio.wait([future], timeout=_TICK_SECONDS))[0]:
        now, own_before, own = time.monotonic(), own, on_tick() or 0.0
        waited, last_tick = waited + min(now - last_tick, 1.1 * _TICK_SECONDS + own - own_before), now
        if waited >= timeout:
            raise timed_out(name, timeout)


class _Stopwatch:
    seconds = 0.0

    def __enter__(self) -> None:
        self._began = time.monotonic()

    def __exit__(self, *exception: object) -> None:
        self.seconds += time.monotonic() - self._began


async def _call(method: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    try:
        result = method(*arguments)
        return await result if inspect.isawaitable(result) else result
    except (SystemExit, KeyboardInterrupt) as error:  # asyncio lets these stop the whole loop.
        raise RuntimeError(f"the environment raised {error!r}") from error


def _scoped_task(loop: asyncio.AbstractEventLoop, work: Any, **options: Any) -> asyncio.Task[Any]:
    """The tasks that environment code starts run in its scopes too."""
    scopes = _SCOPES.get(None)
    return asyncio.Task(work if scopes is None else _scoped(work, *scopes), loop=loop, **options)


async def _scoped(work: Coroutine[Any, Any, Any], announce: Callable[[], Scope], *scopes: Scope) -> Any:
    return await _resume_within(work, announce, *scopes)


@types.coroutine
def _resume_within(
    work: Coroutine[Any, Any, Any], announce: Callable[[], Scope], stopwatch: Scope, scope: Scope
) -> Generator[Any, None, Any]:
    """Await `work`, inside the scopes while it runs and outside them while it waits."""
    interruption: BaseException | None = None
    while True:
        try:
            with announce(), stopwatch, scope:
                awaited = work.send(None) if interruption is None else work.throw(interruption)
        except StopIteration as finished:
            return finished.value
        try:
            interruption = None
            yield awaited
        except BaseException as error:
            interruption = error
