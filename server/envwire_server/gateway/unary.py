"""Unary calls. Each becomes a stream's call, and takes that path with a caller of its own."""

from __future__ import annotations

import asyncio
import secrets
from typing import Any

import grpc
from google.protobuf.message import DecodeError, Message

from envwire.v1 import envwire_pb2 as pb
from envwire_server.gateway.router import Router
from envwire_server.pool.job import Job

Context = grpc.aio.ServicerContext[Any, Any]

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


class Unary:
    """Each method in METHODS turns a request into a call, and its reply into the response."""

    METHODS = ("ListEnvironments", "Reset", "Step", "Score", "Checkpoint", "Release", "Reveal")

    def __init__(self, router: Router) -> None:
        self._router = router

    async def handle(self, method: str, encoded: bytes, context: Context) -> bytes:
        try:
            request = getattr(pb, f"{method}Request").FromString(encoded)
            response: Message = await getattr(self, method)(request)
        except DecodeError:
            await abort(context, pb.Error(kind=pb.ERROR_KIND_INVALID_REQUEST, message="the request is malformed"))
        except _Failed as failure:
            await abort(context, *failure.args)
        return response.SerializeToString()

    async def ListEnvironments(self, request: pb.ListEnvironmentsRequest) -> pb.ListEnvironmentsResponse:
        reply = await self._call(pb.Call(kind=pb.CALL_KIND_LIST_ENVIRONMENTS))
        return pb.ListEnvironmentsResponse(environments=reply.environments)

    async def Reset(self, request: pb.ResetRequest) -> pb.ResetResponse:
        call = _on_new_episode(pb.CALL_KIND_RESET, request)
        return pb.ResetResponse(state=_state(call, await self._call(call), request.task))

    async def Step(self, request: pb.StepRequest) -> pb.StepResponse:
        call = _on_state(pb.CALL_KIND_STEP, request.state, request.action)
        call.call_id = request.call_id
        reply = await self._call(call)
        state = _state(call, reply, request.state.task)
        if self._router.routes[call.environment].traits.spec.branching not in _NEEDS_NO_HISTORY:
            state.history.extend([*call.history, request.action])
        return pb.StepResponse(
            next_state=state,
            rewards=reply.rewards,
            terminated=reply.terminated,
            truncated=reply.truncated,
            success=_success(reply),
        )

    async def Score(self, request: pb.ScoreRequest) -> pb.ScoreResponse:
        call = _on_new_episode(pb.CALL_KIND_SCORE, request)
        call.MergeFrom(pb.Call(text=request.action.text, tool_calls=request.action.tool_calls))
        reply = await self._call(call)
        return pb.ScoreResponse(rewards=reply.rewards, success=_success(reply), info_json=reply.info_json)

    async def Checkpoint(self, request: pb.CheckpointRequest) -> pb.CheckpointResponse:
        await self._call(_on_state(pb.CALL_KIND_CHECKPOINT, request.state))
        return pb.CheckpointResponse()

    async def Release(self, request: pb.ReleaseRequest) -> pb.ReleaseResponse:
        await self._call(_on_state(pb.CALL_KIND_RELEASE, request.state))
        return pb.ReleaseResponse()

    async def Reveal(self, request: pb.RevealRequest) -> pb.RevealResponse:
        return pb.RevealResponse(value=(await self._call(_on_state(pb.CALL_KIND_REVEAL, request.state))).value)

    async def _call(self, call: pb.Call) -> pb.Reply:
        (reply,) = pb.StreamResponse.FromString(await _Caller().call(self._router, call)).replies
        if reply.HasField("error"):
            raise _Failed(reply.error)
        return reply


class _Failed(Exception):
    pass


class _Caller:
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


def _on_new_episode(kind: pb.CallKind.ValueType, request: pb.ResetRequest | pb.ScoreRequest) -> pb.Call:
    episode_id = request.episode_id or secrets.token_hex(12)
    return pb.Call(
        kind=kind, environment=request.environment, episode_id=episode_id, task=request.task, seed=request.seed
    )


def _on_state(kind: pb.CallKind.ValueType, state: pb.State, action: pb.Action | None = None) -> pb.Call:
    return pb.Call(
        kind=kind,
        environment=state.environment,
        episode_id=state.episode_id,
        hidden=state.hidden,
        history=state.history,
        text=action.text if action else "",
        tool_calls=action.tool_calls if action else None,
    )


def _state(call: pb.Call, reply: pb.Reply, task: int) -> pb.State:
    reply.observation.text = reply.text
    return pb.State(
        environment=call.environment,
        episode_id=call.episode_id,
        hidden=reply.hidden,
        observation=reply.observation,
        task=task,
        step=reply.step,
        is_terminal=reply.terminated or reply.truncated,
        info_json=reply.info_json,
    )


def _success(reply: pb.Reply) -> bool | None:
    return reply.success if reply.HasField("success") else None
