"""One client's stream of batched calls."""

from __future__ import annotations

import asyncio
from collections import deque
from typing import Any

import grpc
from google.protobuf.message import DecodeError

from envwire import InvalidRequest, limits, wire
from envwire.v1 import envwire_pb2 as pb
from envwire_server.gateway.router import Router
from envwire_server.pool.job import Job

_FRAME_BYTES = limits.MIB
_HELD_BYTES = 64 * limits.MIB  # Past this the stream is not read, and flow control slows its client down.
_JOB_BYTES = 1024


class Stream:
    def __init__(self, router: Router, context: grpc.aio.ServicerContext[Any, Any]) -> None:
        self._router, self._context = router, context
        self._jobs: dict[int, Job] = {}
        self._replies: deque[bytes] = deque()
        self._held_bytes = 0
        self._has_room, self._has_news = asyncio.Event(), asyncio.Event()
        self._reader = asyncio.create_task(self._read())
        self._reader.add_done_callback(lambda _: self._has_news.set())

    async def run(self) -> None:
        """Until the client or `drain` ends the calls, and all of them are answered."""
        try:
            await self._context.write(b"")
            while self._replies or self._jobs or not self._reader.done():
                if self._replies:
                    await self._context.write(self._next_frame())
                else:
                    self._has_news.clear()
                    await self._has_news.wait()
            if not self._reader.cancelled() and isinstance(self._reader.exception(), DecodeError):
                await self._context.abort(grpc.StatusCode.INVALID_ARGUMENT, "a message is not a StreamRequest")
        finally:
            self._reader.cancel()
            for job in self._jobs.values():
                job.cancel()

    def drain(self) -> None:
        self._reader.cancel()

    def deliver(self, job: Job, frame: bytes) -> None:
        self._forget(job)
        self._reply(frame)

    async def _read(self) -> None:
        while (message := await self._context.read()) is not grpc.aio.EOF:
            self._admit(pb.StreamRequest.FromString(message))
            while self._held_bytes > _HELD_BYTES:
                self._has_room.clear()
                await self._has_room.wait()

    def _admit(self, frame: pb.StreamRequest) -> None:
        for call in frame.calls:
            if call.id in self._jobs:
                self._reply(wire.error_frame(call.id, InvalidRequest("another unanswered call has this id")))
            elif isinstance(job := self._router.submit(call, self), Job):
                self._jobs[job.id] = job
                self._held_bytes += job.size + _JOB_BYTES
            else:
                self._reply(job)
        for call_id in frame.cancelled_ids:
            if cancelled := self._jobs.get(call_id):
                self._forget(cancelled)
                cancelled.cancel()
        self._router.dispatch()

    def _forget(self, job: Job) -> None:
        del self._jobs[job.id]
        self._held_bytes -= job.size + _JOB_BYTES

    def _reply(self, frame: bytes) -> None:
        if not self._replies:
            self._has_news.set()
        self._replies.append(frame)
        self._held_bytes += len(frame)

    def _next_frame(self) -> bytes:
        parts, size = [], 0
        while self._replies and size < _FRAME_BYTES:
            parts.append(self._replies.popleft())
            size += len(parts[-1])
        self._held_bytes -= size
        self._has_room.set()
        return b"".join(parts)
