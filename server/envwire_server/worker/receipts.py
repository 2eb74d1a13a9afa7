"""Makes the calls of an environment with side effects run at most once, however often they are sent."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Awaitable, Callable
from typing import cast

import msgpack

from envwire import StateLost, frames, limits
from envwire.v1 import envwire_pb2 as pb
from envwire_server.worker.call import STARTS, Call, Draft
from envwire_server.worker.pace import Pace
from envwire_server.worker.seal import Sealer, chain

_KEPT_BYTES = 2 * limits.RESULT_BYTES
_ENTRY_BYTES = 1024


class Receipts:
    """The latest replies, by request. A retry whose receipt is gone gets `StateLost`."""

    def __init__(self, name: str, pace: Pace, sealer: Sealer) -> None:
        self._name, self._pace, self._sealer = name, pace, sealer
        self._replies = OrderedDict[bytes, bytes]()
        self._running: set[bytes] = set()
        self._bytes = 0

    async def once(self, run: Callable[[Call], Awaitable[Draft]], call: Call) -> Draft:
        if call.kind not in STARTS and not call.details.call_id:
            return await run(call)  # A step that has run has taken its instance away, so it cannot run again.
        key = chain(b"", msgpack.packb([call.details.call_id, *call.row[1:-1]]))
        while key in self._running:
            await self._pace.wait()
        if key in self._replies:
            return cast(Draft, (call.id, *msgpack.unpackb(self._replies[key])))
        if call.details.resent and call.kind in STARTS:
            lost = StateLost(f"this call of {self._name!r} may have run already, and its result is lost")
            return frames.error_reply(call.id, lost)
        self._running.add(key)
        try:
            reply = await run(call)
        finally:
            self._running.remove(key)
        if pb.ReplyDetails.FromString(reply[-1]).error.kind != pb.ERROR_KIND_UNAVAILABLE:
            self._store(key, msgpack.packb(reply[1:], default=self._sealer.seal))
        return reply

    def _store(self, key: bytes, reply: bytes) -> None:
        self._replies[key] = reply
        self._bytes += len(reply) + _ENTRY_BYTES
        while self._bytes > _KEPT_BYTES:
            self._bytes -= len(self._replies.popitem(last=False)[1]) + _ENTRY_BYTES
