"""The SDK's calls. Each checks its arguments, writes itself into a frame, and reads its reply."""

from __future__ import annotations

import operator
import os
from collections.abc import Callable
from typing import Any, ClassVar, Protocol

from envwire import limits, values, wire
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
    outcome: Any = None
    waiter: Waiter | None = None  # None again once it is answered or cancelled.
    replica = ""  # Where it had best go.
    is_leased = False  # Nowhere else will do.
    size = 0  # Roughly its bytes on the wire.
    with_history = False
    resent = False
    failures = 0
    deadline = 0.0  # Set by its first failure.
    id = 0

    def write(self, call: pb.Call) -> None:
        call.kind = self.kind

    def read(self, reply: pb.Reply, replica: str) -> Any:
        return None

    def finish(self, outcome: Any) -> None:
        waiter, self.waiter, self.outcome = self.waiter, None, outcome
        if waiter is not None and not waiter.cancelled():
            waiter.set_result(None)


class ListEnvironments(Request):
    kind = pb.CALL_KIND_LIST_ENVIRONMENTS

    def read(self, reply: pb.Reply, replica: str) -> list[EnvironmentSpec]:
        return [wire.read_spec(spec) for spec in reply.environments]


class Reset(Request):
    kind = pb.CALL_KIND_RESET

    def __init__(self, spec: EnvironmentSpec, task: int = 0, seed: int = 0) -> None:
        self.spec, self.task, self.seed = spec, _natural("task", task), _natural("seed", seed)
        self.episode_id = os.urandom(12).hex()

    def write(self, call: pb.Call) -> None:
        call.kind, call.environment, call.episode_id = self.kind, self.spec.name, self.episode_id
        call.task, call.seed = self.task, self.seed

    def read(self, reply: pb.Reply, replica: str) -> Any:
        return wire.read_state(reply, wire.read_observation(reply), self.episode_id, self.task, replica)


class Score(Reset):
    kind = pb.CALL_KIND_SCORE

    def __init__(self, spec: EnvironmentSpec, task: int, response: object, seed: int = 0) -> None:
        Reset.__init__(self, spec, task, seed)
        self.action, self.size = _own_action(response)

    def write(self, call: pb.Call) -> None:
        Reset.write(self, call)
        wire.write_action(self.action, call)

    def read(self, reply: pb.Reply, replica: str) -> Any:
        return wire.read_rewards(reply.rewards)


class StateRequest(Request):
    def __init__(self, spec: EnvironmentSpec, state: State) -> None:
        if not isinstance(state, State):
            raise InvalidRequest(f"expected a State, as from reset() or next_state, not {type(state).__name__}")
        self.spec, self.state = spec, state
        self.seal = seal = state.seal
        if type(seal) is not bytes or len(seal) > limits.RESULT_BYTES:
            raise InvalidState("the state's `hidden` was changed; pass a state back as you got it")
        self.size = len(seal)
        if spec.branching != "pure":
            self.replica, self.is_leased = state.replica, spec.branching == "none"

    def write(self, call: pb.Call) -> None:
        call.kind, call.environment, call.hidden = self.kind, self.spec.name, self.seal
        call.episode_id = self.state.metadata.episode_id
        if self.with_history:
            self.size = max(self.size, wire.write_history(self.state.observation, call).ByteSize())


class Step(StateRequest):
    kind = pb.CALL_KIND_STEP

    def __init__(self, spec: EnvironmentSpec, state: State, action: object) -> None:
        StateRequest.__init__(self, spec, state)
        self.action, size = _own_action(action)
        self.size += size
        if self.is_leased:
            self.call_id = int.from_bytes(os.urandom(8), "big") or 1

    def write(self, call: pb.Call) -> None:
        wire.write_action(self.action, call)
        StateRequest.write(self, call)
        if self.is_leased:
            call.call_id = self.call_id

    def read(self, reply: pb.Reply, replica: str) -> Any:
        return wire.read_step(reply, self.state, self.action, replica)


class Checkpoint(StateRequest):
    kind = pb.CALL_KIND_CHECKPOINT


class Release(StateRequest):
    kind = pb.CALL_KIND_RELEASE


class Reveal(StateRequest):
    kind = pb.CALL_KIND_REVEAL

    def __init__(self, spec: EnvironmentSpec, state: State, trusted: bool) -> None:
        super().__init__(spec, state)
        self.trusted = trusted

    def read(self, reply: pb.Reply, replica: str) -> Any:
        return values.unpack(reply.value, trusted=self.trusted)


def _natural(name: str, value: Any) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise InvalidRequest(f"{name} must be an integer, not {type(value).__name__}") from None
    if not 0 <= number < 2**64:
        raise InvalidRequest(f"{name} {number} is out of range: it must be from 0 to 2**64 - 1")
    return number


def _own_action(given: object) -> tuple[Action, int]:
    """The action as the environment will see it, safe from later changes by the caller, and its size."""
    if type(given) is str and given.isascii() and len(given) <= limits.ACTION_BYTES:
        return wire.text_action(given), len(given)
    given = getattr(given, "action", given)  # An agents.Action, or rLLM's own.
    if isinstance(given, str):
        given = Action(given)
    if not isinstance(given, Action):
        raise InvalidRequest(f"an action is a str or an envwire.Action, not {type(given).__name__}")
    try:
        message = wire.write_action(given, pb.Action())
    except (TypeError, ValueError, AttributeError, RecursionError) as error:
        raise InvalidRequest(f"an Action holds a str, and ToolCalls with JSON arguments: {error}") from None
    size = message.ByteSize() if given.tool_calls else len(message.text.encode())
    limits.check_action_size(size)
    return wire.read_action(message), size
