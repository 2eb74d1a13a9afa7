"""The process itself, which answers the checker's questions."""

from __future__ import annotations

import asyncio
import functools
import logging
import logging.handlers
import sys
from collections.abc import Coroutine, Sequence
from multiprocessing.connection import Connection
from typing import Any

from envwire import Action, EnvironmentFailed, frames, values, wire
from envwire_server.inline import InlineWorker
from envwire_server.launching import become_worker
from envwire_server.probe.leaves import first_leaves
from envwire_server.worker import failures
from envwire_server.worker.assignment import Assignment
from envwire_server.worker.instances import LocalInstance, LocalSource


class Probe(InlineWorker):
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
        return first_leaves(self.reveal(seal))

    def attribute_values(self, seal: bytes) -> list[tuple[str, str]]:
        """Those of an instance that was just reset as this state was, less what `setup` made."""
        blueprint = self._served.blueprint

        def own_values(env: object) -> list[tuple[str, str]]:
            own = {name: value for name, value in vars(env).items() if name not in blueprint.shared}
            return first_leaves(own)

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


def main() -> None:
    (descriptor,) = become_worker()
    connection, probe = Connection(descriptor), None
    while True:
        request = values.unpack(connection.recv_bytes())
        error = answer = None
        try:
            if probe is None:
                probe = Probe(request, connection)
            else:
                answer = getattr(probe, request[0])(*request[1:])
        except (Exception, SystemExit) as cause:
            name = probe.spec.name if probe else request.entries[0].name
            error = wire.write_error(failures.typed(name, cause, reveal=True)).SerializeToString()
        connection.send_bytes(values.pack([error, answer]))
