"""Unary calls. Each becomes a stream's call, and takes that path with a caller of its own."""

from __future__ import annotations

import asyncio
import math
import secrets
import time
from typing import Any

import grpc
from google.protobuf.message import DecodeError, Message

from envwire import Unavailable, frames, wire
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

    def __init__(self, router: Router, replica: pb.Replica) -> None:
        self._router, self._replica = router, replica
        self.running, self.last_call = 0, -math.inf

    async def handle(self, method: str, encoded: bytes, context: Context) -> bytes:
        self.running, self.last_call = self.running + 1, time.monotonic()
        try:
            request = getattr(pb, f"{method}Request").FromString(encoded)
            response: Message = await getattr(self, method)(request)
        except DecodeError:
            await abort(context, pb.Error(kind=pb.ERROR_KIND_INVALID_REQUEST, message="the request is malformed"))
        except _Failed as failure:
            await abort(context, *failure.args)
        finally:
            self.running -= 1
        return response.SerializeToString()

    async def ListEnvironments(self, request: pb.ListEnvironmentsRequest) -> pb.ListEnvironmentsResponse:
        reply = await self._call((0, pb.CALL_KIND_LIST_ENVIRONMENTS, "", "", 0, 0, b"", "", b""))
        return pb.ListEnvironmentsResponse(environments=frames.details_of(reply).environments)

    async def Reset(self, request: pb.ResetRequest) -> pb.ResetResponse:
        route = self._router.routes.get(request.environment)
        if self._replica.draining and route and route.traits.runs_once:
            raise _Failed(wire.write_error(Unavailable("this replica is shutting down; reset on another")))
        reply = await self._call(_on_new_episode(pb.CALL_KIND_RESET, request, pb.Action()))
        state = pb.State(environment=request.environment, episode_id=request.episode_id, task=request.task)
        return pb.ResetResponse(state=_advance(state, reply))

    async def Step(self, request: pb.StepRequest) -> pb.StepResponse:
        state = request.state
        reply = await self._call_on_state(pb.CALL_KIND_STEP, state, request.action, request.call_id)
        may_replay = self._router.routes[state.environment].traits.spec.branching not in _NEEDS_NO_HISTORY
        if may_replay and len(state.history) == state.step:
            state.history.append(request.action)
        else:
            state.ClearField("history")
        _, _, _, _, rewards, flags, _, _ = reply
        return pb.StepResponse(
            next_state=_advance(state, reply),
            rewards=pb.SignalBundle.FromString(rewards),
            terminated=bool(flags & pb.REPLY_FLAG_TERMINATED),
            truncated=bool(flags & pb.REPLY_FLAG_TRUNCATED),
            success=wire.read_success(flags),
        )

    async def Score(self, request: pb.ScoreRequest) -> pb.ScoreResponse:
        reply = await self._call(_on_new_episode(pb.CALL_KIND_SCORE, request, request.action))
        _, _, _, _, rewards, flags, info, _ = reply
        bundle = pb.SignalBundle.FromString(rewards)
        return pb.ScoreResponse(rewards=bundle, success=wire.read_success(flags), info_json=info)

    async def Checkpoint(self, request: pb.CheckpointRequest) -> pb.CheckpointResponse:
        await self._call_on_state(pb.CALL_KIND_CHECKPOINT, request.state, pb.Action())
        return pb.CheckpointResponse()

    async def Release(self, request: pb.ReleaseRequest) -> pb.ReleaseResponse:
        await self._call_on_state(pb.CALL_KIND_RELEASE, request.state, pb.Action())
        return pb.ReleaseResponse()

    async def Reveal(self, request: pb.RevealRequest) -> pb.RevealResponse:
        reply = await self._call_on_state(pb.CALL_KIND_REVEAL, request.state, pb.Action())
        return pb.RevealResponse(value=frames.details_of(reply).value)

    async def _call_on_state(self, kind: int, state: pb.State, action: pb.Action, call_id: int = 0) -> frames.Reply:
        """Like the SDK, this passes the history on only to a worker that asks for it."""
        details = pb.CallDetails(tool_calls=action.tool_calls, call_id=call_id)
        call = (0, kind, state.environment, state.episode_id, 0, 0, state.hidden, action.text)
        try:
            return await self._call((*call, details.SerializeToString()))
        except _Failed as failure:
            if failure.args[0].kind != pb.ERROR_KIND_HISTORY_NEEDED or not state.history:
                raise
        details.history.MergeFrom(state.history)
        return await self._call((*call, details.SerializeToString()))

    async def _call(self, call: frames.Call) -> frames.Reply:
        reply = await _Caller().call(self._router, call)
        if frames.is_error(reply):
            raise _Failed(frames.details_of(reply).error)
        return reply


class _Failed(Exception):
    pass


class _Caller:
    def __init__(self) -> None:
        self._reply: asyncio.Future[frames.Reply] = asyncio.get_running_loop().create_future()

    async def call(self, router: Router, call: frames.Call) -> frames.Reply:
        jobs, replies = router.submit([call], self)
        if replies:
            return replies[0]
        router.dispatch()
        try:
            return await self._reply
        except asyncio.CancelledError:
            router.cancel(jobs[0])
            raise

    def deliver(self, job: Job, reply: frames.Reply) -> None:
        if not self._reply.done():
            self._reply.set_result(reply)


async def abort(context: Context, error: pb.Error) -> None:
    details = error.message.encode()[:_STATUS_BYTES].decode(errors="ignore")
    await context.abort(_STATUS[error.kind], details, (("envwire-error", pb.ErrorKind.Name(error.kind)),))


def _on_new_episode(kind: int, request: pb.ResetRequest | pb.ScoreRequest, action: pb.Action) -> frames.Call:
    request.episode_id = request.episode_id or secrets.token_hex(12)
    details = pb.CallDetails(tool_calls=action.tool_calls).SerializeToString()
    return 0, kind, request.environment, request.episode_id, request.task, request.seed, b"", action.text, details


def _advance(state: pb.State, reply: frames.Reply) -> pb.State:
    """In place, which spares copying a long history."""
    _, state.step, state.hidden, text, _, flags, state.info_json, _ = reply
    state.is_terminal = bool(flags & wire.ENDED)
    state.observation.CopyFrom(frames.details_of(reply).observation)
    state.observation.text = text
    return state
