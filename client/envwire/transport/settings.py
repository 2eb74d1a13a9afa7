"""How a client reaches its servers. This is all of a client that is pickled."""

from __future__ import annotations

import os
import socket
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar

from envwire.errors import InvalidRequest

Path = str | os.PathLike[str]


@dataclass(frozen=True)
class Credentials:
    """None leaves a field to its environment variable, and an empty text turns it off."""

    token: str | None = field(default=None, repr=False)
    tls_ca: Path | None = None
    tls_client_cert: Path | None = None
    tls_client_key: Path | None = None
    tls_server_name: str | None = None

    def resolved(self) -> dict[str, str]:
        """Read by the process that connects, so that a pickled client carries no variable's secret."""
        return {
            name: os.fspath(os.environ.get(f"ENVWIRE_{name.upper()}", "") if value is None else value)
            for name, value in vars(self).items()
        }


NO_CREDENTIALS = Credentials("", "", "", "", "")


@dataclass(frozen=True)
class Settings:
    addresses: tuple[str, ...]
    credentials: Credentials
    retry_seconds: float

    resolve_seconds: ClassVar[float] = 3.0

    @classmethod
    def parse(cls, address: str | Sequence[str], credentials: Credentials, retry_seconds: float) -> Settings:
        parts = address.split(",") if isinstance(address, str) else address
        addresses = tuple(dict.fromkeys(part.strip() for part in parts if part.strip()))
        for target in addresses or ("",):
            has_port = target.rpartition(":")[2].isdigit()
            if target.startswith(("http://", "https://")) or not (has_port or target.startswith("unix:")):
                raise InvalidRequest(f"{target!r} is not an address: use HOST:PORT, dns:///HOST:PORT or unix:PATH")
        return cls(addresses, credentials, retry_seconds)

    @property
    def names(self) -> list[str]:
        """The addresses that stand for all that their name resolves to."""
        return [address for address in self.addresses if address.startswith("dns:///")]

    def resolve(self, name: str) -> list[str]:
        """The addresses behind `dns:///HOST:PORT`. gRPC would look again only when a connection is lost."""
        try:
            found = socket.getaddrinfo(*host_and_port(name), type=socket.SOCK_STREAM)
        except (OSError, ValueError):
            return []
        return [("[{}]:{}" if family == socket.AF_INET6 else "{}:{}").format(*place) for family, *_, place in found]


def host_and_port(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition("/")[2].rpartition(":")
    return host.strip("[]"), int(port)
