"""Clients: the way to a server's environments, for callers that block and for asyncio."""

from __future__ import annotations

import asyncio
import threading
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeVar

from envwire import hints
from envwire.env import AsyncEnv, Env, result_of
from envwire.errors import InvalidRequest
from envwire.state import EnvironmentSpec
from envwire.transport import forks
from envwire.transport.requests import ListEnvironments, Request
from envwire.transport.settings import Credentials, Path, Settings

if TYPE_CHECKING:  # Workers import envwire, and must never import gRPC.
    from envwire.transport.tasks import BridgedConnection, TaskConnection
    from envwire.transport.threads import ThreadConnection


class _Closeable(Protocol):
    def close(self) -> None: ...


Connection = TypeVar("Connection", bound=_Closeable)


class _BaseClient(Generic[Connection]):
    def __init__(
        self,
        address: str | Sequence[str],
        *,
        token: str | None = None,
        tls_ca: Path | None = None,
        tls_client_cert: Path | None = None,
        tls_client_key: Path | None = None,
        tls_server_name: str | None = None,
        retry_seconds: float = 60.0,
    ) -> None:
        """Nothing connects until the first call.

        Args:
            address: `HOST:PORT`, `dns:///HOST:PORT` or `unix:PATH`; several as a list or with commas.
            token: By default `ENVWIRE_TOKEN`. The next four have such variables too, as in `ENVWIRE_TLS_CA`.
            tls_ca: Turns TLS on: the PEM file of the authority that signed the server's certificate, or "public".
            tls_client_cert: A PEM file, for mutual TLS.
            tls_client_key: That certificate's private key.
            tls_server_name: The name in the server's certificate, where the address has another.
            retry_seconds: How long a call is retried while no server can take it, before `Unavailable`.
        """
        credentials = Credentials(token, tls_ca, tls_client_cert, tls_client_key, tls_server_name)
        self.__setstate__(Settings.parse(address, credentials, retry_seconds))

    def __getstate__(self) -> Settings:
        return self._settings

    def __setstate__(self, settings: Settings) -> None:
        self._settings = settings
        self._connections: dict[Hashable, Connection] = {}
        self._connecting = threading.Lock()
        self._closed = False
        weakref.finalize(self, _close_all, self._connections)
        forks.clients.add(self)

    def disown_connections(self) -> list[Connection]:
        connections, self._connecting = list(self._connections.values()), threading.Lock()
        self._connections.clear()
        return connections

    def __repr__(self) -> str:
        return f"{type(self).__name__}({','.join(self._settings.addresses)!r})"

    def _connect(self, key: Hashable, connect: Callable[[Settings], Connection]) -> Connection:
        with self._connecting:
            if self._closed:
                raise InvalidRequest("the client is closed")
            if key not in self._connections:
                self._connections[key] = connect(self._settings)
            return self._connections[key]

    def _close(self) -> None:
        self._closed = True
        _close_all(self._connections)


class Client(_BaseClient["ThreadConnection"]):
    """A blocking client. Threads may share it, and their calls then share frames."""

    def environments(self) -> list[EnvironmentSpec]:
        """What the server offers."""
        self.run([request := ListEnvironments()])
        return list(result_of(request))

    def env(self, name: str) -> Env:
        self.run([request := ListEnvironments(name)])
        return Env(self, _spec_from(request))

    def run(self, requests: Sequence[Request]) -> None:
        self.connection().run(requests)

    def connection(self) -> ThreadConnection:
        """What carries this process's calls. It also takes them without blocking."""
        return self._connections.get(None) or self._connect(None, self._open)

    def close(self) -> None:
        self._close()

    def _open(self, settings: Settings) -> ThreadConnection:
        from envwire.transport.threads import ThreadConnection

        return ThreadConnection(settings)

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class AsyncClient(_BaseClient["TaskConnection | BridgedConnection"]):
    """A client for asyncio. The calls of all tasks share frames, and any event loop may use it."""

    async def environments(self) -> list[EnvironmentSpec]:
        """What the server offers."""
        await self.run([request := ListEnvironments()])
        return list(result_of(request))

    async def env(self, name: str) -> AsyncEnv:
        await self.run([request := ListEnvironments(name)])
        return AsyncEnv(self, _spec_from(request))

    async def run(self, requests: Sequence[Request]) -> None:
        loop = asyncio.get_running_loop()
        connection = self._connections.get(loop) or self._connect(loop, self._open)
        try:
            await connection.submit(requests)
        except asyncio.CancelledError:
            connection.cancel(requests)
            raise

    async def close(self) -> None:
        connection = self._connections.get(asyncio.get_running_loop())
        self._close()
        if connection:
            await connection.wait_closed()

    def _open(self, settings: Settings) -> TaskConnection | BridgedConnection:
        from envwire.transport import tasks

        for connection in list(self._connections.values()):
            if connection.loop.is_closed():
                self._connections.pop(connection.loop).close()
        return tasks.connect(settings)

    async def __aenter__(self) -> AsyncClient:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()


def _spec_from(request: ListEnvironments) -> EnvironmentSpec:
    named: dict[str, EnvironmentSpec] = {spec.name: spec for spec in result_of(request)}
    if request.wanted not in named:
        raise hints.unknown("environment", request.wanted, named)
    return named[request.wanted]


def _close_all(connections: dict[Hashable, Any]) -> None:
    while connections:
        connections.popitem()[1].close()
