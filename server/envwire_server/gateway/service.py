"""The gRPC service. A unary call takes the path of a stream's call, with a caller of its own."""

from __future__ import annotations

import asyncio
import functools
from typing import Any

import grpc
from google.protobuf.message import DecodeError

from envwire import wire
from envwire.v1 import envwire_pb2 as pb
from envwire_server.gateway.router import Router
from envwire_server.gateway.stream import Stream
from envwire_server.pool.job import Job

Context = grpc.aio.ServicerContext[Any, Any]

_UNARY = {
    "ListEnvironments": "list_environments",
    "Reset": "reset",
    "Step": "step",
    "Score": "score",
    "Checkpoint": "checkpoint",
    "Release": "release",
    "Reveal": "reveal",
}
_STATUS = {
    pb.ERROR_KIND_INVALID_REQUEST: grpc.StatusCode.INVALID_ARGUMENT,
    pb.ERROR_KIND_INVALID_STATE: grpc.StatusCode.FAILED_PRECONDITION,
    pb.ERROR_KIND_STATE_LOST: grpc.StatusCode.DATA_LOSS,
    pb.ERROR_KIND_ENVIRONMENT_FAILED: grpc.StatusCode.INTERNAL,
    pb.ERROR_KIND_STEP_TIMEOUT: grpc.StatusCode.DEADLINE_EXCEEDED,
    pb.ERROR_KIND_WORKER_CRASHED: grpc.StatusCode.ABORTED,
    pb.ERROR_KIND_UNAVAILABLE: grpc.StatusCode.UNAVAILABLE,
    pb.ERROR_KIND_UNAUTHENTICATED: grpc.StatusCode.UNAUTHENTICATED,
    pb.ERROR_KIND_HISTORY_NEEDED: grpc.StatusCode.FAILED_PRECONDITION,
}
_STATUS_BYTES = 1500  # Longer texts overflow gRPC's metadata, which replaces the error with another.
_NEEDS_NO_HISTORY = (pb.BRANCHING_PURE, pb.BRANCHING_NONE)


class Service:
    def __init__(self, router: Router) -> None:
        self._router = router
        self._streams: set[Stream] = set()

    def handler(self) -> grpc.GenericRpcHandler:
        """Messages pass as bytes, so that replies go from workers to clients unparsed."""
        methods: dict[str, grpc.RpcMethodHandler[Any, Any]] = {
            method: grpc.unary_unary_rpc_method_handler(functools.partial(self._unary, kind))
            for method, kind in _UNARY.items()
        }
        methods["Stream"] = grpc.stream_stream_rpc_method_handler(self._stream)
        return grpc.method_handlers_generic_handler(wire.SERVICE, methods)

    def drain(self) -> None:
        for stream in self._streams:
            stream.drain()

    async def _stream(self, requests: object, context: Context) -> None:
        self._streams.add(stream := Stream(self._router, context))
        try:
            await stream.run()
        finally:
            self._streams.remove(stream)

    async def _unary(self, kind: str, request: bytes, context: Context) -> bytes:
        call = pb.Call()
        try:
            getattr(call, kind).SetInParent()
            getattr(call, kind).MergeFromString(request)
        except DecodeError:
            await abort(context, pb.Error(kind=pb.ERROR_KIND_INVALID_REQUEST, message="the request is malformed"))
        (reply,) = pb.StreamResponse.FromString(await _UnaryCaller().call(self._router, call)).replies
        if reply.HasField("error"):
            await abort(context, reply.error)
        if kind == "step":
            _, traits = self._router.routes[call.step.state.environment]
            if traits.spec.branching not in _NEEDS_NO_HISTORY:
                reply.step.next_state.history.extend([*call.step.state.history, call.step.action])
        response: bytes = getattr(reply, kind).SerializeToString()
        return response


class _UnaryCaller:
    def __init__(self) -> None:
        self._frame: asyncio.Future[bytes] = asyncio.get_running_loop().create_future()

    async def call(self, router: Router, call: pb.Call) -> bytes:
        job = router.submit(call, self)
        if not isinstance(job, Job):
            return job
        router.dispatch()
        try:
            return await self._frame
        except asyncio.CancelledError:
            job.cancel()
            raise

    def deliver(self, job: Job, frame: bytes) -> None:
        if not self._frame.done():
            self._frame.set_result(frame)


async def abort(context: Context, error: pb.Error) -> None:
    details = error.message.encode()[:_STATUS_BYTES].decode(errors="ignore")
    await context.abort(_STATUS[error.kind], details, (("envwire-error", pb.ErrorKind.Name(error.kind)),))
