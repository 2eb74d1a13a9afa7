"""`fork` branching, as the forked processes see it. Each plays or forks itself when the worker asks."""

from __future__ import annotations

import asyncio
import contextlib
import ctypes
import fcntl
import gc
import os
import random
import selectors
import signal
import stat
import sys
import threading
from collections.abc import Callable, Coroutine
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle
from typing import Any, ClassVar, NoReturn

import msgpack

from envwire import EnvironmentFailed, wire
from envwire.v1 import envwire_pb2 as pb
from envwire_server.worker import failures
from envwire_server.worker.instances import LocalInstance, LocalSource
from envwire_server.worker.pace import run_through
from envwire_server.worker.seal import Position

FORK, PLAY, CLOSE = "fork", "play", "close"
SUPPORTED = sys.platform == "linux"

_PR_SET_CHILD_SUBREAPER = 36


class Host:
    """Becomes the template in `start`, and an episode's process or a snapshot in each of its descendants."""

    _workers_ends: ClassVar[list[Connection]] = []  # A later template must not hold an earlier one open.

    def __init__(self, source: LocalSource, reveal: bool, detach: Callable[[], None]) -> None:
        """`detach` closes the worker's own descriptors, in the template."""
        self.name = source.blueprint.spec.name
        self._instance, self._reveal, self._detach = LocalInstance(source), reveal, detach
        self._children: set[int] = set()
        self._loop: asyncio.AbstractEventLoop | None = None

    def start(self) -> tuple[int, Connection]:
        ours, self._connection = Pipe()
        self._workers_ends.append(ours)
        if pid := os.fork():
            self._connection.close()
            return pid, ours
        try:
            self._detach()
            for connection in self._workers_ends:
                connection.close()
            # The template adopts the processes whose parents end first, and the kernel reaps them for it.
            ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
            signal.signal(signal.SIGCHLD, signal.SIG_IGN)
            gc.freeze()  # Or each child's first collection would copy the whole heap.
            self._serve()
        finally:
            os._exit(1)

    def _serve(self) -> NoReturn:
        verbs: dict[str, Callable[..., list[Any] | None]] = {FORK: self._fork, PLAY: self._play, CLOSE: self._close}
        with contextlib.suppress(EOFError, ConnectionError):
            while True:
                verb, *arguments = msgpack.unpackb(self._connection.recv_bytes())
                try:
                    answer = verbs[verb](*arguments)
                except (Exception, SystemExit) as cause:
                    answer = [wire.write_error(failures.typed(self.name, cause, self._reveal)).SerializeToString()]
                if answer:
                    self._connection.send_bytes(msgpack.packb(answer))
        os._exit(0)

    def _close(self) -> list[Any]:
        self._run(self._instance.close())
        return [None]

    def _play(self, action: bytes | None, task: int, seed: int, results: bytes) -> list[Any]:
        at = Position(b"", "", task, seed, b"", results)
        if action is None:
            outcome = self._run(self._instance.reset(at))
        else:
            message = pb.Action.FromString(action)
            outcome = self._run(self._instance.step(wire.read_action(message.text, message.tool_calls), at))
        return [None, outcome, at.results, at.ended, at.hidden]

    def _fork(self) -> list[Any] | None:
        connection = Connection(recv_handle(self._connection))
        os.set_inheritable(connection.fileno(), False)
        if threading.active_count() > 1:
            raise EnvironmentFailed("the environment has started threads, which a fork would lose")
        random_state, offsets = random.getstate(), _file_offsets()
        if pid := os.fork():
            connection.close()
            if self._instance.env is not None:
                self._children.add(pid)
                self._reap()
            return [None, pid]
        self._connection.close()
        self._connection, self._children, self._loop = connection, set(), None
        signal.signal(signal.SIGCHLD, self._reap)
        random.setstate(random_state)  # CPython reseeds it in a child.
        _reopen(offsets)
        return None

    def _reap(self, *signal_arguments: object) -> None:
        """Wait only for our own forks: the environment may want its subprocesses' exit codes."""
        for pid in list(self._children):
            with contextlib.suppress(ChildProcessError):
                if not os.waitpid(pid, os.WNOHANG)[0]:
                    continue
            self._children.discard(pid)

    def _run(self, work: Coroutine[Any, Any, object]) -> object:
        if not self._instance.pace.overlaps:
            return run_through(work)
        # Not epoll, whose list a child shares with its parent and edits when it drops the inherited loop.
        self._loop = self._loop or asyncio.SelectorEventLoop(selectors.PollSelector())
        return self._loop.run_until_complete(work)


def _file_offsets() -> dict[int, int]:
    offsets = {}
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        with contextlib.suppress(OSError):
            if descriptor > 2 and stat.S_ISREG(os.fstat(descriptor).st_mode):
                offsets[descriptor] = os.lseek(descriptor, 0, os.SEEK_CUR)
    return offsets


def _reopen(offsets: dict[int, int]) -> None:
    """A forked descriptor shares its offset, so one branch's reading would move another's."""
    for descriptor, offset in offsets.items():
        flags = fcntl.fcntl(descriptor, fcntl.F_GETFL) & (os.O_ACCMODE | os.O_APPEND)
        with contextlib.suppress(PermissionError):
            own = os.open(f"/proc/self/fd/{descriptor}", flags)
            os.lseek(own, offset, os.SEEK_SET)
            os.dup2(own, descriptor, inheritable=False)
            os.close(own)
