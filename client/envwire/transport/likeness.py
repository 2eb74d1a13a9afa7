"""Replicas should share their keys and catalogue. Where they do not, this says how, and which can take a call."""

from __future__ import annotations

from envwire.errors import EnvwireError, InvalidRequest, InvalidState
from envwire.transport.requests import Request, Reset, StateRequest
from envwire.v1 import envwire_pb2 as pb

_KEY_ID = slice(1, 5)


def difference(one: pb.Replica, other: pb.Replica) -> str:
    """Empty where either can go on with any episode of the other."""
    ours, theirs = dict(one.fingerprints), dict(other.fingerprints)
    names = sorted({name for name, _ in ours.items() ^ theirs.items()})
    ways = [f"what they serve as {', '.join(map(repr, names))}"] if names else []
    if one.key_ids[0] not in other.key_ids or other.key_ids[0] not in one.key_ids:
        ways.append("ENVWIRE_KEY")
    return f"replicas {one.name} and {other.name} differ in {' and in '.join(ways)}" if ways else ""


def objection(replica: pb.Replica, request: Request) -> EnvwireError | None:
    """Why this replica would refuse the call, or would answer it from other data than the caller's env has."""
    if not isinstance(request, Reset | StateRequest):
        return None
    name, has_state = request.spec.name, isinstance(request, StateRequest)
    if replica.fingerprints.get(name) != request.spec.fingerprint:
        serves = "serves another version of" if name in replica.fingerprints else "does not serve"
        fix = "give every replica the same catalogue, or get the env from the client again"
        return (InvalidState if has_state else InvalidRequest)(f"replica {replica.name} {serves} {name!r}; {fix}")
    if isinstance(request, StateRequest) and request.seal[_KEY_ID] not in replica.key_ids:
        return InvalidState(f"replica {replica.name} lacks this state's key; give every replica the same ENVWIRE_KEY")
    return None
