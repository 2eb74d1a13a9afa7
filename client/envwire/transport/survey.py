"""Asks every replica that some addresses lead to for its status."""

from __future__ import annotations

import functools
from concurrent.futures import ThreadPoolExecutor

import grpc

from envwire import wire
from envwire.errors import EnvwireError, Unavailable
from envwire.transport import channels
from envwire.transport.settings import Settings
from envwire.v1 import envwire_pb2 as pb

_SECONDS = 5.0
_REPEATS_A_REPLICA = 6  # A balancer that picks at random then hides one of n replicas about n times in 400.
_ASKED_AT_ONCE = 32


def survey(settings: Settings) -> tuple[list[pb.GetStatusResponse], list[EnvwireError]]:
    """Each replica once, and why an address gave no answer."""
    doors, errors = [], list[EnvwireError]()
    for address in settings.addresses:
        if address not in settings.names:
            doors.append((address, ""))
        elif found := channels.resolve(address):
            doors += [(resolved, address.removeprefix("dns:///")) for resolved in found]
        else:
            errors.append(Unavailable(f"{address} resolves to no address"))
    replicas: dict[str, pb.GetStatusResponse] = {}
    with ThreadPoolExecutor(_ASKED_AT_ONCE) as threads:
        for behind in threads.map(functools.partial(_all_behind, channels.Dialler(settings.credentials)), doors):
            if isinstance(behind, EnvwireError):
                errors.append(behind)
            else:
                replicas |= behind
    return [replicas[name] for name in sorted(replicas)], errors


def _all_behind(dialler: channels.Dialler, door: tuple[str, str]) -> dict[str, pb.GetStatusResponse] | EnvwireError:
    """The address may be a balancer's, so it is dialled until it only repeats itself."""
    found: dict[str, pb.GetStatusResponse] = {}
    repeats = 0
    while repeats <= _REPEATS_A_REPLICA * len(found):
        with dialler.channel(grpc, *door) as channel:
            ask = channel.unary_unary(f"/{wire.SERVICE}/GetStatus")
            try:
                status = pb.GetStatusResponse.FromString(ask(b"", timeout=_SECONDS, metadata=dialler.metadata))
            except grpc.RpcError as error:
                return found or dialler.explain(door[0], error.code(), error.details(), error.initial_metadata())
        repeats = repeats + 1 if status.replica.name in found else 0
        found[status.replica.name] = status
    return found
