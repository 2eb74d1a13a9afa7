"""The process in which `envwire check` runs an environment: a worker's stepper, and a view of its insides.

Unlike a pool it never retries or spreads calls, so the checker knows which process ran what, in which order.
"""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
import functools
import itertools
import logging
import logging.handlers
import subprocess
import sys
import time
from collections import deque
from collections.abc import Coroutine, Iterator, Mapping, Sequence
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from numbers import Real
from typing import Any

from envwire import Action, EnvironmentFailed, InvalidRequest, StepTimeout, frames, values, wire
from envwire.v1 import envwire_pb2 as pb
from envwire_server.config import load_config
from envwire_server.inline import InlineWorker
from envwire_server.launching import become_worker
from envwire_server.pool.child import Child, spawn
from envwire_server.worker import failures
from envwire_server.worker.assignment import Assignment
from envwire_server.worker.instances import LocalInstance, LocalSource

_TICK_SECONDS = 0.05
_CLOSE_SECONDS = 2.0
_MOST_VALUES = 200
_MOST_BITS = 10_000  # Python refuses to spell a much larger integer.


class ProbeProcess:
    """The checker's handle on it. After a hang or a crash, the next question starts another."""

    def __init__(self, id: str, options: dict[str, Any], timeout: float, pool_settings: dict[str, Any]) -> None:
        (pool,) = load_config([id], options=options, reveal=True, timeout=timeout, pool_settings=pool_settings).pools
        self._place = pool.place
        self._name, self._bounds, self._start_timeout = id, pool.assignment.bounds, pool.start_timeout
        self._assignment = _pack_assignment(pool.assignment)
        self._process: Child | None = None
        self._is_loaded = False

    def launch(self) -> None:
        """Start it, unless it runs, without waiting."""
        if self._process is not None:
            return
        self._connection, theirs = Pipe()
        their_lifeline, self._lifeline = Pipe(duplex=False)
        with theirs, their_lifeline:
            descriptors = (theirs.fileno(), their_lifeline.fileno())
            self._process = spawn(self._place, __name__, descriptors, subprocess.DEVNULL)

    def ask(self, question: str, *arguments: Any, steps: int = 1) -> Any:
        """Call a method of `_Probe`, which has the timeout once for each of `steps`."""
        if not self._is_loaded:
            self.launch()
            self._exchange(self._assignment, self._start_timeout, float("inf"))
            self._is_loaded, self._memory_limit = True, self._memory() + self._bounds.memory_bytes
        return self._exchange(values.pack([question, *arguments]), steps * self._bounds.timeout, self._memory_limit)

    def close(self) -> None:
        if self._is_loaded:
            with contextlib.suppress(EnvironmentFailed):
                self._exchange(values.pack(["close"]), _CLOSE_SECONDS, self._memory_limit)
        self._kill()

    def _exchange(self, request: bytes, seconds: float, memory_limit: float) -> Any:
        try:
            self._connection.send_bytes(request)
            self._wait(seconds, memory_limit)
            error, answer = values.unpack(self._connection.recv_bytes())
        except (EOFError, OSError):
            process, status = self._process, self._kill()
            if process and (refusal := process.refusal()):
                raise refusal from None
            crash = failures.crashed(self._name, failures.ending(status))
            raise (self._place.locate(crash) if request is self._assignment else crash) from None
        except BaseException:
            self._kill()
            raise
        if error:
            if not self._is_loaded:
                self._kill()
                raise self._place.locate(wire.read_error(pb.Error.FromString(error)))
            raise wire.read_error(pb.Error.FromString(error))
        return answer

    def _wait(self, seconds: float, memory_limit: float) -> None:
        assert self._process is not None
        deadline = time.monotonic() + seconds
        while not self._connection.poll(_TICK_SECONDS):
            if self._process.poll() is not None:  # A process that it forked may hold the connection open.
                raise EOFError
            if time.monotonic() > deadline:
                raise StepTimeout(f"{self._name!r} did not answer in {seconds:g} s")
            if self._memory() > memory_limit:
                raise failures.out_of_memory(self._name, self._bounds.memory_bytes)

    def _memory(self) -> int:
        return self._process.memory() if self._process else 0

    def _kill(self) -> int:
        """End it with its process group, and give its exit status."""
        process, self._process, self._is_loaded = self._process, None, False
        if process is None:
            return 0
        process.kill()
        self._connection.close()
        self._lifeline.close()
        return process.wait() or 0


def _pack_assignment(assignment: Assignment) -> bytes:
    try:
        return values.pack(assignment)
    except values.Unpackable as error:
        option = error.path.partition(".options")[2]
        raise InvalidRequest(
            f"options{option} is {error.description}, which cannot be sent to another process; pass plain data"
        ) from None


class _Probe(InlineWorker):
    """Its methods are the checker's questions. They take and give plain values."""

    may_fork = True

    def __init__(self, assignment: Assignment, connection: Connection) -> None:
        self._connection = connection
        self._log = logging.handlers.BufferingHandler(capacity=sys.maxsize)
        self._log.setLevel(logging.WARNING)
        failures.log.addHandler(self._log)
        self._load(assignment)
        self._prototype = self._served.blueprint.prototype

    def describe(self) -> bytes:
        return wire.write_spec(self.spec).SerializeToString()

    def call(self, call: frames.Call) -> frames.Reply:
        return self.answer(call)[0]

    def reference(self, task: int, seed: int) -> list[bytes]:
        return _encode_actions("reference()", self._prototype.reference(task, seed) or ())

    def example_actions(self) -> list[bytes]:
        return _encode_actions("example_actions()", self._prototype.example_actions())

    def results_hash(self, seal: bytes) -> bytes:
        return self._served.sealer.open(seal).results

    def hidden_values(self, seal: bytes) -> list[tuple[str, str]]:
        return list(itertools.islice(_leaves(self.reveal(seal)), _MOST_VALUES))

    def attribute_values(self, seal: bytes) -> list[tuple[str, str]]:
        """Those of an instance that was just reset as this state was, less what `setup` made."""
        blueprint = self._served.blueprint

        def own_values(env: object) -> list[tuple[str, str]]:
            own = {name: value for name, value in vars(env).items() if name not in blueprint.shared}
            return list(itertools.islice(_leaves(own), _MOST_VALUES))

        if self.spec.branching == "pure":
            return own_values(self._prototype)
        instance = LocalInstance(LocalSource(blueprint, self._served.local_pace, self._stepper.cache))
        try:
            self.run_async(instance.start(self._served.sealer.open(seal)))
            return own_values(instance.env)
        finally:
            self._stepper.cache.discard(instance)

    def forget(self) -> None:
        """Drop every instance, spare and snapshot, as an eviction would."""
        self._stepper.cache.clear()

    def take_warnings(self) -> list[str]:
        warnings = [record.getMessage() for record in self._log.buffer if record.levelno == logging.WARNING]
        self._log.flush()
        return warnings

    def run_async(self, work: Coroutine[Any, Any, Any]) -> Any:
        return self._loop.run_until_complete(work)

    def detach(self) -> None:
        self._connection.close()

    @functools.cached_property
    def _loop(self) -> asyncio.AbstractEventLoop:
        """On the main thread, as in a worker."""
        return asyncio.new_event_loop()


def _encode_actions(method: str, actions: Sequence[str | Action]) -> list[bytes]:
    listed = [actions] if isinstance(actions, str | Action) else list(actions)
    if isinstance(actions, str | Action) or not all(isinstance(action, str | Action) for action in listed):
        raise EnvironmentFailed(f"{method} must return a list of strs or Actions")
    return [wire.write_action(action).SerializeToString() for action in listed]


def _leaves(root: object) -> Iterator[tuple[str, str]]:
    """The texts and numbers in a value, outermost first, each with the name of its field."""
    pending, seen = deque([("", root)]), set()
    while pending:
        name, value = pending.popleft()
        if isinstance(value, int) and value.bit_length() > _MOST_BITS:
            continue
        if isinstance(value, str | Real):
            yield name, str(value)
        elif id(value) not in seen:
            seen.add(id(value))
            pending += itertools.islice(_parts(name, value), _MOST_VALUES)


def _parts(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, Mapping):
        yield from ((key if isinstance(key, str) else name, part) for key, part in value.items())
    elif dataclasses.is_dataclass(value):
        yield from ((field.name, getattr(value, field.name, None)) for field in dataclasses.fields(value))
    elif isinstance(value, list | tuple | set | frozenset):
        yield from zip(getattr(value, "_fields", itertools.repeat(name)), value, strict=False)


def main() -> None:
    (descriptor,) = become_worker()
    connection, probe = Connection(descriptor), None
    while True:
        request = values.unpack(connection.recv_bytes())
        error = answer = None
        try:
            if probe is None:
                probe = _Probe(request, connection)
            else:
                answer = getattr(probe, request[0])(*request[1:])
        except (Exception, SystemExit) as cause:
            name = probe.spec.name if probe else request.entries[0].name
            error = wire.write_error(failures.typed(name, cause, reveal=True)).SerializeToString()
        connection.send_bytes(values.pack([error, answer]))
