"""The stream's frames. On the wire they are columns, which convert in bulk; in Python each call or reply is a tuple."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from typing import Any

from envwire import limits, wire
from envwire.errors import EnvwireError
from envwire.v1 import envwire_pb2 as pb

Call = tuple[int, int, str, str, int, int, bytes, str, bytes]
_CALL_COLUMNS = ("ids", "kinds", "environments", "episode_ids", "tasks", "seeds", "hiddens", "texts", "details")

Reply = tuple[int, int, bytes, str, bytes, int, str, bytes]
_REPLY_COLUMNS = ("ids", "steps", "hiddens", "texts", "rewards", "flags", "info_jsons", "details")
_SIZED_REPLY_COLUMNS = (2, 3, 4, 6, 7)


@functools.cache
def keep_freed_buffers() -> None:
    """Stop glibc from returning each large frame's memory to the kernel, to fault it in again for the next.

    Its thresholds for that rise to the largest block freed so far, up to 32 MiB: see mallopt(3).
    """
    bytes(31 * limits.MIB)  # Mapped and never touched. A second one would be taken from the heap, and zeroed.


def write_calls(calls: Sequence[Call], cancelled_ids: Sequence[int] = ()) -> bytes:
    columns: dict[str, Any] = dict(zip(_CALL_COLUMNS, zip(*calls, strict=True), strict=False))
    return pb.StreamRequest(**columns, cancelled_ids=cancelled_ids).SerializeToString()


def read_calls(frame: bytes) -> tuple[list[Call], Sequence[int]]:
    """The calls and the cancelled ids. Raises ValueError or DecodeError for a malformed frame."""
    message = pb.StreamRequest.FromString(frame)
    return _rows(message, _CALL_COLUMNS), message.cancelled_ids


def write_replies(replies: Sequence[Reply], most_bytes: int) -> Iterator[bytes]:
    """Frames of about `most_bytes` or less, unless one reply is larger."""
    columns: list[Any] = list(zip(*replies, strict=True))
    if len(replies) > 1 and sum(sum(map(len, columns[index])) for index in _SIZED_REPLY_COLUMNS) > most_bytes:
        yield from write_replies(replies[: len(replies) // 2], most_bytes)
        yield from write_replies(replies[len(replies) // 2 :], most_bytes)
    else:
        yield pb.StreamResponse(**dict(zip(_REPLY_COLUMNS, columns, strict=True))).SerializeToString()


def read_replies(frame: bytes) -> list[Reply]:
    return _rows(pb.StreamResponse.FromString(frame), _REPLY_COLUMNS)


def detailed_reply(call_id: int, details: pb.ReplyDetails) -> Reply:
    """A reply that is no step's."""
    flags = pb.REPLY_FLAG_ERROR if details.HasField("error") else 0
    return call_id, 0, b"", "", b"", flags, "", details.SerializeToString()


def error_reply(call_id: int, error: EnvwireError) -> Reply:
    return detailed_reply(call_id, pb.ReplyDetails(error=wire.write_error(error)))


def details_of(reply: Reply) -> pb.ReplyDetails:
    return pb.ReplyDetails.FromString(reply[-1])


def is_error(reply: Reply) -> bool:
    return reply[5] == pb.REPLY_FLAG_ERROR


def _rows(message: pb.StreamRequest | pb.StreamResponse, columns: Sequence[str]) -> list[Any]:
    return list(zip(*[getattr(message, column)[:] for column in columns], strict=True))
