"""A call inside a worker."""

from __future__ import annotations

from collections.abc import Sequence

from envwire import Action, frames
from envwire.v1 import envwire_pb2 as pb
from envwire_server.worker.seal import Position

STARTS = frozenset({pb.CALL_KIND_RESET, pb.CALL_KIND_SCORE})
"""The kinds that start an episode."""
_NO_DETAILS = pb.CallDetails()

Draft = tuple[int, int, bytes | Position, str, bytes, int, str, bytes]
"""A reply that may hold a position where its seal belongs. It is sealed as it is packed."""


class Call:
    __slots__ = ("action", "at", "details", "id", "kind", "row", "to")

    # These are set when the call is admitted.
    at: Position
    """The state that it is about, or a new episode's first."""
    to: Position
    """Where its action leads."""
    action: Action

    def __init__(self, row: frames.Call) -> None:
        self.row, self.id, self.kind = row, row[0], row[1]
        self.details = _NO_DETAILS

    @property
    def history(self) -> Sequence[pb.Action]:
        return self.details.history
