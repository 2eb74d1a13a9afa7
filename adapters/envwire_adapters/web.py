"""JSON over HTTP, for adapters of servers that run elsewhere. No message quotes a URL, a header or a reply."""

from __future__ import annotations

import json
import urllib.request
from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import aiohttp
from yarl import URL

from envwire import EnvironmentFailed, InvalidRequest, Unavailable, limits

_OUTAGES = (408, 429, 502, 503, 504)
_IDLE_SECONDS = 2  # Uvicorn drops a connection that has been idle for 5 s, and a request that crosses that is lost.
_TIMEOUT = aiohttp.ClientTimeout(sock_connect=10)  # The worker's timeout bounds the rest.


class Reply(NamedTuple):
    request: str
    """Who was asked for what, in words that are fit for a message."""
    status: int
    body: bytes
    cookies: dict[str, str]

    def json(self) -> Any:
        """The value of a successful reply. Any other is `EnvironmentFailed`."""
        if not 200 <= self.status < 300:
            advice = "see its log" if self.status >= 500 else "check its URL, credentials and version"
            raise EnvironmentFailed(f"{self.request} with HTTP status {self.status}; {advice}")
        try:
            return json.loads(self.body)
        except (ValueError, RecursionError):
            raise EnvironmentFailed(f"{self.request} with something other than JSON; check its URL") from None


class Service:
    """Make one in `setup`, for all episodes: it keeps no cookies. `name` is for messages, as in "the shop's server"."""

    def __init__(self, name: str, url: str, headers: Mapping[str, str] | None = None) -> None:
        try:
            address, given = URL(url), dict(headers or {})
        except (TypeError, ValueError):
            raise InvalidRequest(f"{name} needs a valid URL, and a table as its headers") from None
        if address.scheme not in ("http", "https") or not address.host or address.query or address.fragment:
            raise InvalidRequest(f"the URL of {name} must start with http:// or https://, and have no ? or #")
        if not all(isinstance(part, str) and part.isprintable() for header in given.items() for part in header):
            raise InvalidRequest(f"each header for {name} needs one line of text as its name and as its value")
        if address.user and "authorization" in map(str.lower, given):
            raise InvalidRequest(f"give the credentials for {name} in its URL or in a header, not in both")
        self._name, self._headers = name, {"Content-Type": "application/json", **given}
        self._address, self._base = address, str(address).rstrip("/")

    async def get(self, path: str, **query: str | int) -> Any:
        return (await self.send("GET", path, query=query)).json()

    async def post(self, path: str, body: object = None) -> Any:
        return (await self.send("POST", path, body)).json()

    async def send(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        query: Mapping[str, str | int] | None = None,
        cookies: Mapping[str, str] | None = None,
    ) -> Reply:
        """Any reply but an outage, which is `Unavailable`. The server may have acted all the same."""
        request = f"{self._name} answered {method} {path}"
        try:
            async with self._session.request(
                method,
                f"{self._base}/{path.removeprefix('/')}",
                params=query,
                data=None if body is None else json.dumps(body).encode(),
                headers={"Cookie": "; ".join(map("=".join, cookies.items()))} if cookies else None,
                allow_redirects=False,
            ) as response:
                if response.status in _OUTAGES:
                    raise Unavailable(f"{request} with HTTP status {response.status}")
                received = bytearray()
                while chunk := await response.content.readany():
                    received += chunk
                    if len(received) > limits.RESULT_BYTES:
                        raise EnvironmentFailed(f"{request} with more than {limits.RESULT_BYTES // limits.MIB} MiB")
        except aiohttp.ClientError as error:
            raise Unavailable(f"cannot reach {self._name} ({type(error).__name__}); check that it runs") from None
        baked = {name: cookie.coded_value for name, cookie in response.cookies.items()}
        return Reply(request, response.status, bytes(received), baked)

    async def close(self) -> None:
        await self._session.close()

    @cached_property
    def _session(self) -> aiohttp.ClientSession:
        """Made at first use, as it needs a running loop. Its own `trust_env` would ask a thread for each request."""
        is_direct = urllib.request.proxy_bypass(self._address.host or "")
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_IDLE_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers=self._headers,
            proxy=None if is_direct else urllib.request.getproxies().get(self._address.scheme),
            timeout=_TIMEOUT,
        )
