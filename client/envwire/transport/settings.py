"""How a client reaches its servers. This is all of a client that is pickled."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, field

from envwire.errors import InvalidRequest


@dataclass(frozen=True)
class Settings:
    addresses: tuple[str, ...]
    token: str | None = field(repr=False)
    retry_seconds: float

    @classmethod
    def parse(cls, address: str | Sequence[str], token: str | None, retry_seconds: float) -> Settings:
        parts = address.split(",") if isinstance(address, str) else address
        addresses = tuple(dict.fromkeys(part.strip() for part in parts if part.strip()))
        for target in addresses or ("",):
            has_port = target.rpartition(":")[2].isdigit()
            if target.startswith(("http://", "https://")) or not (has_port or target.startswith("unix:")):
                raise InvalidRequest(f"{target!r} is not an address: use HOST:PORT, dns:///HOST:PORT or unix:PATH")
        return cls(addresses, token, retry_seconds)

    @property
    def metadata(self) -> tuple[tuple[str, str], ...]:
        token = (self.token or os.environ.get("ENVWIRE_TOKEN", "")).strip()
        if not (token.isascii() and token.isprintable()):
            raise InvalidRequest("the token must be printable ASCII")
        return (("authorization", f"Bearer {token}"),) if token else ()
