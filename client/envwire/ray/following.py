"""Clients that ask a fleet's directory where its replicas are, as others ask DNS."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass

import ray

from envwire.client import Client
from envwire.errors import InvalidRequest
from envwire.ray import cluster
from envwire.transport import forks
from envwire.transport.settings import Credentials, Settings

_ASK_SECONDS = 10.0
_RETRY_SECONDS = 120.0  # Ray takes about a minute to give up on a node that has gone silent.

_owners: set[OwningClient] = set()  # Ray ends actors whose handles are dropped, while copies may still use them.


@dataclass(frozen=True)
class _Settings(Settings):
    fleet: str
    first_addresses: list[str]

    @property
    def names(self) -> list[str]:
        return list(self.addresses)

    def resolve(self, name: str) -> list[str]:
        """Outside Ray, and in a forked process, only the first addresses are known."""
        if forks.grpc_is_inherited or not ray.is_initialized():
            return self.first_addresses
        with contextlib.suppress(InvalidRequest, ray.exceptions.RayError):
            return list(ray.get(cluster.find_directory(self.fleet).addresses.remote(), timeout=_ASK_SECONDS))
        return []  # Leaves the client with those that it knows.


class RayClient(Client):
    """Follows replicas as they are replaced. It pickles with its token, into any actor or task of the cluster."""

    _settings: _Settings

    def __init__(self, name: str) -> None:
        directory = cluster.find_directory(name)
        token, addresses = ray.get([directory.token.remote(), directory.addresses.remote()])
        self.__setstate__(_Settings((f"ray:///{name}",), Credentials(token), _RETRY_SECONDS, name, addresses))

    def addresses(self) -> list[str]:
        """Where the replicas are now."""
        return self._settings.resolve(self._settings.names[0])

    def __enter__(self) -> RayClient:
        return self


class OwningClient(RayClient):
    """Closing it stops the replicas. Its copies are plain `RayClient`s."""

    def __init__(self, fleet: cluster.Fleet) -> None:
        super().__init__(fleet.name)
        self._fleet = fleet
        _owners.add(self)

    def __reduce__(self) -> tuple[object, ...]:
        return object.__new__, (RayClient,), self._settings

    def close(self) -> None:
        super().close()
        self._fleet.stop()
        _owners.discard(self)
