"""A call as the gateway holds it: a row that it passes on, with what routing needs."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

from envwire import EnvwireError, frames, limits
from envwire.v1 import envwire_pb2 as pb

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


class Caller(Protocol):
    def deliver(self, job: Job, reply: frames.Reply) -> None: ...


class Job:
    __slots__ = ("blame", "call", "caller", "episode", "id", "size", "traits")

    def __init__(self, call: frames.Call, caller: Caller | None, traits: Traits, episode: int | None) -> None:
        self.id, _, _, _, _, _, hidden, text, details = self.call = call
        self.size, self.traits = len(hidden) + len(text), traits
        self.blame = 0.0  # How many lost workers are held against it.
        if details:
            self.size += min(len(details), limits.COUNTED_HISTORY_BYTES)
        self.caller = caller  # None once it is cancelled.
        self.episode = episode  # A hash that picks the worker, or None where any will do.

    def fail(self, error: EnvwireError) -> None:
        if self.caller is not None:
            self.caller.deliver(self, frames.error_reply(self.id, error))

    def cancel(self) -> None:
        """Pools skip it from now on. `Pool.withdraw_cancelled` tells a worker that has it already."""
        self.caller, self.call = None, _NO_CALL

    def mark_resent(self) -> None:
        self.call = (*self.call[:-1], self.call[-1] + _RESENT)

    def placeholder(self) -> Job:
        """Stands for this job at a worker that has yet to skip it: unwanted, and not to be moved again."""
        return Job(_NO_CALL, None, self.traits, episode=0)
