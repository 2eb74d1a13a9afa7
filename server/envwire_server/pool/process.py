"""One worker process, as the gateway sees it. `envwire_server.worker.link` describes the connection."""

from __future__ import annotations

import asyncio
import contextlib
import fcntl
import itertools
import os
import socket
import sys
import tempfile
from collections.abc import Callable, Sequence
from typing import Any

import msgpack

from envwire import EnvironmentFailed, values
from envwire_server.config import PoolConfig
from envwire_server.pool.child import Place, spawn
from envwire_server.pool.counters import PoolCounters
from envwire_server.pool.job import Job
from envwire_server.pool.output import Output
from envwire_server.worker import failures, link

_MODULE = "envwire_server.worker.main"
_PRINT_BYTES, _TAIL_BYTES = 65_536, 1000
_PRINT_PAUSE_SECONDS = 0.01


class WorkerProcess(asyncio.Protocol):
    """`on_news` is called after replies were delivered."""

    def __init__(self, config: PoolConfig, output: Output, counters: PoolCounters, on_news: Callable[[], None]) -> None:
        self._loop = asyncio.get_running_loop()
        self._assignment, self._output, self._counters, self._on_news = config.assignment, output, counters, on_news
        self.loaded: asyncio.Future[Any] = self._loop.create_future()
        self.gone: asyncio.Future[None] = self._loop.create_future()
        self.jobs: dict[int, Job] = {}
        """Those that it was sent and has not answered, by ticket."""
        self.serves_overlapping = False
        self._overlapping: set[int] = set()
        self.tail = b""
        """The last that it printed while loading."""
        self._next_ticket = 1
        self._transport: asyncio.WriteTransport | None = None
        self._spawn(config.place)
        self._inbox = link.Inbox(self._pipe)

    def _spawn(self, place: Place) -> None:
        self._socket, their_socket = socket.socketpair()
        self._pipe, their_pipe = os.pipe()
        self._prints, their_prints = os.pipe()
        their_lifeline, self._lifeline = os.pipe()
        os.set_blocking(self._pipe, False)
        os.set_blocking(self._prints, False)
        if sys.platform == "linux":
            with contextlib.suppress(PermissionError):
                fcntl.fcntl(self._pipe, fcntl.F_SETPIPE_SZ, link.PIPE_BYTES)
        with their_socket, tempfile.TemporaryFile() as board:
            board.truncate(link.BOARD_BYTES)
            self._board = link.open_board(board.fileno())
            descriptors = (their_socket.fileno(), their_pipe, board.fileno(), their_lifeline)
            self.child = spawn(place, _MODULE, descriptors, their_prints)
        for descriptor in (their_pipe, their_prints, their_lifeline):
            os.close(descriptor)

    async def connect(self) -> None:
        self._transport, _ = await self._loop.create_unix_connection(lambda: self, sock=self._socket)
        self._transport.write(msgpack.packb(values.pack(self._assignment)))
        self._watch_prints()

    def send(self, jobs: Sequence[Job]) -> None:
        assert self._transport is not None
        first, self._next_ticket = self._next_ticket, self._next_ticket + len(jobs)
        self.jobs.update(enumerate(jobs, first))
        self._counters.batch_calls.observe(len(jobs))
        if self.serves_overlapping:
            self._overlapping.update([ticket for ticket, job in enumerate(jobs, first) if job.traits.overlaps])
        if not self._transport.is_closing():
            self._transport.write(msgpack.packb((first, [job.call for job in jobs])))

    def withdraw_cancelled(self) -> None:
        """Ask the worker to skip them. One with side effects runs to its end, so that a retry finds its result."""
        for ticket, job in self.jobs.items():
            if job.caller is None and not job.traits.runs_once:
                self._board[link.withdrawal_cell(ticket)] = ticket

    def take_back(self, ticket: int) -> Job:
        """Withdraw a call that is harmless to run twice. The worker still answers its ticket, if only with None."""
        job = self.jobs[ticket]
        self.jobs[ticket], self._board[link.withdrawal_cell(ticket)] = job.placeholder(), ticket
        return job

    def collect(self) -> bool:
        """Deliver the replies that are in the pipe. Returns whether it held anything."""
        try:
            has_read = self._inbox.read()
        except BlockingIOError:
            return False
        for ticket, payload in itertools.chain.from_iterable(self._inbox.records):
            if ticket > 0:
                job = self.jobs.pop(ticket)
                if self._overlapping:
                    self._overlapping.discard(ticket)
                if payload is None:
                    job.fail(EnvironmentFailed(f"{job.traits.name!r} cancelled a task that was not its own"))
                elif job.caller is not None:
                    job.caller.deliver(job, payload)
            elif ticket == link.LOG:
                self._output.logged("worker_warning", payload)
            elif ticket == link.COUNTS:
                for name, counts in payload.items():
                    self._counters.cache[name].update(counts)
            else:
                self.loaded.set_result(payload)
        return has_read

    @property
    def is_occupied(self) -> bool:
        return len(self.jobs) > len(self._overlapping)

    @property
    def may_hold_leases(self) -> bool:
        return bool(self.jobs or self._board[link.LEASES])

    @property
    def running(self) -> int:
        return self._board[link.RUNNING]

    @property
    def pulse(self) -> tuple[int, int]:
        """Changes with any progress."""
        return self._board[link.RUNNING], self._board[link.PULSE]

    def check_alive(self) -> None:
        """A process that the environment forked can hold the socket open after the worker's end."""
        if self.child.poll() is not None:
            self.connection_lost(None)

    def hang_up(self) -> None:
        """Ask it to close its environments and exit."""
        if self._transport is not None and not self._transport.is_closing():
            self._transport.write_eof()

    async def dispose(self) -> str:
        """End it with all that it started, deliver its last replies, and say how it ended."""
        self.child.kill()
        while (status := self.child.poll()) is None:
            await asyncio.sleep(0.002)
        while self.collect():
            pass
        self._read_prints()
        self._loop.remove_reader(self._prints)
        for descriptor in (self._pipe, self._prints, self._lifeline):
            os.close(descriptor)
        self._prints = -1
        if self._transport is not None:
            self._transport.abort()
        return failures.ending(status)

    def data_received(self, data: bytes) -> None:
        if not self.gone.done():
            self.collect()
            self._on_news()

    def connection_lost(self, exc: Exception | None) -> None:
        if not self.gone.done():
            self.gone.set_result(None)

    def _watch_prints(self) -> None:
        if self._prints >= 0:
            self._loop.add_reader(self._prints, self._on_prints)

    def _on_prints(self) -> None:
        # Pausing slows an endless printer down, where reading on would take a core from everyone.
        self._loop.remove_reader(self._prints)
        if self._read_prints():
            self._loop.call_later(_PRINT_PAUSE_SECONDS, self._watch_prints)

    def _read_prints(self) -> bool:
        """Returns whether there may be more."""
        try:
            data = os.read(self._prints, _PRINT_BYTES)
        except BlockingIOError:
            return True
        if data and (self.loaded.done() or self._assignment.reveal):
            self._output.printed(data)
        if not self.loaded.done():
            self.tail = (self.tail + data)[-_TAIL_BYTES:]
        return bool(data)
