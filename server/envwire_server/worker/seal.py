"""The seal: all that the server trusts about a state, encrypted and authenticated.

On the wire it is a format byte, a key id, a nonce, and AES-256-GCM-SIV ciphertext.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass, fields
from hashlib import sha256

import msgpack
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCMSIV

from envwire import InvalidState
from envwire.v1 import envwire_pb2 as pb
from envwire_server.worker.assignment import SealKey

KEY_ID_BYTES = 4
_FORMAT = b"\x01"
_HEADER_BYTES = len(_FORMAT) + KEY_ID_BYTES
_NONCE_BYTES = 12
_HASH_BYTES = 16
_BLOCK_BYTES = 64  # Hidden values are padded to this, so that a seal's size does not tell an answer's length.
_PADDINGS = [bytes(-length % _BLOCK_BYTES) for length in range(_BLOCK_BYTES)]
_RECENT_SEALS, _RECENT_SEAL_BYTES = 10_000, 512


def chain(previous: bytes, data: bytes) -> bytes:
    return sha256(previous + data).digest()[:_HASH_BYTES]


@dataclass(slots=True)
class Position:
    """An opened seal. Its size does not grow with the episode."""

    fingerprint: bytes
    """Of the environment and its version."""
    episode_id: str
    task: int
    seed: int
    actions: bytes
    """A rolling hash of the episode and its actions. It is the nonce, so it holds nothing that the caller lacks."""
    results: bytes = b""
    """A rolling hash of what a live environment answered, which a replay must reproduce."""
    step: int = 0
    history_bytes: int = 0
    ended: bool = False
    hidden: bytes = b""
    """Packed, and empty for None."""
    seen: bytes = b""
    """The first and the latest observation, packed, where added signals need them."""

    @classmethod
    def first(cls, fingerprint: bytes, episode_id: str, task: int, seed: int) -> Position:
        return cls(fingerprint, episode_id, task, seed, chain(b"", f"{task} {seed} {episode_id}".encode()))

    def after(self, text: str, tool_calls: Sequence[pb.ToolCall]) -> Position:
        """The position after this action, before the environment's answer is recorded in it."""
        if tool_calls:  # No UTF-8 text starts with this byte.
            action = b"\xff" + pb.Action(text=text, tool_calls=tool_calls).SerializeToString()
        else:
            action = text.encode()
        actions, step, size = chain(self.actions, action), self.step + 1, self.history_bytes + len(action)
        return Position(self.fingerprint, self.episode_id, self.task, self.seed, actions, self.results, step, size)


_fields_of = operator.attrgetter(*(field.name for field in fields(Position)))


class Sealer:
    """Seals with the first key, and opens with any.

    Most seals come straight back to the worker that made them. `recent`, which a worker's sealers share, holds
    those until they do, and saves decrypting them.
    """

    def __init__(self, keys: Sequence[SealKey], name: str, fingerprint: bytes, recent: dict[bytes, Position]) -> None:
        self._ciphers = {_FORMAT + key.id: AESGCMSIV(key.secret) for key in keys}
        self._header, self._cipher = next(iter(self._ciphers.items()))
        self._name, self._fingerprint, self._recent = name, fingerprint, recent
        self._pack = msgpack.Packer().pack

    def seal(self, at: Position) -> bytes:
        plaintext = self._pack((_fields_of(at), _PADDINGS[len(at.hidden) % _BLOCK_BYTES] if at.hidden else b""))
        # The hash repeats only where the same state is made again, and GCM-SIV is built to bear that.
        nonce = at.actions[:_NONCE_BYTES]
        seal = self._header + nonce + self._cipher.encrypt(nonce, plaintext, self._header)
        if len(seal) <= _RECENT_SEAL_BYTES and not at.ended:
            if len(self._recent) >= _RECENT_SEALS:
                self._recent.clear()
            self._recent[seal] = at
        return seal

    def open(self, seal: bytes) -> Position:
        at = self._recent.pop(seal, None) or self._decrypt(seal)
        if at.fingerprint != self._fingerprint:
            raise InvalidState(
                f"the state is from another environment, or from another version of {self._name!r} "
                "(other options, data or declared version); serve that version, or reset"
            )
        return at

    def _decrypt(self, seal: bytes) -> Position:
        header, start = seal[:_HEADER_BYTES], _HEADER_BYTES + _NONCE_BYTES
        cipher = self._ciphers.get(header)
        if cipher is None and len(seal) > start and header.startswith(_FORMAT):
            raise InvalidState(
                "the state was sealed with another key, or was changed; "
                "give every replica the ENVWIRE_KEY of the server that made it"
            )
        try:
            if cipher is None:
                raise InvalidTag
            plaintext = cipher.decrypt(seal[_HEADER_BYTES:start], seal[start:], header)
        except (InvalidTag, ValueError):
            raise InvalidState(
                f"the state's seal was changed or cut, or is not from {self._name!r}; pass a state back as you got it"
            ) from None
        return Position(*msgpack.unpackb(plaintext)[0])
