"""A call as the gateway holds it: a row that it passes on, with what routing needs."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from envwire import EnvwireError, frames
from envwire.v1 import envwire_pb2 as pb

if TYPE_CHECKING:
    from envwire_server.pool.process import WorkerProcess

_NO_CALL: frames.Call = (0, 0, "", "", 0, 0, b"", "", b"")
_RESENT = pb.CallDetails(resent=True).SerializeToString()  # Appending this to a call's details sets the field.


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
    def deliver(self, job: Job, reply: frames.Reply) -> None: ...


class Job:
    __slots__ = ("blame", "call", "caller", "episode", "id", "process", "size", "ticket", "traits")

    def __init__(self, call: frames.Call, caller: Caller | None, traits: Traits, episode: int | None) -> None:
        self.id, _, _, _, _, _, hidden, text, details = self.call = call
        self.size, self.traits = len(hidden) + len(text) + len(details), traits
        self.caller = caller  # None once it is answered or cancelled.
        self.episode = episode  # A hash that picks the worker, or None where any will do.
        self.process: WorkerProcess | None = None
        self.ticket, self.blame = 0, 0.0  # It has the blame for this many lost workers.

    def answer(self, reply: frames.Reply) -> None:
        caller, self.caller = self.caller, None
        if caller is not None:
            caller.deliver(self, reply)

    def fail(self, error: EnvwireError) -> None:
        self.answer(frames.error_reply(self.id, error))

    def cancel(self) -> None:
        self.caller, self.call = None, _NO_CALL
        # A call with side effects runs to its end, so that a retry finds its result.
        if self.process is not None and not self.traits.runs_once:
            self.process.withdraw(self.ticket)

    def mark_resent(self) -> None:
        self.call = (*self.call[:-1], self.call[-1] + _RESENT)

    def placeholder(self) -> Job:
        """Stands for this job at a worker that has yet to skip it: unwanted, and not to be moved again."""
        return Job(_NO_CALL, None, self.traits, episode=0)
