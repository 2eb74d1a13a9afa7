"""One client's stream of batched calls."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from typing import Any

import grpc
from google.protobuf.message import DecodeError

from envwire import frames, limits
from envwire.v1 import envwire_pb2 as pb
from envwire_server.gateway.router import Router
from envwire_server.pool.job import Job

_FRAME_BYTES = limits.MIB
_HELD_BYTES = 64 * limits.MIB  # Past this the stream is not read, and flow control slows its client down.
_CALL_BYTES = 1024
_HEARTBEAT_SECONDS, _FAREWELL_SECONDS = 2.5, 1.0
_HOLD_SECONDS, _HOLD_SECONDS_A_CALL = 0.002, 0.0001  # How long replies wait for the rest of their frame.
# "All that I read is answered." A status of OK would say as much, but a client that is still writing can lose that.
_FAREWELL = pb.StreamResponse(replica=pb.Replica(draining=True)).SerializeToString()


class _Frame:
    """The calls that came in one message. A message costs as much as ten steps, so they are answered together."""

    def __init__(self, stream: Stream, call_count: int) -> None:
        self._stream = stream
        self.jobs: set[Job] = set()
        self.hold_seconds = _HOLD_SECONDS + min(call_count, 100) * _HOLD_SECONDS_A_CALL

    def deliver(self, job: Job, reply: frames.Reply | None) -> None:
        stream = self._stream
        self.jobs.remove(job)
        stream.answered_bytes += job.size + _CALL_BYTES
        if reply is not None:
            stream.replies.append(reply)
        if not self.jobs:
            stream.unanswered.remove(self)
            stream.flush()
        elif stream.hold is None:
            stream.hold = asyncio.get_running_loop().call_later(self.hold_seconds, stream.flush)


class Stream:
    def __init__(self, router: Router, context: grpc.aio.ServicerContext[Any, Any]) -> None:
        self._router, self._context = router, context
        self.unanswered: set[_Frame] = set()
        self.replies: list[frames.Reply] = []
        self.hold: asyncio.TimerHandle | None = None
        self._held_bytes = self.answered_bytes = 0  # A call is held until its reply is written.
        self._has_room, self._has_news = asyncio.Event(), asyncio.Event()
        self._notice: bytes | None = None  # A message without replies, yet to be written.
        self._heartbeat = asyncio.get_running_loop().call_later(_HEARTBEAT_SECONDS, self._beat)
        self._reader = asyncio.create_task(self._read())
        self._reader.add_done_callback(lambda _: self._has_news.set())

    async def run(self, replica: pb.Replica) -> None:
        """Until the client or `stop_reading` ends the calls, and all of them are answered."""
        try:
            await self._context.write(pb.StreamResponse(replica=replica).SerializeToString())
            while self.replies or self.unanswered or not self._reader.done():
                await self._has_news.wait()
                self._has_news.clear()
                await self._write()
            if self._reader.cancelled():
                await self._context.write(_FAREWELL)
                if replica.draining:  # HAProxy drops what it holds when we end a stream first.
                    await asyncio.sleep(_FAREWELL_SECONDS)
            elif isinstance(self._reader.exception(), DecodeError | ValueError):
                reason = "a message is not a StreamRequest with columns of equal length"
                await self._context.abort(grpc.StatusCode.INVALID_ARGUMENT, reason)
        finally:
            self._heartbeat.cancel()
            self._reader.cancel()
            self._cancel(lambda job: True)

    def announce(self, replica: pb.Replica) -> None:
        self._notice = pb.StreamResponse(replica=replica).SerializeToString()
        self._has_news.set()

    def stop_reading(self) -> None:
        self._reader.cancel()

    def flush(self) -> None:
        if self.hold is not None:
            self.hold.cancel()
        self.hold = None
        self._has_news.set()

    def _beat(self) -> None:
        self._heartbeat = asyncio.get_running_loop().call_later(_HEARTBEAT_SECONDS, self._beat)
        self._notice = self._notice or b""
        self._has_news.set()

    async def _read(self) -> None:
        while (message := await self._context.read()) is not grpc.aio.EOF:
            self._admit(message)
            while self._held_bytes > _HELD_BYTES:
                self._has_room.clear()
                await self._has_room.wait()

    async def _write(self) -> None:
        if self._notice is not None:
            notice, self._notice = self._notice, None
            await self._context.write(notice)
        replies, self.replies = self.replies, []
        answered_bytes, self.answered_bytes = self.answered_bytes, 0
        for frame in frames.write_replies(replies, _FRAME_BYTES) if replies else ():
            if len(frame) > _FRAME_BYTES:
                await self._context.write(pb.StreamResponse(coming_bytes=len(frame)).SerializeToString())
            await self._context.write(frame)
        self._held_bytes -= answered_bytes
        self._has_room.set()

    def _admit(self, message: bytes) -> None:
        calls, cancelled_ids = frames.read_calls(message)
        if unwanted := set(cancelled_ids):
            self._cancel(lambda job: job.id in unwanted)
        jobs, replies = self._router.submit(calls, frame := _Frame(self, len(calls)))
        self._held_bytes += len(calls) * _CALL_BYTES + sum([job.size for job in jobs])
        if jobs:
            frame.jobs.update(jobs)
            self.unanswered.add(frame)
            self._router.dispatch()
        if replies:
            self.replies += replies
            self.answered_bytes += len(replies) * _CALL_BYTES
            self.flush()

    def _cancel(self, is_unwanted: Callable[[Job], bool]) -> None:
        for frame in list(self.unanswered):
            for job in list(filter(is_unwanted, frame.jobs)):
                self._router.cancel(job)
                frame.deliver(job, None)
