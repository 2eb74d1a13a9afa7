"""Makes the calls of an environment with side effects run at most once, however often they are sent."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Awaitable, Callable

from envwire import StateLost, limits
from envwire.v1 import envwire_pb2 as pb
from envwire_server.worker.pace import Pace
from envwire_server.worker.seal import chain

_KEPT_BYTES = 2 * limits.RESULT_BYTES
_ENTRY_BYTES = 1024


class Receipts:
    """The latest replies, by request. A retry whose receipt is gone gets `StateLost`."""

    def __init__(self, name: str, pace: Pace) -> None:
        self._name, self._pace = name, pace
        self._replies = OrderedDict[bytes, bytes]()
        self._running: set[bytes] = set()
        self._bytes = 0

    async def once(self, kind: str, call: pb.Call, reply: pb.Reply, run: Callable[[], Awaitable[None]]) -> None:
        if kind not in ("reset", "score") and not call.step.call_id:
            return await run()  # A step that has run has taken its instance away, so it cannot run again.
        key = chain(kind.encode(), getattr(call, kind).SerializeToString())
        while key in self._running:
            await self._pace.wait()
        if key in self._replies:
            reply.ParseFromString(self._replies[key])
            return None
        if call.resent and kind != "step":
            raise StateLost(f"this {kind} of {self._name!r} may have run already, and its result is lost")
        self._running.add(key)
        try:
            await run()
        finally:
            self._running.remove(key)
        if reply.error.kind != pb.ERROR_KIND_UNAVAILABLE:
            self._store(key, reply.SerializeToString())
        return None

    def _store(self, key: bytes, reply: bytes) -> None:
        self._replies[key] = reply
        self._bytes += len(reply) + _ENTRY_BYTES
        while self._bytes > _KEPT_BYTES:
            self._bytes -= len(self._replies.popitem(last=False)[1]) + _ENTRY_BYTES
