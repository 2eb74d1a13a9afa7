"""Writes what an environment answered into the response and the position."""

from typing import Any

from envwire import EnvironmentFailed, Observation, SignalBundle, TimeStep, limits, values, wire
from envwire.v1 import envwire_pb2 as pb
from envwire_server.worker.seal import Position, chain

_NOTHING = values.pack(None)


def record(answer: Any, at: Position, response: pb.StepResponse) -> None:
    """For a pure environment."""
    _record_outcome(answer, response)
    _record_rest(answer, at, response)


def record_live(answer: Any, digest: object, at: Position, response: pb.StepResponse) -> None:
    _record_outcome(answer, response)
    at.results = chain(at.results, response.SerializeToString() + pack("digest()", digest))
    _record_rest(answer, at, response)


def pack(name: str, value: object) -> bytes:
    if value is None:
        return _NOTHING
    try:
        return values.pack(value)
    except values.Unpackable as error:
        raise EnvironmentFailed(
            f"{name}{error.path} is {error.description}, which cannot be sealed; use built-in types, "
            "NumPy values, enums and dataclasses, or write a LiveEnvironment"
        ) from None


def _record_outcome(answer: Any, response: pb.StepResponse) -> None:
    """The part that a replay must reproduce."""
    if not isinstance(answer, TimeStep):
        raise EnvironmentFailed(f"reset and step must return a TimeStep, not {type(answer).__name__}")
    if not isinstance(answer.observation, (str, Observation)):
        raise _wrong_type("observation", "a str or an Observation", answer.observation)
    if not isinstance(answer.rewards, SignalBundle):
        raise _wrong_type("rewards", "a SignalBundle", answer.rewards)
    wire.write_observation(answer.observation, response.next_state.observation)
    if answer.rewards.signals:
        wire.write_rewards(answer.rewards, response.rewards)
    if answer.terminated:
        response.terminated = True
    if answer.truncated:
        response.truncated = True
    if answer.success is not None:
        response.success = bool(answer.success)


def _record_rest(answer: TimeStep[Any], at: Position, response: pb.StepResponse) -> None:
    at.ended = bool(answer.terminated or answer.truncated)
    at.hidden = pack("hidden", answer.hidden)
    if len(at.hidden) > limits.HIDDEN_BYTES:
        raise EnvironmentFailed(f"hidden has {len(at.hidden):,} bytes; the limit is {limits.HIDDEN_BYTES:,}")
    if answer.info:
        try:
            response.next_state.info_json = wire.write_json(answer.info)
        except (TypeError, ValueError) as error:
            raise EnvironmentFailed(f"info must be JSON: {error}") from None


def _wrong_type(field: str, expected: str, value: object) -> EnvironmentFailed:
    return EnvironmentFailed(f"TimeStep.{field} must be {expected}, not {type(value).__name__}")
