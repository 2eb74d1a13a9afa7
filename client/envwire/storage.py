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
    turns = [wire.write_observation(turn) for turn in state.observation.turns()]
    actions = [action.SerializeToString() for action in wire.write_history(state.observation)]
    body: bytes = msgpack.packb([state.seal, state.facts, state.replica, turns, actions])
    return _MAGIC + _checksum(body) + body


def load_state(data: bytes) -> State:
    magic, rest = data[: len(_MAGIC)], data[len(_MAGIC) :]
    checksum, body = rest[:_CHECKSUM_BYTES], rest[_CHECKSUM_BYTES:]
    if magic != _MAGIC:
        raise InvalidState("these bytes are not from State.to_bytes(), or are from a newer envwire")
    if not body or checksum != _checksum(body):
        raise InvalidState("the stored state was changed or cut short; use the bytes as to_bytes() gave them")
    seal, facts, replica, turns, actions = msgpack.unpackb(body, use_list=False)
    observation = wire.read_observation(*turns[0])
    for action, (text, details) in zip(map(pb.Action.FromString, actions), turns[1:], strict=True):
        observation = wire.read_observation(
            text, details, observation, wire.read_action(action.text, action.tool_calls)
        )
    return wire.read_state(observation, seal, facts, replica)


def _checksum(body: bytes) -> bytes:
    return zlib.crc32(body).to_bytes(_CHECKSUM_BYTES, "big")
