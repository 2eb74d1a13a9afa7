"""The rules that hold for every environment: task ranges, step counts, limits, endings and sealing."""

from __future__ import annotations

import time
from collections.abc import Awaitable, Callable, Sequence

from google.protobuf.message import DecodeError

from envwire import InvalidRequest, InvalidState, frames, limits, wire
from envwire.v1 import envwire_pb2 as pb
from envwire_server.worker.call import STARTS, Call, Draft
from envwire_server.worker.engines import Engine
from envwire_server.worker.loading import Blueprint
from envwire_server.worker.pace import Pace
from envwire_server.worker.seal import Position, Sealer

_ACTS = frozenset({pb.CALL_KIND_STEP, pb.CALL_KIND_SCORE})
_NO_TOOL_CALLS: Sequence[pb.ToolCall] = ()


class Rules:
    """A call is first admitted, which runs no environment code, and then answered by the method for its kind."""

    def __init__(self, blueprint: Blueprint, engine: Engine, pace: Pace, sealer: Sealer, reveal: bool) -> None:
        self._spec, self._fingerprint = blueprint.spec, blueprint.fingerprint
        self._engine, self._pace, self._sealer, self._may_reveal = engine, pace, sealer, reveal
        self.methods: dict[int, Callable[[Call], Awaitable[Draft]]] = {
            pb.CALL_KIND_RESET: self._reset,
            pb.CALL_KIND_STEP: self._step,
            pb.CALL_KIND_SCORE: self._score,
            pb.CALL_KIND_CHECKPOINT: self._checkpoint,
            pb.CALL_KIND_RELEASE: self._release,
            pb.CALL_KIND_REVEAL: self._reveal,
        }

    def admit(self, row: frames.Call) -> Call:
        _, kind, _, episode_id, task, seed, hidden, text, details = row
        call, tool_calls = Call(row), _NO_TOOL_CALLS
        if details:
            try:
                call.details = pb.CallDetails.FromString(details)
            except DecodeError:
                raise InvalidRequest("the call's details are not a CallDetails") from None
            tool_calls = call.details.tool_calls
        call.at = at = self._first_position(episode_id, task, seed) if kind in STARTS else self._sealer.open(hidden)
        if kind in _ACTS:
            call.to = to = at.after(text, tool_calls)
            if at.ended or to.step > limits.EPISODE_STEPS or to.history_bytes > limits.ACTION_BYTES:
                _check_step(at, to)
            call.action = wire.read_action(text, tool_calls)
        return call

    async def _reset(self, call: Call) -> Draft:
        text, rewards, flags, info, details = await self._engine.reset(call.at)
        return call.id, 0, call.at, text, rewards, flags, info, details

    async def _step(self, call: Call) -> Draft:
        text, rewards, flags, info, details = await self._engine.step(call)
        to = call.to
        if to.step == self._spec.max_steps and not to.ended:
            flags, to.ended = flags | pb.REPLY_FLAG_TRUNCATED, True
            self._engine.release(to)
        return call.id, to.step, to, text, rewards, flags, info, details

    async def _score(self, call: Call) -> Draft:
        began, at, to = time.monotonic(), call.at, call.to
        text, _, _, _, details = await self._engine.reset(at)
        if not call.details.with_opening:
            text, details = "", b""
        _check_step(at, to)
        await self._pace.take_turns(began)
        to.results = at.results
        _, rewards, flags, info, _ = await self._engine.step(call)
        if not to.ended:
            self._engine.release(to)
            if to.step != self._spec.max_steps:
                raise InvalidRequest(f"one action did not end this episode of {self._spec.name!r}; use reset and step")
        return call.id, 0, b"", text, rewards, flags, info, details

    async def _checkpoint(self, call: Call) -> Draft:
        if not call.at.ended:
            await self._engine.checkpoint(call)
        return frames.detailed_reply(call.id, pb.ReplyDetails())

    async def _release(self, call: Call) -> Draft:
        self._engine.release(call.at)
        return frames.detailed_reply(call.id, pb.ReplyDetails())

    async def _reveal(self, call: Call) -> Draft:
        if not self._may_reveal:
            raise InvalidRequest("this server does not reveal hidden state; its operator can pass --reveal")
        return frames.detailed_reply(call.id, pb.ReplyDetails(value=call.at.hidden))

    def _first_position(self, episode_id: str, task: int, seed: int) -> Position:
        count = self._spec.num_tasks
        if count is not None and task >= count:
            raise InvalidRequest(f"task {task} is out of range: {self._spec.name!r} has tasks 0 to {count - 1}")
        if not 0 < len(episode_id) <= limits.EPISODE_ID_CHARACTERS:
            raise InvalidRequest(f"an episode id has 1 to {limits.EPISODE_ID_CHARACTERS} characters")
        return Position.first(self._fingerprint, episode_id, task, seed)


def _check_step(at: Position, to: Position) -> None:
    if at.ended:
        raise InvalidState("the episode has ended; reset, or step an earlier state")
    limits.check_action_size(to.history_bytes - at.history_bytes)
    if to.step > limits.EPISODE_STEPS:
        raise InvalidRequest(f"an episode has at most {limits.EPISODE_STEPS:,} steps; reset to go on")
    if to.history_bytes > limits.HISTORY_BYTES:
        most = limits.HISTORY_BYTES // limits.MIB
        raise InvalidRequest(f"an episode's actions have at most {most} MiB in all; reset to go on")
