"""The stored form of a state: a magic, a CRC-32, then MessagePack around the protocol's messages."""

import zlib

import msgpack

from envwire import wire
from envwire.errors import InvalidState
from envwire.state import State
from envwire.v1 import envwire_pb2 as pb

_MAGIC = b"envwire state 1\n"
_CHECKSUM_BYTES = 4


def dump_state(state: State) -> bytes:
    metadata = state.metadata
    message = pb.State(
        episode_id=metadata.episode_id,
        hidden=state.seal,
        task=metadata.task,
        step=metadata.step,
        is_terminal=metadata.is_terminal,
        info_json=wire.write_json(metadata.info),
    )
    wire.write_observation(state.observation, message.observation)
    wire.write_history(state.observation, message)
    earlier = [
        wire.write_observation(turn, pb.Observation()).SerializeToString() for turn in state.observation.turns()[:-1]
    ]
    body: bytes = msgpack.packb([message.SerializeToString(), earlier, state.replica])
    return _MAGIC + _checksum(body) + body


def load_state(data: bytes) -> State:
    magic, rest = data[: len(_MAGIC)], data[len(_MAGIC) :]
    checksum, body = rest[:_CHECKSUM_BYTES], rest[_CHECKSUM_BYTES:]
    if magic != _MAGIC:
        raise InvalidState("these bytes are not from State.to_bytes(), or are from a newer envwire")
    if not body or checksum != _checksum(body):
        raise InvalidState("the stored state was changed or cut short; use the bytes as to_bytes() gave them")
    encoded, earlier, replica = msgpack.unpackb(body)
    message = pb.State.FromString(encoded)
    observation = action = None
    for turn, next_action in zip(earlier, message.history, strict=True):
        observation = wire.read_observation(pb.Observation.FromString(turn), observation, action)
        action = wire.read_action(next_action)
    return wire.read_state(message, replica, observation, action)


def _checksum(body: bytes) -> bytes:
    return zlib.crc32(body).to_bytes(_CHECKSUM_BYTES, "big")
