"""The rules that hold for every environment: task ranges, step counts, limits, endings and sealing."""

from __future__ import annotations

import time

from envwire import InvalidRequest, InvalidState, limits
from envwire.v1 import envwire_pb2 as pb
from envwire_server.worker.engines import Engine
from envwire_server.worker.loading import Blueprint
from envwire_server.worker.pace import Pace
from envwire_server.worker.seal import Position, Sealer


class Rules:
    """One method for each kind of call, which fills in the reply."""

    def __init__(self, blueprint: Blueprint, engine: Engine, pace: Pace, sealer: Sealer, reveal: bool) -> None:
        self._spec, self._fingerprint = blueprint.spec, blueprint.fingerprint
        self._engine, self._pace, self._sealer, self._reveal = engine, pace, sealer, reveal

    async def reset(self, call: pb.Call, reply: pb.Reply) -> None:
        at, response = self._first_position(call.reset), pb.StepResponse()
        await self._engine.reset(at, response)
        self._write_state(at, response.next_state)
        reply.reset.state.CopyFrom(response.next_state)

    async def step(self, call: pb.Call, reply: pb.Reply) -> None:
        request, response = call.step, reply.step
        at = self._sealer.open(request.state.hidden)
        to = self._next_position(at, request.action)
        await self._engine.step(at, request, to, response)
        if to.step == self._spec.max_steps:
            self._truncate(to, response)
        self._write_state(to, response.next_state)

    async def score(self, call: pb.Call, reply: pb.Reply) -> None:
        request, response, began = call.score, pb.StepResponse(), time.monotonic()
        at = self._first_position(request)
        to = self._next_position(at, request.action)
        await self._engine.reset(at, pb.StepResponse())
        self._check_running(at)
        await self._pace.take_turns(began)
        to.results = at.results
        await self._engine.step(at, pb.StepRequest(action=request.action), to, response)
        self._engine.release(to)
        if not to.ended and to.step != self._spec.max_steps:
            raise InvalidRequest(f"one action did not end this episode of {self._spec.name!r}; use reset and step")
        scored = reply.score
        scored.rewards.CopyFrom(response.rewards)
        scored.info_json = response.next_state.info_json
        if response.HasField("success"):
            scored.success = response.success

    async def checkpoint(self, call: pb.Call, reply: pb.Reply) -> None:
        at = self._sealer.open(call.checkpoint.state.hidden)
        if not at.ended:
            await self._engine.checkpoint(at, call.checkpoint.state)
        reply.checkpoint.SetInParent()

    async def release(self, call: pb.Call, reply: pb.Reply) -> None:
        self._engine.release(self._sealer.open(call.release.state.hidden))
        reply.release.SetInParent()

    async def reveal(self, call: pb.Call, reply: pb.Reply) -> None:
        if not self._reveal:
            raise InvalidRequest("this server does not reveal hidden state; its operator can pass --reveal")
        reply.reveal.value = self._sealer.open(call.reveal.state.hidden).hidden

    def _first_position(self, request: pb.ResetRequest | pb.ScoreRequest) -> Position:
        task, count, episode_id = request.task, self._spec.num_tasks, request.episode_id
        if count is not None and task >= count:
            raise InvalidRequest(f"task {task} is out of range: {self._spec.name!r} has tasks 0 to {count - 1}")
        if len(episode_id) > limits.EPISODE_ID_CHARACTERS:
            raise InvalidRequest(f"an episode id has at most {limits.EPISODE_ID_CHARACTERS} characters")
        return Position.first(self._fingerprint, episode_id, task, request.seed)

    def _next_position(self, at: Position, action: pb.Action) -> Position:
        self._check_running(at)
        encoded = action.SerializeToString()
        limits.check_action_size(len(encoded))
        to = at.after(encoded)
        if to.step > limits.EPISODE_STEPS:
            raise InvalidRequest(f"an episode has at most {limits.EPISODE_STEPS:,} steps; reset to go on")
        if to.history_bytes > limits.HISTORY_BYTES:
            raise InvalidRequest(
                f"an episode's actions have at most {limits.HISTORY_BYTES // limits.MIB} MiB in all; reset to go on"
            )
        return to

    def _check_running(self, at: Position) -> None:
        if at.ended:
            raise InvalidState("the episode has ended; reset, or step an earlier state")

    def _truncate(self, at: Position, response: pb.StepResponse) -> None:
        if not at.ended:
            response.truncated = at.ended = True
            self._engine.release(at)

    def _write_state(self, at: Position, state: pb.State) -> None:
        state.environment = self._spec.name
        state.episode_id = at.episode_id
        state.hidden = self._sealer.seal(at)
        state.task = at.task
        state.step = at.step
        if at.ended:
            state.is_terminal = True
