"""Writes what an environment answered into the reply and the position."""

from typing import Any

from xxhash import xxh3_128_digest

from envwire import EnvironmentFailed, LiveEnvironment, Observation, SignalBundle, TimeStep, limits, values, wire
from envwire.v1 import envwire_pb2 as pb
from envwire_server.worker.seal import Position

_NOTHING = values.pack(None)


def record(answer: Any, at: Position, reply: pb.Reply, live: LiveEnvironment | None = None) -> None:
    """A `live` environment's answer also enters the results' hash, all but its `info`."""
    if not isinstance(answer, TimeStep):
        raise EnvironmentFailed(f"reset and step must return a TimeStep, not {type(answer).__name__}")
    observation, rewards = answer.observation, answer.rewards
    if isinstance(observation, str):
        reply.text = wire.valid_text(observation)
    elif isinstance(observation, Observation):
        wire.write_observation(observation, reply)
    else:
        raise _wrong_type("observation", "a str or an Observation", observation)
    if not isinstance(rewards, SignalBundle):
        raise _wrong_type("rewards", "a SignalBundle", rewards)
    if rewards.signals:
        wire.write_rewards(rewards, reply.rewards)
    if answer.terminated or answer.truncated:
        reply.terminated, reply.truncated, at.ended = bool(answer.terminated), bool(answer.truncated), True
    if answer.success is not None:
        reply.success = bool(answer.success)
    if live is not None:
        # This hash meets accidents and no adversary, so a fast one will do.
        digest = live.digest()
        inner = _NOTHING if digest is None else pack("digest()", digest)
        at.results = xxh3_128_digest(at.results + inner + reply.SerializeToString())
    at.hidden = _NOTHING if answer.hidden is None else pack("hidden", answer.hidden)
    if answer.info:
        try:
            reply.info_json = wire.write_json(answer.info)
        except (TypeError, ValueError) as error:
            raise EnvironmentFailed(f"info must be JSON: {error}") from None


def pack(name: str, value: object) -> bytes:
    try:
        packed = values.pack(value)
    except values.Unpackable as error:
        raise EnvironmentFailed(
            f"{name}{error.path} is {error.description}, which cannot be sealed; use built-in types, "
            "NumPy values, enums and dataclasses, or write a LiveEnvironment"
        ) from None
    if len(packed) > limits.HIDDEN_BYTES:
        raise EnvironmentFailed(f"{name} has {len(packed):,} bytes; the limit is {limits.HIDDEN_BYTES:,}")
    return packed


def _wrong_type(field: str, expected: str, value: object) -> EnvironmentFailed:
    return EnvironmentFailed(f"TimeStep.{field} must be {expected}, not {type(value).__name__}")
