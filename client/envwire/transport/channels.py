"""Opens gRPC's channels, and says why a stream on one ended."""

import contextlib
import functools
import os
import re
import ssl
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import grpc

from envwire import limits, wire
from envwire.errors import EnvwireError, InvalidRequest, Unauthenticated, Unavailable
from envwire.transport import forks, pem
from envwire.transport.settings import Credentials, host_and_port

# Its fork handlers log at every fork, and now and then abort the child. A forked client uses a relay instead.
os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")

_OPTIONS = (
    ("grpc.max_receive_message_length", limits.MESSAGE_BYTES),
    ("grpc.max_send_message_length", limits.MESSAGE_BYTES),
    ("grpc.enable_http_proxy", 0),  # Proxy variables would capture even localhost.
    ("grpc.enable_retries", 0),  # The dispatcher knows what is safe to retry.
    ("grpc.use_local_subchannel_pool", 1),  # A connection of its own, which a balancer may send elsewhere.
)
_NAME_OPTIONS = ("grpc.default_authority", "grpc.ssl_target_name_override")
_UNTRUSTED = re.compile("CERTIFICATE_VERIFY_FAILED|Verification Check failed|not in peer certificate")
_HUNG_UP = re.compile("failed to connect(?!.*[Hh]andshake).*(Socket closed|reset by peer|Broken pipe|ALERT)")
_BALANCERS_STATUS = re.compile(r"http2 header with status: (50[234])")
_PREAMBLE = re.compile("failed to connect to all addresses.*: ")


class Dialler:
    """Checks a client's credentials, and connects with them."""

    def __init__(self, credentials: Credentials) -> None:
        self.given = given = credentials.resolved()
        token, authority = given["token"].strip(), given["tls_ca"]
        if not (token.isascii() and token.isprintable()):
            raise InvalidRequest("the token must be printable ASCII")
        self.metadata = (("authorization", f"Bearer {token}"),) if token else ()
        cert, key = given["tls_client_cert"], given["tls_client_key"]
        self._uses_tls = bool(authority or cert or key or given["tls_server_name"])
        self._roots = None if authority in ("", "public") else pem.read_authority(authority)
        self._identity = pem.read_identity(cert, key) if cert or key else ()

    def channel(self, library: ModuleType, address: str, authority: str = "") -> Any:
        """`library` is `grpc` or `grpc.aio`. `authority` is the HOST:PORT that the address was resolved from."""
        name = self.given["tls_server_name"] or authority
        options = [*_OPTIONS, *((option, name) for option in _NAME_OPTIONS if name)]
        if self._uses_tls:
            credentials = grpc.ssl_channel_credentials(self._roots, *self._identity)
            channel = library.secure_channel(address, credentials, options)
        else:
            channel = library.insecure_channel(address, options)
        forks.grpc_objects.add(channel)
        return channel

    def stream(self, channel: Any, *frames: Any) -> Any:
        """With no serialisers, frames pass as bytes."""
        stream = channel.stream_stream(f"/{wire.SERVICE}/Stream")(*frames, metadata=self.metadata)
        forks.grpc_objects.add(stream)
        return stream

    @contextlib.contextmanager
    def opener(self, address: str, authority: str) -> Iterator[Any]:
        """Gives a function from the frames to send to a blocking stream, which ends with this context at the latest."""
        with self.channel(grpc, address, authority) as channel:
            yield functools.partial(self.stream, channel)

    def explain(self, address: str, code: grpc.StatusCode | None, details: str | None, headers: Any) -> EnvwireError:
        """Why a stream ended. Only `Unavailable` is worth waiting out. This may block for a second."""
        details = details or "the server ended the stream"
        if refusal := dict(tuple(headers or ())).get("envwire-refused"):
            return Unauthenticated(f"{address}: {refusal}")
        if code is grpc.StatusCode.OK:
            return Unavailable(f"{address} is shutting down")
        if code is grpc.StatusCode.UNAUTHENTICATED:
            return Unauthenticated(f"{address}: {details}")
        if code is grpc.StatusCode.UNIMPLEMENTED:
            return EnvwireError(f"{address} speaks gRPC, but is not an envwire server")
        if mismatch := self._tls_mismatch(address, details):
            return Unauthenticated(f"{address} {mismatch} ({details})")
        if status := _BALANCERS_STATUS.search(details):
            return Unavailable(f"the balancer at {address} reaches no replica (HTTP {status[1]})")
        reason = "timed out" if details.startswith("Locally cancelled") else _PREAMBLE.sub("", details)
        return Unavailable(f"no answer from {address}; is `envwire serve` running there? ({reason})")

    def _tls_mismatch(self, address: str, details: str) -> str | None:
        """gRPC calls all of these UNAVAILABLE, and its servers hang up without a word on a caller that they refuse."""
        if _UNTRUSTED.search(details):
            return "has a certificate that ENVWIRE_TLS_CA did not sign, that has expired, or that is for another name"
        if "WRONG_VERSION_NUMBER" in details:
            return "does not use TLS; unset ENVWIRE_TLS_CA, or give the server a certificate"
        if _HUNG_UP.search(details) and self._uses_tls:
            return "wants a client certificate that it trusts; set ENVWIRE_TLS_CLIENT_CERT and ENVWIRE_TLS_CLIENT_KEY"
        if _HUNG_UP.search(details) and _offers_tls(address):
            return "uses TLS; set ENVWIRE_TLS_CA to the authority that signed its certificate"
        return None


def _offers_tls(address: str) -> bool:
    try:
        return bool(ssl.get_server_certificate(host_and_port(address), timeout=1))
    except (OSError, ValueError):
        return False
