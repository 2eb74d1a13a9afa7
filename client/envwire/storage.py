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
    metadata, turns = state.metadata, pb.StreamResponse()
    for turn in state.observation.turns():
        last = wire.write_observation(turn, turns.replies.add())
    last.hidden, last.step, last.terminated = state.seal, metadata.step, metadata.is_terminal
    last.info_json = wire.write_json(metadata.info)
    episode = wire.write_history(state.observation, pb.Call(episode_id=metadata.episode_id, task=metadata.task))
    body: bytes = msgpack.packb([episode.SerializeToString(), turns.SerializeToString(), state.replica])
    return _MAGIC + _checksum(body) + body


def load_state(data: bytes) -> State:
    magic, rest = data[: len(_MAGIC)], data[len(_MAGIC) :]
    checksum, body = rest[:_CHECKSUM_BYTES], rest[_CHECKSUM_BYTES:]
    if magic != _MAGIC:
        raise InvalidState("these bytes are not from State.to_bytes(), or are from a newer envwire")
    if not body or checksum != _checksum(body):
        raise InvalidState("the stored state was changed or cut short; use the bytes as to_bytes() gave them")
    encoded_episode, encoded_turns, replica = msgpack.unpackb(body)
    episode, turns = pb.Call.FromString(encoded_episode), pb.StreamResponse.FromString(encoded_turns).replies
    observation = wire.read_observation(turns[0])
    for action, turn in zip(episode.history, turns[1:], strict=True):
        observation = wire.read_observation(turn, observation, wire.read_action(action))
    return wire.read_state(turns[-1], observation, episode.episode_id, episode.task, replica)


def _checksum(body: bytes) -> bytes:
    return zlib.crc32(body).to_bytes(_CHECKSUM_BYTES, "big")
