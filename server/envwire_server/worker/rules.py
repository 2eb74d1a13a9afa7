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
        self._engine, self._pace, self._sealer, self._may_reveal = engine, pace, sealer, reveal
        self.methods = {
            pb.CALL_KIND_RESET: self._reset,
            pb.CALL_KIND_STEP: self._step,
            pb.CALL_KIND_SCORE: self._score,
            pb.CALL_KIND_CHECKPOINT: self._checkpoint,
            pb.CALL_KIND_RELEASE: self._release,
            pb.CALL_KIND_REVEAL: self._reveal,
        }

    async def _reset(self, call: pb.Call, reply: pb.Reply) -> None:
        at = self._first_position(call)
        await self._engine.reset(at, reply)
        reply.hidden = self._sealer.seal(at)

    async def _step(self, call: pb.Call, reply: pb.Reply) -> None:
        at = self._sealer.open(call.hidden)
        to = self._next_position(at, call)
        await self._engine.step(at, call, to, reply)
        if to.step == self._spec.max_steps:
            self._truncate(to, reply)
        reply.hidden, reply.step = self._sealer.seal(to), to.step

    async def _score(self, call: pb.Call, reply: pb.Reply) -> None:
        at, began = self._first_position(call), time.monotonic()
        await self._engine.reset(at, pb.Reply())
        await self._pace.take_turns(began)
        to = self._next_position(at, call)
        await self._engine.step(at, call, to, reply)
        if to.step == self._spec.max_steps:
            self._truncate(to, reply)
        if not to.ended:
            self._engine.release(to)
            raise InvalidRequest(f"one action did not end this episode of {self._spec.name!r}; use reset and step")
        reply.ClearField("text")
        reply.ClearField("observation")

    async def _checkpoint(self, call: pb.Call, reply: pb.Reply) -> None:
        at = self._sealer.open(call.hidden)
        if not at.ended:
            await self._engine.checkpoint(at, call)

    async def _release(self, call: pb.Call, reply: pb.Reply) -> None:
        self._engine.release(self._sealer.open(call.hidden))

    async def _reveal(self, call: pb.Call, reply: pb.Reply) -> None:
        if not self._may_reveal:
            raise InvalidRequest("this server does not reveal hidden state; its operator can pass --reveal")
        reply.value = self._sealer.open(call.hidden).hidden

    def _first_position(self, call: pb.Call) -> Position:
        task, count, episode_id = call.task, self._spec.num_tasks, call.episode_id
        if count is not None and task >= count:
            raise InvalidRequest(f"task {task} is out of range: {self._spec.name!r} has tasks 0 to {count - 1}")
        if not 0 < len(episode_id) <= limits.EPISODE_ID_CHARACTERS:
            raise InvalidRequest(f"an episode id has 1 to {limits.EPISODE_ID_CHARACTERS} characters")
        return Position.first(self._fingerprint, episode_id, task, call.seed)

    def _next_position(self, at: Position, call: pb.Call) -> Position:
        if at.ended:
            raise InvalidState("the episode has ended; reset, or step an earlier state")
        to = at.after(call)
        if to.step > limits.EPISODE_STEPS:
            raise InvalidRequest(f"an episode has at most {limits.EPISODE_STEPS:,} steps; reset to go on")
        if to.history_bytes > limits.ACTION_BYTES:
            limits.check_action_size(to.history_bytes - at.history_bytes)
            if to.history_bytes > limits.HISTORY_BYTES:
                most = limits.HISTORY_BYTES // limits.MIB
                raise InvalidRequest(f"an episode's actions have at most {most} MiB in all; reset to go on")
        return to

    def _truncate(self, at: Position, reply: pb.Reply) -> None:
        if not at.ended:
            reply.truncated = at.ended = True
            self._engine.release(at)
