"""Asks every replica that some addresses lead to for its status."""

from __future__ import annotations

import functools
from concurrent.futures import ThreadPoolExecutor
from typing import cast

import grpc

from envwire import wire
from envwire.errors import EnvwireError, Unavailable
from envwire.transport import channels
from envwire.transport.settings import Settings
from envwire.v1 import envwire_pb2 as pb

_SECONDS = 5.0
_REPEATS_A_REPLICA = 6  # A balancer that picks at random then hides one of n replicas about n times in 400.
_ASKED_AT_ONCE = 32

_Statuses = dict[str, pb.GetStatusResponse]


def survey(settings: Settings) -> tuple[list[pb.GetStatusResponse], list[EnvwireError]]:
    """Each replica once, and why an address gave no answer."""
    doors, errors = [], list[EnvwireError]()
    for address in settings.addresses:
        if address not in settings.names:
            doors.append((address, ""))
        elif found := settings.resolve(address):
            doors += [(resolved, address.removeprefix("dns:///")) for resolved in found]
        else:
            errors.append(Unavailable(f"{address} resolves to no address"))
    replicas: _Statuses = {}
    with ThreadPoolExecutor(_ASKED_AT_ONCE) as threads:
        for behind, error in threads.map(functools.partial(_all_behind, channels.Dialler(settings.credentials)), doors):
            replicas |= behind
            errors += filter(None, [error])
    return [replicas[name] for name in sorted(replicas)], errors


def _all_behind(dialler: channels.Dialler, door: tuple[str, str]) -> tuple[_Statuses, EnvwireError | None]:
    """The address may be a balancer's, so it is dialled until it only repeats itself, or fails."""
    found: _Statuses = {}
    repeats = 0
    while repeats <= _REPEATS_A_REPLICA * len(found):
        with dialler.channel(grpc, *door) as channel:
            ask = channel.unary_unary(f"/{wire.SERVICE}/GetStatus")
            try:
                status = pb.GetStatusResponse.FromString(ask(b"", timeout=_SECONDS, metadata=dialler.metadata))
            except grpc.RpcError as error:
                call = cast(grpc.Call, error)
                return found, dialler.explain(door[0], call.code(), call.details(), call.initial_metadata())
        repeats = repeats + 1 if status.replica.name in found else 0
        found[status.replica.name] = status
    return found, None
