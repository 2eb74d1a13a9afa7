"""Makes the calls of an environment with side effects run at most once, however often they are sent."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Awaitable, Callable

from envwire import StateLost, limits, wire
from envwire.v1 import envwire_pb2 as pb
from envwire_server.worker.pace import Pace
from envwire_server.worker.seal import chain

_KEPT_BYTES = 2 * limits.RESULT_BYTES
_ENTRY_BYTES = 1024


class Receipts:
    """The latest replies, by request. A retry whose receipt is gone gets `StateLost`."""

    def __init__(self, name: str, pace: Pace) -> None:
        self._name, self._pace = name, pace
        self._frames = OrderedDict[bytes, bytes]()
        self._running: set[bytes] = set()
        self._bytes = 0

    async def once(self, call: pb.Call, run: Callable[[], Awaitable[bytes]]) -> bytes:
        """`run` gives the reply's frame, and so does this."""
        starts_episode = call.kind in (pb.CALL_KIND_RESET, pb.CALL_KIND_SCORE)
        if not starts_episode and not call.call_id:
            return await run()  # A step that has run has taken its instance away, so it cannot run again.
        key = _key_of(call)
        while key in self._running:
            await self._pace.wait()
        if key in self._frames:
            stored = pb.StreamResponse.FromString(self._frames[key])
            stored.replies[0].id = call.id
            return stored.SerializeToString()
        if call.resent and starts_episode:
            lost = StateLost(f"this call of {self._name!r} may have run already, and its result is lost")
            return wire.error_frame(call.id, lost)
        self._running.add(key)
        try:
            frame = await run()
        finally:
            self._running.remove(key)
        if pb.StreamResponse.FromString(frame).replies[0].error.kind != pb.ERROR_KIND_UNAVAILABLE:
            self._store(key, frame)
        return frame

    def _store(self, key: bytes, frame: bytes) -> None:
        self._frames[key] = frame
        self._bytes += len(frame) + _ENTRY_BYTES
        while self._bytes > _KEPT_BYTES:
            self._bytes -= len(self._frames.popitem(last=False)[1]) + _ENTRY_BYTES


def _key_of(call: pb.Call) -> bytes:
    """What all tries of a call have in common."""
    request = pb.Call()
    request.CopyFrom(call)
    request.id, request.resent = 0, False
    return chain(b"", request.SerializeToString())
