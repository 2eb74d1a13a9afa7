"""Checks what an environment answered, and records it for the reply and in the position."""

from typing import Any

import msgpack
from xxhash import xxh3_128_digest

from envwire import EnvironmentFailed, LiveEnvironment, Observation, SignalBundle, TimeStep, limits, values, wire
from envwire.v1 import envwire_pb2 as pb
from envwire_server.worker import failures
from envwire_server.worker.seal import Position

Outcome = tuple[str, bytes, int, str, bytes]
"""The last columns of a reply: text, rewards, flags, info and details."""

_pack_row = msgpack.Packer().pack


def record(answer: Any, at: Position, live: LiveEnvironment | None = None) -> Outcome:
    """A `live` environment's answer also enters the results' hash, all but its `info`."""
    if not isinstance(answer, TimeStep):
        raise EnvironmentFailed(f"reset and step must return a TimeStep, not {type(answer).__name__}")
    observation, flags, info = answer.observation, 0, ""
    if isinstance(observation, str):
        text, details = wire.valid_text(observation), b""
    elif isinstance(observation, Observation):
        text, details = wire.write_observation(observation)
    else:
        raise _wrong_type("observation", "a str or an Observation", observation)
    if not isinstance(answer.rewards, SignalBundle):
        raise _wrong_type("rewards", "a SignalBundle", answer.rewards)
    rewards = wire.write_rewards(answer.rewards)
    if answer.terminated:
        flags, at.ended = pb.REPLY_FLAG_TERMINATED, True
    if answer.truncated:
        flags, at.ended = flags | pb.REPLY_FLAG_TRUNCATED, True
    if answer.success is not None:
        flags |= pb.REPLY_FLAG_SOLVED if answer.success else pb.REPLY_FLAG_UNSOLVED
    if answer.info:
        try:
            info = wire.write_json(answer.info)
        except (TypeError, ValueError) as error:
            raise EnvironmentFailed(f"info must be JSON: {error}") from None
    if len(text) + len(details) + len(rewards) + len(info) > limits.RESULT_BYTES // 4:
        check_size(len(text.encode()) + len(details) + len(rewards) + len(info))
    if live is not None:
        # This hash meets accidents and no adversary, so a fast one will do.
        digest = live.digest()
        inner = None if digest is None else pack("digest()", digest)
        seen = xxh3_128_digest(text.encode()), details and xxh3_128_digest(details)  # Packing would copy them twice.
        at.results = xxh3_128_digest(_pack_row((at.results, inner, seen, rewards, flags)))
    at.hidden = b"" if answer.hidden is None else pack("hidden", answer.hidden)
    return text, rewards, flags, info, details


def pack(name: str, value: object) -> bytes:
    try:
        packed = values.pack(value)
    except values.Unpackable as error:
        raise failures.Unsealable(name, error) from None
    if len(packed) > limits.HIDDEN_BYTES:
        raise EnvironmentFailed(f"{name} has {len(packed):,} bytes; the limit is {limits.HIDDEN_BYTES:,}")
    return packed


def check_size(size: int) -> None:
    if size > limits.RESULT_BYTES:
        raise EnvironmentFailed(f"the result has {size:,} bytes; the limit is {limits.RESULT_BYTES // limits.MIB} MiB")


def _wrong_type(field: str, expected: str, value: object) -> EnvironmentFailed:
    return EnvironmentFailed(f"TimeStep.{field} must be {expected}, not {type(value).__name__}")
