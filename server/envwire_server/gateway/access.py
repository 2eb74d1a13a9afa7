"""Who may call: loopback by default, and elsewhere only with a key, and a token or mutual TLS."""

from __future__ import annotations

import asyncio
import hmac
import ipaddress
import os
import socket
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

import grpc

from envwire import InvalidRequest
from envwire.transport import pem
from envwire.v1 import envwire_pb2 as pb
from envwire_server.gateway.unary import Context, abort
from envwire_server.keys import MAKE_A_SECRET

_REFUSAL_SECONDS = 0.05


class Tls(NamedTuple):
    """Paths, which are empty where they are not given."""

    cert: str = ""
    key: str = ""
    client_ca: str = ""

    def credentials(self) -> grpc.ServerCredentials | None:
        if not any(self):
            return None
        identity = pem.read_identity(self.cert, self.key)
        callers = pem.read_authority(self.client_ca) if self.client_ca else None
        return grpc.ssl_server_credentials([identity], callers, require_client_auth=callers is not None)


PLAINTEXT = Tls()


def token() -> str:
    return os.environ.get("ENVWIRE_TOKEN", "").strip()


def presents(token: str, authorization: str) -> bool:
    return hmac.compare_digest(authorization.encode(), f"Bearer {token}".encode())


def check_listen(address: str, tls: Tls, flag: str = "--listen") -> None:
    """Refuse an address that is malformed, taken, or open to strangers."""
    if address.startswith("unix:"):
        with socket.socket(socket.AF_UNIX) as probe:  # gRPC would unlink another server's socket.
            if probe.connect_ex(address.removeprefix("unix:")) == 0:
                raise InvalidRequest(f"cannot listen on {address}: it is already in use")
        return
    host, _, port = address.rpartition(":")
    if not host or not port.isdecimal() or int(port) > 65535:
        raise InvalidRequest(f"{address!r} is not an address to listen on: use HOST:PORT or unix:PATH")
    if not _is_loopback(host) and not (os.environ.get("ENVWIRE_KEY") and (token() or tls.client_ca)):
        raise InvalidRequest(
            f"{host} can be reached from other machines, so ENVWIRE_KEY and ENVWIRE_TOKEN must be set:\n"
            f'  export ENVWIRE_KEY="$({MAKE_A_SECRET})"\n'
            f'  export ENVWIRE_TOKEN="$({MAKE_A_SECRET})"\n'
            "Give every replica the same two, and callers only the token. Mutual TLS (--tls-client-ca) can replace it."
        )
    try:
        family, _, _, _, target = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)[0]
        socket.create_server(target, family=family).close()
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise InvalidRequest(
            f"cannot listen on {address}: {reason}. Choose another with {flag}; port 0 takes a free one."
        ) from None


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"


class TokenCheck(grpc.aio.ServerInterceptor):
    """Nothing but health answers a caller without the token."""

    def __init__(self, token: str) -> None:
        self._token = token

    async def intercept_service(
        self,
        continuation: Callable[[grpc.HandlerCallDetails], Awaitable[Any]],
        details: grpc.HandlerCallDetails,
    ) -> Any:
        given = str(dict(details.invocation_metadata or ()).get("authorization", ""))
        if details.method.startswith("/grpc.health.v1.") or presents(self._token, given):
            return await continuation(details)
        return grpc.stream_stream_rpc_method_handler(_refuse)


async def _refuse(requests: object, context: Context) -> None:
    message = "the token is missing or wrong; set ENVWIRE_TOKEN to the server's"
    # HAProxy drops the status of a call that ends before its request does, as a refused stream always will.
    await context.send_initial_metadata([("envwire-refused", message)])
    await asyncio.sleep(_REFUSAL_SECONDS)
    await abort(context, pb.Error(kind=pb.ERROR_KIND_UNAUTHENTICATED, message=message))
