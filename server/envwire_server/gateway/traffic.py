"""Counts and times each environment's calls, from when the gateway reads one until it has the reply."""

from __future__ import annotations

from collections import Counter
from time import monotonic

from envwire import frames
from envwire.v1 import envwire_pb2 as pb
from envwire_server.pool.counters import Histogram
from envwire_server.pool.job import Caller, Job

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)


class Traffic:
    """One environment's."""

    def __init__(self) -> None:
        self.seconds: dict[int, Histogram] = {}
        """By the kind of call."""
        self.errors = Counter[str]()

    def watch(self, kind: int, caller: Caller) -> Caller:
        """The caller for calls of this kind that arrive now."""
        if kind not in self.seconds:
            self.seconds[kind] = Histogram(_SECONDS)
        return _Watched(caller, self.seconds[kind], self.errors)


class _Watched:
    __slots__ = ("_began", "_caller", "_errors", "_seconds")

    def __init__(self, caller: Caller, seconds: Histogram, errors: Counter[str]) -> None:
        self._caller, self._seconds, self._errors, self._began = caller, seconds, errors, monotonic()

    def deliver(self, job: Job, reply: frames.Reply) -> None:
        self._seconds.observe(monotonic() - self._began)
        if frames.is_error(reply):
            kind = frames.details_of(reply).error.kind
            if kind != pb.ERROR_KIND_HISTORY_NEEDED:  # That only asks for the call again.
                self._errors[pb.ErrorKind.Name(kind).removeprefix("ERROR_KIND_").lower()] += 1
        self._caller.deliver(job, reply)
