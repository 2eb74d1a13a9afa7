"""Wraps any engine, and adds signals and attempts to each new step. A replay happens inside, and sees neither."""

from __future__ import annotations

import asyncio
import dataclasses
from collections.abc import Awaitable, Sequence

from envwire import EnvironmentFailed, Signal, SignalBundle, Turn, Unavailable, values, wire
from envwire.environment import only_penalties
from envwire.v1 import envwire_pb2 as pb
from envwire_server.worker import recording
from envwire_server.worker.added import attempts
from envwire_server.worker.added.additions import Additions
from envwire_server.worker.added.functions import Function
from envwire_server.worker.cache import Cache, Kept
from envwire_server.worker.call import Call
from envwire_server.worker.engines import Engine
from envwire_server.worker.loading import Blueprint
from envwire_server.worker.pace import TO_EVENT_LOOP, Overlapping, Pace, hand_over
from envwire_server.worker.recording import Outcome
from envwire_server.worker.seal import Position


class Added(Engine):
    """The environment and plain functions run at the environment's `pace`. Only then does a call move to the loop."""

    def __init__(
        self, inner: Engine, additions: Additions, blueprint: Blueprint, pace: Pace, overlapping: Overlapping
    ) -> None:
        super().__init__(blueprint, pace)
        self._inner, self._additions, self._overlapping = inner, additions, overlapping
        self._environment = blueprint.prototype
        self._last_step = self._environment.max_steps

    async def reset(self, at: Position) -> Outcome:
        outcome = text, _, _, _, details = await self._inner.reset(at)
        if self._additions.new_names:
            at.seen = recording.pack("the observation", [_as_text(text, details)])
        return outcome

    async def step(self, call: Call) -> Outcome:
        return await self._add_to(await self._inner.step(call), call)

    async def checkpoint(self, call: Call) -> None:
        await self._inner.checkpoint(call)

    def release(self, at: Position) -> None:
        self._inner.release(at)

    async def _add_to(self, outcome: Outcome, call: Call) -> Outcome:
        text, encoded, flags, info, details = outcome
        additions, to = self._additions, call.to
        rewards = self._weighed(wire.read_rewards(encoded))
        if additions.new_names or additions.attempts:
            turn = self._turn(call, outcome, rewards)
            if additions.attempts:
                attempts.check_turn(turn)
            has_stalled = turn.done and not (self._environment.truncation_pays or flags & pb.REPLY_FLAG_TERMINATED)
            added = SignalBundle(await self._new_signals(turn, judged=not has_stalled))
            rewards = SignalBundle((*rewards.signals, *(only_penalties(added) if has_stalled else added).signals))
            if left := self._attempts_left(call, turn):
                text, details = wire.write_observation(attempts.invitation(turn, rewards, left))
                rewards, flags = attempts.unpaid(rewards), flags & ~wire.ENDED
                to.ended, to.hidden = False, call.at.hidden
            elif additions.attempts and not to.ended:  # The environment's own `max_steps` ends it.
                flags, to.ended = flags | pb.REPLY_FLAG_TRUNCATED, True
            if additions.new_names and not to.ended:
                to.seen = recording.pack("the observation", [turn.prompt, _as_text(text, details)])
        encoded = wire.write_rewards(rewards)
        recording.check_size(len(text) + len(details) + len(encoded) + len(info))
        return text, encoded, flags, info, details

    def _weighed(self, own: SignalBundle) -> SignalBundle:
        weights = self._additions.weights
        for signal in own.signals:
            if signal.name in self._additions.new_names:
                raise EnvironmentFailed(f"{self._name!r} has a signal {signal.name!r} already; rename the added one")
        return SignalBundle(
            dataclasses.replace(signal, weight=weights[signal.name]) if signal.name in weights else signal
            for signal in own.signals
        )

    def _turn(self, call: Call, outcome: Outcome, own: SignalBundle) -> Turn:
        text, _, flags, info, details = outcome
        at, to = call.at, call.to
        seen = values.unpack(at.seen) or [""]
        return Turn(
            task=at.task,
            seed=at.seed,
            step=to.step,
            prompt=seen[0],
            before=seen[-1],
            action=call.action,
            after=_as_text(text, details),
            hidden=self._own_hidden(at),
            next_hidden=self._own_hidden(to),
            done=to.ended or self._last_step in (1, to.step),  # A limit of 1 ends each attempt.
            success=wire.read_success(flags),
            signals=own,
            info=wire.read_json(info),
        )

    def _own_hidden(self, at: Position) -> object:
        hidden = values.unpack(at.hidden)
        return None if hidden is None else self._environment.own_hidden(hidden)

    def _attempts_left(self, call: Call, turn: Turn) -> int:
        """A response that is scored is its episode's last attempt."""
        if not self._additions.attempts or turn.success or call.kind == pb.CALL_KIND_SCORE:
            return 0
        return self._additions.attempts - turn.step

    async def _new_signals(self, turn: Turn, *, judged: bool) -> list[Signal]:
        additions = self._additions
        functions = additions.functions.values()
        found = [await _ask(function, self._pace, turn) for function in functions if not function.is_async]
        awaited = [function for function in functions if function.is_async]
        judges = [judge for judge in additions.judges if judged and judge.is_due(turn)]
        if awaited or judges:
            if not self._pace.overlaps:
                await hand_over(TO_EVENT_LOOP)
            found += await _all_or_none(
                [_ask(function, self._overlapping, turn) for function in awaited]
                + [judge.signal_for(turn) for judge in judges]
            )
        return sorted(filter(None, found), key=lambda signal: additions.new_names.index(signal.name))


class AddedOnce(Added):
    """For `branching = "none"`: a step whose signals failed is kept like a lease, so a retry only runs those."""

    def __init__(
        self,
        inner: Engine,
        additions: Additions,
        blueprint: Blueprint,
        pace: Pace,
        overlapping: Overlapping,
        cache: Cache,
    ) -> None:
        super().__init__(inner, additions, blueprint, pace, overlapping)
        self._leases = cache.leases

    async def step(self, call: Call) -> Outcome:
        key = _TakenStep.key(call.at)
        taken = self._leases.touch(key)
        if isinstance(taken, _TakenStep) and taken.to.actions == call.to.actions:
            self._leases.take(key)
        else:
            taken = _TakenStep(self._pace, await self._inner.step(call), call.to)
        call.to.results, call.to.ended, call.to.hidden = taken.to.results, taken.to.ended, taken.to.hidden
        try:
            return await self._add_to(taken.outcome, call)
        except BaseException as error:
            if call.kind == pb.CALL_KIND_STEP:
                self._leases.put(key, taken)
                raise
            self._inner.release(call.to)
            if isinstance(error, Unavailable):  # The SDK would try it again, on any replica.
                raise EnvironmentFailed(f"{error}. {self._name!r} has taken the action, so it is not retried") from None
            raise

    def release(self, at: Position) -> None:
        taken = self._leases.take(_TakenStep.key(at))
        self._inner.release(taken.to if isinstance(taken, _TakenStep) else at)


class _TakenStep(Kept):
    def __init__(self, pace: Pace, outcome: Outcome, to: Position) -> None:
        super().__init__(pace, needs_closing=False)
        self.outcome, self.to = outcome, to

    @staticmethod
    def key(start: Position) -> bytes:
        return b"taken" + start.actions + start.fingerprint


def wrap(inner: Engine, blueprint: Blueprint, pace: Pace, overlapping: Overlapping, cache: Cache) -> Engine:
    if blueprint.additions is None:
        return inner
    if blueprint.spec.branching == "none":
        return AddedOnce(inner, blueprint.additions, blueprint, pace, overlapping, cache)
    return Added(inner, blueprint.additions, blueprint, pace, overlapping)


async def _ask(function: Function, pace: Pace, turn: Turn) -> Signal | None:
    return function.signal_from(await pace.run(None, function.call, turn))


async def _all_or_none(work: Sequence[Awaitable[Signal | None]]) -> list[Signal | None]:
    tasks = list(map(asyncio.ensure_future, work))
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()


def _as_text(text: str, details: bytes) -> str:
    """All that an observation says in words."""
    if not details:
        return text
    observation = wire.read_observation(text, details)
    if observation.said:
        return "\n\n".join(f"{m.get('role')}: {_words(m.get('content'))}" for m in observation.messages)
    return "\n\n".join(filter(None, (*(result.content for result in observation.tool_results), text)))


def _words(content: str | list[dict[str, str]] | None) -> str:
    return content if isinstance(content, str) else "\n".join(part.get("text", "[image]") for part in content or ())
