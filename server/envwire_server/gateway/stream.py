"""One client's stream of batched calls."""

from __future__ import annotations

import asyncio
from typing import Any

import grpc
from google.protobuf.message import DecodeError

from envwire import InvalidRequest, frames, limits
from envwire_server.gateway.router import Router
from envwire_server.pool.job import Job

_FRAME_BYTES = limits.MIB
_HELD_BYTES = 64 * limits.MIB  # Past this the stream is not read, and flow control slows its client down.
_CALL_BYTES = 1024
_HOLD_SECONDS = 0.004


class Stream:
    def __init__(self, router: Router, context: grpc.aio.ServicerContext[Any, Any]) -> None:
        self._router, self._context = router, context
        self._jobs: dict[int, tuple[Job, set[Job]]] = {}  # Each with the unanswered jobs of its frame.
        self._replies: list[frames.Reply] = []
        self._hold: asyncio.TimerHandle | None = None
        self._held_bytes = self._answered_bytes = 0  # A call is held until its reply is written.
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
                await self._write()
            if not self._reader.cancelled() and isinstance(self._reader.exception(), DecodeError | ValueError):
                reason = "a message is not a StreamRequest with columns of equal length"
                await self._context.abort(grpc.StatusCode.INVALID_ARGUMENT, reason)
        finally:
            self._reader.cancel()
            for job, _ in self._jobs.values():
                self._router.cancel(job)

    def drain(self) -> None:
        self._reader.cancel()

    def deliver(self, job: Job, reply: frames.Reply | None) -> None:
        """A gRPC message costs as much as ten steps, so calls that came together are answered together if they can."""
        _, siblings = self._jobs.pop(job.id)
        siblings.remove(job)
        self._answered_bytes += job.size + _CALL_BYTES
        if reply is not None:
            self._replies.append(reply)
        if not siblings:
            self._flush()
        elif self._hold is None:
            self._hold = asyncio.get_running_loop().call_later(_HOLD_SECONDS, self._flush)

    async def _read(self) -> None:
        while (message := await self._context.read()) is not grpc.aio.EOF:
            self._admit(message)
            while self._held_bytes > _HELD_BYTES:
                self._has_room.clear()
                await self._has_room.wait()

    async def _write(self) -> None:
        replies, self._replies = self._replies, []
        answered_bytes, self._answered_bytes = self._answered_bytes, 0
        for frame in frames.write_replies(replies, _FRAME_BYTES) if replies else ():
            await self._context.write(frame)
        self._held_bytes -= answered_bytes
        self._has_room.set()

    def _admit(self, message: bytes) -> None:
        calls, cancelled_ids = frames.read_calls(message)
        siblings: set[Job] = set()
        self._held_bytes += len(calls) * _CALL_BYTES
        for call in calls:
            if call[0] in self._jobs:
                self._reply(frames.error_reply(call[0], InvalidRequest("another unanswered call has this id")))
            elif isinstance(job := self._router.submit(call, self), Job):
                siblings.add(job)
                self._jobs[job.id] = job, siblings
                self._held_bytes += job.size
            else:
                self._reply(job)
        for call_id in cancelled_ids:
            if call_id in self._jobs:
                cancelled, _ = self._jobs[call_id]
                self._router.cancel(cancelled)
                self.deliver(cancelled, None)
        self._router.dispatch()

    def _reply(self, reply: frames.Reply) -> None:
        self._replies.append(reply)
        self._answered_bytes += _CALL_BYTES
        self._flush()

    def _flush(self) -> None:
        if self._hold is not None:
            self._hold.cancel()
        self._hold = None
        self._has_news.set()
