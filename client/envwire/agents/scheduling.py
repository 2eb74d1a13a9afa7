"""Many jobs on one event loop, a bounded number at a time."""

from __future__ import annotations

import asyncio
import contextlib
import gc
from collections.abc import AsyncGenerator, Coroutine, Iterable, Iterator
from typing import Any, TypeVar

Result = TypeVar("Result")
Job = Coroutine[Any, Any, Result]

_OBJECTS_BETWEEN_COLLECTIONS = 20_000


async def as_finished(jobs: Iterable[Job[Result]], concurrency: int) -> AsyncGenerator[tuple[int, Result], None]:
    """Each job's place and result. A job is drawn only when there is room. Closing this stops those under way."""
    waiting = enumerate(jobs)
    running: dict[asyncio.Task[Result], int] = {}
    finished: asyncio.Queue[asyncio.Task[Result]] = asyncio.Queue()
    with _fewer_collections():
        try:
            while True:
                while len(running) < concurrency and (upcoming := next(waiting, None)):
                    task = asyncio.create_task(upcoming[1])
                    task.add_done_callback(finished.put_nowait)
                    running[task] = upcoming[0]
                if not running:
                    return
                task = await finished.get()
                yield running.pop(task), task.result()
        finally:
            for task in running:
                task.cancel()
            await asyncio.gather(*running, return_exceptions=True)


@contextlib.contextmanager
def _fewer_collections() -> Iterator[None]:
    """What a step makes stays in its trajectory. Searching that for cycles as often as usual takes a third of a run."""
    usual = gc.get_threshold()
    if not 0 < usual[0] < _OBJECTS_BETWEEN_COLLECTIONS:  # Another run has seen to it, or the user has.
        yield
        return
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS, *usual[1:])
    try:
        yield
    finally:
        gc.set_threshold(*usual)
