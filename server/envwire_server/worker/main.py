"""A worker process: takes calls from the gateway and runs them on its main thread."""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import functools
import gc
import logging
import os
import select
import sys
import threading
import time
from collections import deque
from collections.abc import Coroutine, Iterator, Sequence
from typing import Any

from envwire import EnvwireError, frames, values, wire
from envwire_server.launching import become_worker
from envwire_server.worker import failures, link
from envwire_server.worker.link import NOBODY, PULSE, RUNNING, withdrawal_cell
from envwire_server.worker.outbox import Outbox
from envwire_server.worker.pace import TO_EVENT_LOOP, TURN_IS_OVER
from envwire_server.worker.stepper import Stepper

Work = Coroutine[Any, Any, Any]

_LOOP_SECONDS = 0.05  # The longest that the event loop runs before the worker shows a pulse.
_IDLE_SECONDS = 0.2
_TURN_SECONDS = 0.002
_YOUNG_OBJECTS = 5000  # More than a batch makes, which would otherwise set off a collection each time.
_MOST_PAUSED_TURNS = 16  # Each holds an instance outside the cache. Further replays run to their end.
_TICKET = contextvars.ContextVar("ticket", default=NOBODY)


class Worker:
    may_fork = True

    def __init__(self, socket: int, pipe: int, board: int) -> None:
        self._socket, self._pipe, self._board = socket, pipe, link.open_board(board)
        self._poller = select.poll()
        self._poller.register(socket, select.POLLIN)
        self._inbox, self._outbox = link.Inbox(socket), Outbox(pipe, socket)
        self._paused: deque[tuple[int, Work, object]] = deque()
        self._tasks: dict[asyncio.Task[Any], int] = {}
        self._may_wait = False
        self._detached = False

    def serve(self) -> None:
        """Until the gateway closes the socket."""
        stepper, next_sweep = self._load(), 0.0
        if stepper is None:
            return
        with contextlib.suppress(EOFError, ConnectionError):
            while True:
                began = time.monotonic()
                for first_ticket, calls in self._inbox.records:
                    self._run_batch(stepper, first_ticket, calls)
                if self._paused:
                    self._resume_paused(seconds=time.monotonic() - began)
                if time.monotonic() > next_sweep:
                    next_sweep = time.monotonic() + _IDLE_SECONDS
                    self._sweep(stepper)
                self._do_chores(stepper)
                self._board[link.LEASES] = len(stepper.cache.leases) + len(self._tasks) + len(self._paused)
                self._receive()
        self._finish(stepper)

    def run_async(self, work: Work) -> object:
        return self._loop.run_until_complete(work)

    @contextlib.contextmanager
    def announce(self) -> Iterator[None]:
        if not self._detached:
            self._board[RUNNING] = _TICKET.get()
            self._board[PULSE] += 1
        try:
            yield
        finally:
            if not self._detached:
                self._board[RUNNING] = NOBODY

    def detach(self) -> None:
        if not self._detached:
            self._detached = True
            os.close(self._socket)
            os.close(self._pipe)

    def failed(self, cause: BaseException) -> None:
        pass

    def send_log(self, text: str) -> None:
        if self._detached or threading.current_thread() is not threading.main_thread():
            print(text, file=sys.stderr)
        else:
            self._outbox.add(link.LOG, wire.valid_text(text))

    @functools.cached_property
    def _loop(self) -> asyncio.AbstractEventLoop:
        return asyncio.new_event_loop()

    def _load(self) -> Stepper | None:
        while (assignment := next(self._inbox.records, None)) is None:
            self._read_socket()
        try:
            stepper = Stepper(values.unpack(assignment), self)
        except EnvwireError as error:
            self._outbox.add(link.LOADED, [wire.write_error(error).SerializeToString(), []])
            self._outbox.ring()
            return None
        self._outbox.seal_with(stepper.seal)
        # A reply that waits is lost in a crash, and its call is then run again.
        self._may_wait = all(served.spec.branching != "none" for served in stepper.served.values())
        gc.freeze()  # Libraries and data are here to stay, so collections need not walk them.
        gc.set_threshold(_YOUNG_OBJECTS)
        stepper.cache.watch_memory()
        loaded = [(wire.write_spec(each.spec).SerializeToString(), each.overlaps) for each in stepper.served.values()]
        self._outbox.add(link.LOADED, [None, loaded])
        self._outbox.ring()
        return stepper

    def _run_batch(self, stepper: Stepper, first_ticket: int, calls: Sequence[frames.Call]) -> None:
        self._board[RUNNING], self._board[link.LEASES] = NOBODY, 1
        self._outbox.begin_batch(len(calls))
        # Admitting all before running any keeps each loop's code in the processor's cache.
        for ticket, work in enumerate(list(map(stepper.answer, calls)), first_ticket):
            self._drive(ticket, work)
            if not self._may_wait:  # Or a batch of scores would keep a session open at an outside service for each.
                self._do_chores(stepper)
        self._outbox.ring()

    def _do_chores(self, stepper: Stepper) -> None:
        for chore in stepper.chores():
            self._board[PULSE] += 1
            self._drive(NOBODY, chore)

    def _resume_paused(self, seconds: float) -> None:
        """For about as long as the new calls have just taken, so that neither starves the other."""
        deadline = time.monotonic() + max(seconds, _TURN_SECONDS)
        while self._paused and time.monotonic() < deadline:
            ticket, work, _ = self._paused.popleft()
            self._board[PULSE] += 1
            self._drive(ticket, work)
            self._outbox.ring()

    def _drive(self, ticket: int, work: Work) -> None:
        """Run a call until it is answered, pauses, or moves to the event loop."""
        board, reply = self._board, None
        board[RUNNING] = ticket
        try:
            while not ticket or board[withdrawal_cell(ticket)] != ticket:
                request = work.send(None)
                if request is TO_EVENT_LOOP:
                    return self._start_task(ticket, work)
                if request is not TURN_IS_OVER or self._count_paused_turns() < _MOST_PAUSED_TURNS:
                    return self._paused.append((ticket, work, request))
                board[PULSE] += 1
            work.close()
        except StopIteration as finished:
            reply = finished.value
        return self._outbox.add(ticket, reply, may_wait=self._may_wait) if ticket else None

    def _count_paused_turns(self) -> int:
        return sum(request is TURN_IS_OVER for _, _, request in self._paused)

    def _start_task(self, ticket: int, work: Work) -> None:
        token = _TICKET.set(ticket)
        task = self._loop.create_task(work)
        _TICKET.reset(token)
        task.add_done_callback(self._task_done)
        self._tasks[task] = ticket

    def _task_done(self, task: asyncio.Task[Any]) -> None:
        if ticket := self._tasks.pop(task):
            if not task.cancelled() and task.exception():
                os.abort()  # A fault of ours. Asyncio would only log it, and the call would never end.
            self._outbox.add(ticket, None if task.cancelled() else task.result())
            self._loop.stop()  # After the tasks that are ready now, so that one bell serves them all.

    def _receive(self) -> None:
        """Wait for calls, unless there is other work."""
        self._board[RUNNING] = NOBODY
        self._board[PULSE] += 1
        wait = 0.0 if self._paused else _IDLE_SECONDS
        if "_loop" in vars(self):
            self._run_loop(min(wait, _LOOP_SECONDS))
            wait = 0.0
        if self._poller.poll(wait * 1000):
            self._read_socket()

    def _run_loop(self, seconds: float) -> None:
        self._loop.add_reader(self._socket, self._loop.stop)
        timer = self._loop.call_later(seconds, self._loop.stop)
        self._loop.run_forever()
        timer.cancel()
        self._outbox.ring()

    def _sweep(self, stepper: Stepper) -> None:
        stepper.drop_idle()
        if counts := stepper.take_counts():
            self._outbox.add(link.COUNTS, counts)
            self._outbox.ring()
        for task, ticket in self._tasks.items():
            if ticket and self._board[withdrawal_cell(ticket)] == ticket:
                task.cancel()

    def _read_socket(self) -> None:
        if not self._inbox.read():
            raise EOFError

    def _finish(self, stepper: Stepper) -> None:
        for _, work, _ in self._paused:
            work.close()
        self._tasks = dict.fromkeys(self._tasks, NOBODY)
        for task in self._tasks:
            task.cancel()
        self._await_tasks()
        for chore in stepper.last_chores():
            self._drive(NOBODY, chore)
        self._await_tasks()

    def _await_tasks(self) -> None:
        if self._tasks:
            self._loop.remove_reader(self._socket)
            self._loop.run_until_complete(asyncio.wait(list(self._tasks)))


class _ToGateway(logging.Handler):
    """The worker's own log, apart from what environments print, which may hold ground truth."""

    def __init__(self, worker: Worker) -> None:
        super().__init__()
        self._worker = worker

    def emit(self, record: logging.LogRecord) -> None:
        self._worker.send_log(self.format(record))


def main() -> None:
    socket, pipe, board = become_worker()
    os.set_blocking(pipe, False)
    worker = Worker(socket, pipe, board)
    failures.log.addHandler(_ToGateway(worker))
    failures.log.propagate = False
    worker.serve()
    sys.stdout.flush()
    os._exit(0)  # Threads that an environment left running must not hold the process.
