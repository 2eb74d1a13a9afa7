"""JSON over HTTP, for adapters of servers that run elsewhere. No message quotes a URL, a header or a reply."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import Any

import httpx

from envwire import EnvironmentFailed, InvalidRequest, Unavailable, limits

_OUTAGES = (408, 429, 502, 503, 504)
# Uvicorn drops a connection that has been idle for 5 s, and a request that crosses that would be lost.
_POOL = httpx.Limits(keepalive_expiry=2)
_TIMEOUT = httpx.Timeout(None, connect=10)  # The worker's timeout bounds the rest.


@dataclass(frozen=True)
class Reply:
    request: str
    """Who was asked for what, in words that are fit for a message."""
    status: int
    body: bytes
    cookies: dict[str, str]

    def json(self) -> Any:
        """The value of a successful reply. Any other is `EnvironmentFailed`."""
        if not httpx.codes.is_success(self.status):
            advice = "see its log" if self.status >= 500 else "check its URL, credentials and version"
            raise EnvironmentFailed(f"{self.request} with HTTP status {self.status}; {advice}")
        try:
            return json.loads(self.body)
        except (ValueError, RecursionError):
            raise EnvironmentFailed(f"{self.request} with something other than JSON; check its URL") from None


class Service:
    """Make one in `setup`, for all episodes: it keeps no cookies. `name` is for messages, as in "the shop's server"."""

    def __init__(self, name: str, url: str, headers: Mapping[str, str] | None = None) -> None:
        self._name = name
        no_cookies = CookieJar(DefaultCookiePolicy(allowed_domains=()))
        shared: dict[str, Any] = {"cookies": no_cookies, "verify": httpx.create_ssl_context()}
        self._new_client = partial(
            httpx.AsyncClient, base_url=url, headers=headers, limits=_POOL, timeout=_TIMEOUT, **shared
        )
        try:
            # Each has one request at a time: in a client with many, each costs time in proportion to all the others.
            self._idle = [self._new_client()]
        except (httpx.InvalidURL, TypeError, ValueError, AttributeError):
            raise InvalidRequest(f"{name} needs a valid URL, and headers whose names and values are texts") from None
        base = self._idle[0].base_url
        if base.scheme not in ("http", "https") or not base.host or base.query or base.fragment:
            raise InvalidRequest(f"the URL of {name} must start with http:// or https://, and have no ? or #")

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
        request, headers = f"{self._name} answered {method} {path}", {"Content-Type": "application/json"}
        if cookies:
            headers["Cookie"] = "; ".join(map("=".join, cookies.items()))
        content = None if body is None else json.dumps(body)
        client = self._idle.pop() if self._idle else self._new_client()
        try:
            async with client.stream(method, path, params=query, content=content, headers=headers) as response:
                if response.status_code in _OUTAGES:
                    raise Unavailable(f"{request} with HTTP status {response.status_code}")
                received = bytearray()
                async for chunk in response.aiter_bytes():
                    received += chunk
                    if len(received) > limits.RESULT_BYTES:
                        raise EnvironmentFailed(f"{request} with more than {limits.RESULT_BYTES // limits.MIB} MiB")
        except httpx.RequestError as error:
            raise Unavailable(f"cannot reach {self._name} ({type(error).__name__}); check that it runs") from None
        finally:
            self._idle.append(client)
        return Reply(request, response.status_code, bytes(received), dict(response.cookies))

    async def close(self) -> None:
        while self._idle:
            await self._idle.pop().aclose()
