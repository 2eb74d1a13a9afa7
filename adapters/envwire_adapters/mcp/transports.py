"""The two ways to reach a server."""

from __future__ import annotations

import contextlib
import os
import shlex
import shutil
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Any

import httpx2
from mcp import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

from envwire import InvalidRequest

Transport = Callable[[], AbstractAsyncContextManager[Any]]
"""Each use makes a new connection."""

_KEEPER = str(Path(__file__).with_name("keeper.py"))


def stdio(command: str | list[str], variables: dict[str, str], folder: str | None) -> Transport:
    """Each connection has its own process and, unless there is a `folder`, its own empty working directory."""
    try:
        words = shlex.split(command) if isinstance(command, str) else command
    except ValueError as error:
        raise InvalidRequest(f"cannot split the server's command into words: {error}") from None
    if not words:
        raise InvalidRequest("the server's command is empty")
    if folder is not None and not os.path.isdir(folder):
        raise InvalidRequest(f"the option 'cwd' names no folder: {folder}")
    named = os.path.join(folder or "", words[0]) if "/" in words[0] else words[0]
    program = shutil.which(named, path=variables.get("PATH"))
    if program is None:
        raise InvalidRequest(f"there is no program {words[0]!r}; give a server's command, or its http:// URL")
    arguments = words[1:] if folder else map(_anchored, words[1:])
    kept = ["-I", "-S", _KEEPER, folder or "", os.path.abspath(program), *arguments]
    return lambda: stdio_client(StdioServerParameters(command=sys.executable, args=kept, env=variables))


def http(url: str, headers: dict[str, str]) -> Transport:
    if not url.startswith(("http://", "https://")):
        raise InvalidRequest("the option 'url' must start with http:// or https://")

    @contextlib.asynccontextmanager
    async def connect() -> AsyncIterator[Any]:
        async with (
            httpx2.AsyncClient(headers=headers, timeout=None) as client,  # The pool's timeout bounds each call.
            streamable_http_client(url, http_client=client) as streams,
        ):
            yield streams

    return connect


def _anchored(word: str) -> str:
    """A path such as server.py or ./data, in a form that holds in another working directory."""
    is_path = os.path.isfile(word) or ("/" in word and os.path.exists(word))
    return os.path.abspath(word) if is_path else word
