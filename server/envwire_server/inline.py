"""The inline runtime: the worker's stepper in the caller's own process."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import os
import threading
from collections.abc import Coroutine
from typing import Any

import msgpack

from envwire import EnvironmentSpec, frames, values
from envwire_server.config import load_config
from envwire_server.worker import randomness
from envwire_server.worker.assignment import Assignment
from envwire_server.worker.pace import TO_EVENT_LOOP, Scope
from envwire_server.worker.stepper import Stepper


class InlineWorker:
    may_fork = False  # The caller's process may have threads and a GPU, so `fork` replays instead.
    _loop_owner = 0

    def __init__(self, id: str, options: dict[str, Any]) -> None:
        (pool,) = load_config([id], options=options, reveal=True, timeout=float("inf")).pools
        self._load(pool.assignment)

    def _load(self, assignment: Assignment) -> None:
        self._stepper = Stepper(assignment, self)
        (self._served,) = self._stepper.served.values()
        self._twisters = randomness.twisters_for(getattr(self._served.blueprint.prototype, "global_random", False))
        self._cause: BaseException | None = None
        self.spec: EnvironmentSpec = self._served.spec

    def answer(self, call: frames.Call) -> tuple[frames.Reply, BaseException | None]:
        """The reply, and the exception behind it where it is an error."""
        with randomness.preserved(self._twisters):
            reply = self._drive(self._stepper.answer(call))
            self._stepper.drop_idle()
            for chore in self._stepper.chores():
                self._drive(chore)
        cause, self._cause = self._cause, None
        return msgpack.unpackb(msgpack.packb(reply, default=self._stepper.seal), use_list=False), cause

    def reveal(self, seal: bytes) -> Any:
        return values.unpack(self._served.sealer.open(seal).hidden)

    def close(self) -> None:
        for chore in self._stepper.last_chores():
            self._drive(chore)
        if "_loop" in vars(self):
            self._loop.call_soon_threadsafe(self._loop.stop)

    def run_async(self, work: Coroutine[Any, Any, Any]) -> Any:
        if self._loop_owner != os.getpid():  # A fork keeps the loop but not its thread.
            self._loop_owner = os.getpid()
            vars(self).pop("_loop", None)
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    def announce(self) -> Scope:
        return contextlib.nullcontext()

    def detach(self) -> None:
        pass

    def failed(self, cause: BaseException) -> None:
        self._cause = cause

    @functools.cached_property
    def _loop(self) -> asyncio.AbstractEventLoop:
        """On a thread of its own, as the caller's thread may be running a loop already."""
        loop = asyncio.new_event_loop()

        def run() -> None:
            with contextlib.closing(loop):
                loop.run_forever()

        threading.Thread(target=run, name="envwire inline", daemon=True).start()
        return loop

    def _drive(self, work: Coroutine[Any, Any, Any]) -> Any:
        try:
            while work.send(None) is not TO_EVENT_LOOP:
                pass
        except StopIteration as finished:
            return finished.value
        return self.run_async(work)
