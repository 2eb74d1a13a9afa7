"""The SDK's calls. Each checks its arguments, writes itself into a frame, and reads its reply."""

from __future__ import annotations

import operator
import os
from collections.abc import Callable
from typing import Any

from envwire import limits, values, wire
from envwire.conversation import Action
from envwire.errors import InvalidRequest, InvalidState
from envwire.state import EnvironmentSpec, State
from envwire.v1 import envwire_pb2 as pb


class Waiter:
    """Wakes a caller once all of its requests have an outcome."""

    __slots__ = ("remaining", "wake")

    def __init__(self, remaining: int, wake: Callable[[], object]) -> None:
        self.remaining, self.wake = remaining, wake


class Request:
    """One call on its way. Its `outcome` becomes the result or an `EnvwireError`."""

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
        raise NotImplementedError

    def read(self, reply: pb.Reply, replica: str) -> Any:
        return None

    def finish(self, outcome: Any) -> None:
        waiter, self.waiter, self.outcome = self.waiter, None, outcome
        if waiter is not None:
            waiter.remaining -= 1
            if not waiter.remaining:
                waiter.wake()


class ListEnvironments(Request):
    def write(self, call: pb.Call) -> None:
        call.list_environments.SetInParent()

    def read(self, reply: pb.Reply, replica: str) -> list[EnvironmentSpec]:
        return [wire.read_spec(spec) for spec in reply.list_environments.environments]


class Reset(Request):
    def __init__(self, spec: EnvironmentSpec, task: int = 0, seed: int = 0) -> None:
        self.spec, self.task, self.seed = spec, _natural("task", task), _natural("seed", seed)
        self.episode_id = os.urandom(12).hex()

    def write(self, call: pb.Call) -> None:
        self.write_episode(call.reset)

    def write_episode(self, into: pb.ResetRequest | pb.ScoreRequest) -> None:
        into.environment = self.spec.name
        into.episode_id = self.episode_id
        into.task = self.task
        into.seed = self.seed

    def read(self, reply: pb.Reply, replica: str) -> Any:
        return wire.read_state(reply.reset.state, replica)


class Score(Reset):
    def __init__(self, spec: EnvironmentSpec, task: int, response: object, seed: int = 0) -> None:
        super().__init__(spec, task, seed)
        self.action, self.size = _own_action(response)

    def write(self, call: pb.Call) -> None:
        score = call.score
        self.write_episode(score)
        wire.write_action(self.action, score.action)

    def read(self, reply: pb.Reply, replica: str) -> Any:
        return wire.read_rewards(reply.score.rewards)


class StateRequest(Request):
    def __init__(self, spec: EnvironmentSpec, state: State) -> None:
        if not isinstance(state, State):
            raise InvalidRequest(f"expected a State, as from reset() or next_state, not {type(state).__name__}")
        self.spec, self.state, self.seal = spec, state, state.seal
        if type(self.seal) is not bytes or len(self.seal) > limits.RESULT_BYTES:
            raise InvalidState("the state's `hidden` was changed; pass a state back as you got it")
        self.size = len(self.seal)
        if spec.branching != "pure":
            self.replica, self.is_leased = state.replica, spec.branching == "none"

    def write_state(self, into: pb.State) -> None:
        into.environment = self.spec.name
        into.episode_id = self.state.metadata.episode_id
        into.hidden = self.seal
        if self.with_history:
            wire.write_history(self.state.observation, into)
            self.size = max(self.size, into.ByteSize())


class Step(StateRequest):
    call_id = 0

    def __init__(self, spec: EnvironmentSpec, state: State, action: object) -> None:
        StateRequest.__init__(self, spec, state)
        self.action, size = _own_action(action)
        self.size += size
        if spec.branching == "none":
            self.call_id = int.from_bytes(os.urandom(8), "big") or 1

    def write(self, call: pb.Call) -> None:
        step = call.step
        self.write_state(step.state)
        wire.write_action(self.action, step.action)
        if self.call_id:
            step.call_id = self.call_id

    def read(self, reply: pb.Reply, replica: str) -> Any:
        return wire.read_step(reply.step, replica, self.state.observation, self.action)


class Checkpoint(StateRequest):
    def write(self, call: pb.Call) -> None:
        self.write_state(call.checkpoint.state)


class Release(StateRequest):
    def write(self, call: pb.Call) -> None:
        self.write_state(call.release.state)


class Reveal(StateRequest):
    def __init__(self, spec: EnvironmentSpec, state: State, trusted: bool) -> None:
        super().__init__(spec, state)
        self.trusted = trusted

    def write(self, call: pb.Call) -> None:
        self.write_state(call.reveal.state)

    def read(self, reply: pb.Reply, replica: str) -> Any:
        return values.unpack(reply.reveal.value, trusted=self.trusted)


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
    given = getattr(given, "action", given)  # An agents.Action, or rLLM's own.
    if isinstance(given, str):
        limits.check_action_size(len(given))
        return wire.text_action(wire.valid_text(given)), len(given)
    if not isinstance(given, Action):
        raise InvalidRequest(f"an action is a str or an envwire.Action, not {type(given).__name__}")
    try:
        message = wire.write_action(given, pb.Action())
    except (TypeError, ValueError, AttributeError, RecursionError) as error:
        raise InvalidRequest(f"an Action holds a str, and ToolCalls with JSON arguments: {error}") from None
    limits.check_action_size(message.ByteSize())
    return wire.read_action(message), message.ByteSize()
