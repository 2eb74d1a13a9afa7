"""The SDK's calls. Each checks its arguments, writes itself into a frame, and reads its reply."""

from __future__ import annotations

import operator
import os
from collections.abc import Callable
from typing import Any, ClassVar, Protocol

from envwire import frames, limits, values, wire
from envwire.conversation import Action
from envwire.errors import InvalidRequest, InvalidState
from envwire.state import EnvironmentSpec, State
from envwire.v1 import envwire_pb2 as pb


class Waiter(Protocol):
    """Told when a request has its outcome. An asyncio future is one."""

    def set_result(self, result: None, /) -> object: ...
    def cancelled(self) -> bool: ...


class Countdown:
    """One waiter for many requests."""

    def __init__(self, count: int, wake: Callable[[], object]) -> None:
        self._remaining, self._wake = count, wake

    def set_result(self, result: None, /) -> None:
        self._remaining -= 1
        if not self._remaining:
            self._wake()

    def cancelled(self) -> bool:
        return False


class Request:
    """One call on its way. Its `outcome` becomes the result or an `EnvwireError`."""

    kind: ClassVar[pb.CallKind.ValueType]
    spec = EnvironmentSpec("", "", None, None, (), (), "pure", True)  # For a call that is about no environment.
    outcome: Any = None
    waiter: Waiter | None = None  # None again once it is answered or cancelled.
    replica = ""  # Where it had best go.
    is_leased = False  # Nowhere else will do.
    shunned = ""  # Where it had best not go again.
    size = 0  # Roughly its bytes on the wire.
    with_history = False
    resent = False
    failures = 0
    deadline = 0.0  # Set by its first failure.
    id = 0
    text = ""
    has_details = False
    action: str | Action = ""

    def write(self) -> frames.Call:
        raise NotImplementedError

    def read(self, reply: frames.Reply, replica: str) -> Any:
        return None

    def details(self) -> pb.CallDetails:
        """What few calls have: see `has_details`."""
        return pb.CallDetails(tool_calls=wire.write_action(self.action).tool_calls, resent=self.resent)

    def add_history(self) -> None:
        self.with_history = self.has_details = True

    def act(self, given: object) -> None:
        """Take the action as the environment will see it, safe from later changes by the caller."""
        if type(given) is str and given.isascii() and len(given) <= limits.ACTION_BYTES:
            self.action = self.text = given
            self.size += len(given)
            return
        message = _checked_action(getattr(given, "action", given))  # An agents.Action, or rLLM's own.
        self.action = self.text = message.text
        self.size += message.ByteSize()
        if message.tool_calls:
            self.action, self.has_details = wire.read_action(self.text, message.tool_calls), True

    def finish(self, outcome: Any) -> None:
        waiter, self.waiter, self.outcome = self.waiter, None, outcome
        if waiter is not None and not waiter.cancelled():
            waiter.set_result(None)


class ListEnvironments(Request):
    kind = pb.CALL_KIND_LIST_ENVIRONMENTS

    def __init__(self, wanted: str = "") -> None:
        self.wanted = wire.valid_text(str(wanted))

    def write(self) -> frames.Call:
        return self.id, self.kind, self.wanted, "", 0, 0, b"", "", b""

    def read(self, reply: frames.Reply, replica: str) -> list[EnvironmentSpec]:
        return [wire.read_spec(spec) for spec in frames.details_of(reply).environments]


class Reset(Request):
    kind = pb.CALL_KIND_RESET

    def __init__(self, spec: EnvironmentSpec, task: int = 0, seed: int = 0) -> None:
        self.spec, self.task, self.seed = spec, _natural("task", task), _natural("seed", seed)
        self.episode_id, self.is_leased = os.urandom(12).hex(), spec.branching == "none"

    def write(self) -> frames.Call:
        details = self.details().SerializeToString() if self.has_details else b""
        return self.id, self.kind, self.spec.name, self.episode_id, self.task, self.seed, b"", self.text, details

    def read(self, reply: frames.Reply, replica: str) -> Any:
        _, step, hidden, text, _, flags, info, details = reply
        facts = step, self.episode_id, self.task, bool(flags & wire.ENDED), info
        return wire.read_state(wire.read_observation(text, details), hidden, facts, replica)


class Score(Reset):
    kind = pb.CALL_KIND_SCORE

    def __init__(self, spec: EnvironmentSpec, task: int, response: object, seed: int = 0) -> None:
        Reset.__init__(self, spec, task, seed)
        self.act(response)

    def read(self, reply: frames.Reply, replica: str) -> Any:
        _, _, _, _, rewards, _, _, _ = reply
        return wire.read_rewards(rewards)


class ScoreWithOpening(Score):
    """Its result is the rewards, and the episode's opening as `wire.read_observation` takes it."""

    has_details = True

    def details(self) -> pb.CallDetails:
        details = super().details()
        details.with_opening = True
        return details

    def read(self, reply: frames.Reply, replica: str) -> Any:
        _, _, _, text, rewards, _, _, details = reply
        return wire.read_rewards(rewards), text, details


class StateRequest(Request):
    call_id = 0

    def __init__(self, spec: EnvironmentSpec, state: State) -> None:
        if not isinstance(state, State):
            raise InvalidRequest(f"expected a State, as from reset() or next_state, not {type(state).__name__}")
        self.spec, self.state = spec, state
        self.seal = seal = state.inline_seal or state.hidden
        if type(seal) is not bytes or len(seal) > limits.RESULT_BYTES:
            raise InvalidState("the state's `hidden` was changed; pass a state back as you got it")
        self.size = len(seal)
        _, self.episode_id, self.task, _, _ = state.facts
        if spec.branching != "pure":
            self.replica = state.replica
            if spec.branching == "none":
                self.call_id = int.from_bytes(os.urandom(8), "big") or 1
                self.is_leased = self.has_details = True

    def write(self) -> frames.Call:
        details = self.details().SerializeToString() if self.has_details else b""
        return self.id, self.kind, self.spec.name, self.episode_id, 0, 0, self.seal, self.text, details

    def details(self) -> pb.CallDetails:
        details = super().details()
        details.call_id = self.call_id
        if self.with_history:
            details.history.extend(wire.write_history(self.state.observation))
        return details

    def add_history(self) -> None:
        super().add_history()
        size = sum(len(str(turn.action)) for turn in self.state.observation.turns())
        self.size += min(size, limits.COUNTED_HISTORY_BYTES)


class Step(StateRequest):
    kind = pb.CALL_KIND_STEP

    def __init__(self, spec: EnvironmentSpec, state: State, action: object) -> None:
        StateRequest.__init__(self, spec, state)
        self.act(action)

    def read(self, reply: frames.Reply, replica: str) -> Any:
        _, step, hidden, text, rewards, flags, info, details = reply
        observation = wire.read_observation(text, details, self.state.observation, self.action)
        facts = step, self.episode_id, self.task, flags & wire.ENDED != 0, info
        return wire.read_step(wire.read_state(observation, hidden, facts, replica), rewards, flags)


class Checkpoint(StateRequest):
    kind = pb.CALL_KIND_CHECKPOINT


class Release(StateRequest):
    kind = pb.CALL_KIND_RELEASE


class Reveal(StateRequest):
    kind = pb.CALL_KIND_REVEAL

    def __init__(self, spec: EnvironmentSpec, state: State, trusted: bool) -> None:
        super().__init__(spec, state)
        self.trusted = trusted

    def read(self, reply: frames.Reply, replica: str) -> Any:
        return values.unpack(frames.details_of(reply).value, trusted=self.trusted)


def _natural(name: str, value: Any) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise InvalidRequest(f"{name} must be an integer, not {type(value).__name__}") from None
    if not 0 <= number < 2**64:
        raise InvalidRequest(f"{name} {number} is out of range: it must be from 0 to 2**64 - 1")
    return number


def _checked_action(given: object) -> pb.Action:
    if not isinstance(given, str | Action):
        raise InvalidRequest(f"an action is a str or an envwire.Action, not {type(given).__name__}")
    try:
        message = wire.write_action(given)
    except (TypeError, ValueError, AttributeError, RecursionError) as error:
        raise InvalidRequest(f"an Action holds a str, and ToolCalls with JSON arguments: {error}") from None
    limits.check_action_size(message.ByteSize() if message.tool_calls else len(message.text.encode()))
    return message
