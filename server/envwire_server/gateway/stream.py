"""One client's stream of batched calls."""

from __future__ import annotations

import asyncio
import bisect
import itertools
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
_HOLD_SECONDS = 0.004


class Stream:
    def __init__(self, router: Router, context: grpc.aio.ServicerContext[Any, Any]) -> None:
        self._router, self._context = router, context
        self._jobs: dict[int, tuple[Job, set[Job]]] = {}
        self._replies: list[bytes] = []
        self._hold: asyncio.TimerHandle | None = None
        self._held_bytes = 0
        self._has_room, self._has_news = asyncio.Event(), asyncio.Event()
        self._reader = asyncio.create_task(self._read())
        self._reader.add_done_callback(lambda _: self._has_news.set())

    async def run(self) -> None:
        """Until the client or `drain` ends the calls, and all of them are answered."""
        try:
            await self._context.write(b"")
            while self._replies or self._jobs or not self._reader.done():
                await self._has_news.wait()
                self._has_news.clear()
                if self._replies:
                    await self._context.write(self._next_frame())
            if not self._reader.cancelled() and isinstance(self._reader.exception(), DecodeError):
                await self._context.abort(grpc.StatusCode.INVALID_ARGUMENT, "a message is not a StreamRequest")
        finally:
            self._reader.cancel()
            for job, _ in self._jobs.values():
                job.cancel()

    def drain(self) -> None:
        self._reader.cancel()

    def deliver(self, job: Job, frame: bytes) -> None:
        """A gRPC message costs as much as ten steps, so calls that came together are answered together if they can."""
        siblings = self._forget(job)
        self._replies.append(frame)
        self._held_bytes += len(frame)
        if not siblings:
            self._flush()
        elif self._hold is None:
            self._hold = asyncio.get_running_loop().call_later(_HOLD_SECONDS, self._flush)

    async def _read(self) -> None:
        while (message := await self._context.read()) is not grpc.aio.EOF:
            self._admit(pb.StreamRequest.FromString(message))
            while self._held_bytes > _HELD_BYTES:
                self._has_room.clear()
                await self._has_room.wait()

    def _admit(self, frame: pb.StreamRequest) -> None:
        siblings: set[Job] = set()
        for call in frame.calls:
            call_id = call.id
            if call_id in self._jobs:
                self._reply(wire.error_frame(call_id, InvalidRequest("another unanswered call has this id")))
            elif isinstance(job := self._router.submit(call, self), Job):
                siblings.add(job)
                self._jobs[call_id] = job, siblings
                self._held_bytes += job.size + _JOB_BYTES
            else:
                self._reply(job)
        for call_id in frame.cancelled_ids:
            if call_id in self._jobs:
                cancelled, _ = self._jobs[call_id]
                self._forget(cancelled)
                cancelled.cancel()
        self._router.dispatch()

    def _forget(self, job: Job) -> set[Job]:
        """Returns the unanswered jobs of its frame."""
        _, siblings = self._jobs.pop(job.id)
        siblings.remove(job)
        self._held_bytes -= job.size + _JOB_BYTES
        return siblings

    def _reply(self, frame: bytes) -> None:
        self._replies.append(frame)
        self._held_bytes += len(frame)
        self._flush()

    def _flush(self) -> None:
        if self._hold is not None:
            self._hold.cancel()
        self._hold = None
        self._has_news.set()

    def _next_frame(self) -> bytes:
        replies, self._replies = self._replies, []
        size = sum(map(len, replies))
        if size > _FRAME_BYTES:
            count = 1 + bisect.bisect(list(itertools.accumulate(map(len, replies))), _FRAME_BYTES)
            replies, self._replies = replies[:count], replies[count:]
            self._has_news.set()
        frame = b"".join(replies)
        self._held_bytes -= len(frame)
        self._has_room.set()
        return frame
