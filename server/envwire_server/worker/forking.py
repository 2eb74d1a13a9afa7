"""`fork` branching, as the worker sees it: each episode is a process, and a snapshot is a parked one."""

from __future__ import annotations

import asyncio
import contextlib
import os
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from multiprocessing.reduction import send_handle
from typing import Any, cast

import msgpack
import psutil

from envwire import Action, wire
from envwire.v1 import envwire_pb2 as pb
from envwire_server.worker import forked
from envwire_server.worker.assignment import Bounds
from envwire_server.worker.cache import Cache, private_memory
from envwire_server.worker.failures import ProcessDied, out_of_memory
from envwire_server.worker.instances import Instance, Snapshot
from envwire_server.worker.pace import Pace, wait_in_ticks
from envwire_server.worker.recording import Outcome
from envwire_server.worker.seal import Position


class ForkSource:
    """Forks instances from a template: a process split off while the worker had one thread and no episode."""

    def __init__(self, template: forked.Host, pace: Pace, cache: Cache, bounds: Bounds) -> None:
        self.name, self.pace, self.bounds, self._cache = template.name, pace, bounds, cache
        self.template = ForkedInstance(self, *template.start())

    async def instance(self) -> Instance:
        try:
            return await self.template.fork()
        except ProcessDied:
            os._exit(1)  # Only a fresh worker is fit to fork a template, and the pool starts one.

    def retire(self, instance: Instance) -> None:
        self._cache.discard(instance)


class ForkedInstance(Instance, Snapshot):
    def __init__(self, source: ForkSource, pid: int, connection: Connection, results: bytes = b"") -> None:
        super().__init__(source.pace, results)
        self._source, self._pid, self._connection = source, pid, connection
        self._turn = asyncio.Lock()
        self._family = {pid}  # The processes of one reset, which share whatever it made outside them.

    async def reset(self, at: Position) -> Outcome:
        outcome = await self._play(None, at)
        self.weigh()
        return outcome

    async def step(self, action: Action, at: Position) -> Outcome:
        return await self._play(wire.write_action(action).SerializeToString(), at)

    async def snapshot(self) -> Snapshot:
        return await self.fork()

    async def resume(self, at: Position) -> Instance:
        return await self.fork()

    async def fork(self) -> ForkedInstance:
        # Shielded, as others share this process: a cancelled call must not leave it half asked.
        return await asyncio.shield(self._fork())

    def weigh(self) -> None:
        with contextlib.suppress(psutil.Error):
            self.private_bytes = psutil.Process(self._pid).memory_full_info().pss

    async def close(self) -> None:
        """Only the last of a family runs the environment's `close`, which may delete what the others use."""
        async with self._turn:
            self._family.discard(self._pid)
            with contextlib.suppress(ProcessDied), self._connection:
                if not self._family:
                    await self._ask([forked.CLOSE])

    async def _fork(self) -> ForkedInstance:
        ours, theirs = Pipe()
        with theirs:
            async with self._turn:
                (pid,) = await self._ask([forked.FORK], theirs)
        child = ForkedInstance(self._source, pid, ours, self.results)
        if self is not self._source.template:
            child._family = self._family
            child._family.add(pid)
        child.private_bytes = self.private_bytes // 2
        return child

    async def _play(self, action: bytes | None, at: Position) -> Outcome:
        outcome, at.results, at.ended, at.hidden = await self._ask([forked.PLAY, action, at.task, at.seed, at.results])
        self.results = at.results
        return cast(Outcome, outcome)

    async def _ask(self, request: list[Any], handing_over: Connection | None = None) -> list[Any]:
        try:
            self._connection.send_bytes(msgpack.packb(request))
            if handing_over is not None:
                send_handle(self._connection, handing_over.fileno(), self._pid)
            await self._answered()
            error, *answer = msgpack.unpackb(self._connection.recv_bytes())
        except (EOFError, OSError):
            raise ProcessDied from None
        except BaseException:
            self._kill()
            raise
        if error:
            raise wire.read_error(pb.Error.FromString(error))
        return list(answer)

    def _kill(self) -> None:
        """With the subprocesses of its environment, unless others of its family may use them."""
        with contextlib.suppress(psutil.Error):
            process = psutil.Process(self._pid)
            is_alone = self._family <= {self._pid} and self is not self._source.template
            for doomed in [process, *(process.children(recursive=True) if is_alone else ())]:
                with contextlib.suppress(psutil.Error):
                    doomed.kill()

    async def _answered(self) -> None:
        loop, descriptor = asyncio.get_running_loop(), self._connection.fileno()
        readable = loop.create_future()
        loop.add_reader(descriptor, lambda: None if readable.done() else readable.set_result(None))
        try:
            await wait_in_ticks(self._source.name, readable, self._source.bounds.timeout, self._check_health)
        finally:
            loop.remove_reader(descriptor)

    def _check_health(self) -> None:
        try:
            gained = private_memory(psutil.Process(self._pid)) - private_memory(psutil.Process())
        except psutil.NoSuchProcess:  # A process that it started may still hold its end of the connection.
            if not self._connection.poll():
                raise EOFError from None
            return
        if gained > self._source.bounds.memory_bytes:
            raise out_of_memory(self._source.name, self._source.bounds.memory_bytes)
