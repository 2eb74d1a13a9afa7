"""The process around a gateway: it runs until a signal comes or its parent ends."""

from __future__ import annotations

import asyncio
import gc
import os
import signal
from collections.abc import Callable, Coroutine
from typing import Any

import uvloop

from envwire import frames
from envwire_server import logs
from envwire_server.config import Config
from envwire_server.gateway import access
from envwire_server.gateway.gateway import Gateway

OnReady = Callable[[str, list[str]], None]

_PARENT_POLL_SECONDS, _COLLECT_SECONDS = 0.2, 30.0


def serve(
    config: Config,
    on_ready: OnReady,
    parent: int | None = None,
    tls: access.Tls = access.PLAINTEXT,
    grace: float = 0.0,
    metrics: str | None = None,
) -> None:
    """Until SIGTERM, Ctrl-C, or the end of the process `parent`. `on_ready` gets the address and the names.

    Only SIGTERM begins with a drain, for up to `grace` seconds. A second signal cuts it short.
    """
    access.check_listen(config.listen, tls)
    uvloop.run(_until_told_to_stop(lambda: Gateway(config, tls, metrics), on_ready, parent, grace))


async def _until_told_to_stop(
    make_gateway: Callable[[], Gateway], on_ready: OnReady, parent: int | None, grace: float
) -> None:
    drain, stop, loop = asyncio.Event(), asyncio.Event(), asyncio.get_running_loop()
    loop.add_signal_handler(signal.SIGTERM, lambda: (stop if drain.is_set() else drain).set())
    loop.add_signal_handler(signal.SIGINT, stop.set)

    async def watch_parent() -> None:
        while os.getppid() == parent:
            await asyncio.sleep(_PARENT_POLL_SECONDS)
        stop.set()

    watching = None if parent is None else asyncio.create_task(watch_parent())
    gateway = make_gateway()
    try:
        names = await _first_of(gateway.start(), drain.wait(), stop.wait())
        if not (drain.is_set() or stop.is_set()):
            _tune_memory()
            logs.note("serving", f"serving on {gateway.address}", address=gateway.address, environments=names)
            on_ready(gateway.address, names)
            await _first_of(drain.wait(), stop.wait())
            await _first_of(gateway.drain(), stop.wait(), asyncio.sleep(grace))
    finally:
        if watching is not None:
            watching.cancel()
        await gateway.stop()


async def _first_of(*rivals: Coroutine[Any, Any, Any]) -> Any:
    """The result of the one that ends first. The others are cancelled."""
    done, others = await asyncio.wait([*map(asyncio.create_task, rivals)], return_when=asyncio.FIRST_COMPLETED)
    for task in others:
        task.cancel()
    return done.pop().result()


def _tune_memory() -> None:
    frames.keep_freed_buffers()
    gc.freeze()
    gc.set_threshold(100_000)  # Calls in flight are no garbage, and the default walks them again and again.
    _collect_now_and_then()


def _collect_now_and_then() -> None:
    """Each gRPC call leaves a few cycles, which would take hours to reach the collector's threshold."""
    gc.collect()
    asyncio.get_running_loop().call_later(_COLLECT_SECONDS, _collect_now_and_then)
