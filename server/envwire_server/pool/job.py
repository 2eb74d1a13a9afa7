"""A call as the gateway holds it: opaque bytes, with only what routing needs."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from envwire import EnvwireError, wire
from envwire.v1 import envwire_pb2 as pb

if TYPE_CHECKING:
    from envwire_server.pool.process import WorkerProcess


@dataclass(frozen=True)
class Traits:
    """What a pool knows of an environment."""

    name: str
    spec: pb.EnvironmentSpec
    overlaps: bool
    """Its calls wait on an event loop, and do not occupy a worker."""
    runs_once: bool
    fingerprint: bytes


class Caller(Protocol):
    def deliver(self, job: Job, frame: bytes) -> None:
        """Take the job's reply: a serialised StreamResponse."""


class Job:
    __slots__ = ("blame", "call", "caller", "episode", "id", "process", "size", "ticket", "traits")

    def __init__(self, id: int, call: bytes, caller: Caller | None, traits: Traits, episode: int | None) -> None:
        self.id, self.call, self.size, self.traits = id, call, len(call), traits
        self.caller = caller  # None once it is answered or cancelled.
        self.episode = episode  # A hash that picks the worker, or None where any will do.
        self.process: WorkerProcess | None = None
        self.ticket, self.blame = 0, 0.0  # It has the blame for this many lost workers.

    def answer(self, frame: bytes) -> None:
        caller, self.caller = self.caller, None
        if caller is not None:
            caller.deliver(self, frame)

    def fail(self, error: EnvwireError) -> None:
        self.answer(wire.error_frame(self.id, error))

    def cancel(self) -> None:
        self.caller, self.call = None, b""
        # A call with side effects runs to its end, so that a retry finds its result.
        if self.process is not None and not self.traits.runs_once:
            self.process.withdraw(self.ticket)

    def placeholder(self) -> Job:
        """Stands for this job at a worker that has yet to skip it: unwanted, and not to be moved again."""
        return Job(self.id, b"", None, self.traits, episode=0)
