"""One connection to an MCP server."""

from __future__ import annotations

import asyncio
import base64
import json
from typing import Any

import anyio
import mcp
import mcp_types

from envwire import EnvironmentFailed, Image
from envwire_adapters.mcp.transports import Transport
from envwire_adapters.toolbox.functions import BadCall, ToolError


class Connection:
    """One task enters and leaves the SDK's client, as it demands. Any task may call and close."""

    def __init__(self, transport: Transport) -> None:
        self._client: mcp.Client | None = None
        self._opened, self._closing, self._scope = asyncio.Event(), asyncio.Event(), anyio.CancelScope()
        self._failure: BaseException | None = None
        self._owner = asyncio.create_task(self._own(transport))

    async def client(self) -> mcp.Client:
        await self._opened.wait()
        if self._client is None:
            raise _outage(self._failure)
        return self._client

    async def list_tools(self) -> list[mcp_types.Tool]:
        client = await self.client()
        try:
            pages = [await client.list_tools()]
            while pages[-1].next_cursor:
                pages.append(await client.list_tools(cursor=pages[-1].next_cursor))
        except mcp.MCPError as error:
            raise EnvironmentFailed(f"the MCP server did not list its tools: {error}") from None
        return [tool for page in pages for tool in page.tools]

    async def call(self, name: str, arguments: dict[str, Any]) -> str | list[str | Image]:
        """Raises `ToolError` where the server refuses the call, and `EnvironmentFailed` where it fails."""
        client = await self.client()
        try:
            result = await client.call_tool(name, arguments)
        except mcp.MCPError as error:
            if error.code == mcp_types.INVALID_PARAMS:
                raise BadCall(f"invalid arguments. {error.message}") from None
            raise _outage(error) from error
        parts = [_read(block) for block in result.content]
        if not parts and result.structured_content is not None:
            parts = [json.dumps(result.structured_content, ensure_ascii=False)]
        text = "\n".join(part for part in parts if isinstance(part, str))
        if not result.is_error:
            return parts if any(isinstance(part, Image) for part in parts) else text
        # The protocol has one flag for both, but the official SDK says only this much of a crash.
        if text == f"Error executing tool {name}":
            raise EnvironmentFailed(f"the MCP server's tool {name!r} crashed; the server's log has the reason")
        raise ToolError(text.removeprefix(f"Error executing tool {name}: "))

    async def close(self) -> None:
        self._closing.set()
        if not self._opened.is_set():
            self._scope.cancel()
        await asyncio.shield(self._owner)

    async def _own(self, transport: Transport) -> None:
        try:
            with self._scope:
                async with mcp.Client(transport()) as self._client:
                    self._opened.set()
                    await self._closing.wait()
        except Exception as error:
            self._failure = error
        finally:
            self._client = None
            self._opened.set()


def _read(block: mcp_types.ContentBlock) -> str | Image:
    match block:
        case mcp_types.TextContent(text=text):
            return text
        case mcp_types.EmbeddedResource(resource=mcp_types.TextResourceContents(text=text)):
            return text
        case mcp_types.ImageContent():
            return Image(base64.b64decode(block.data), block.mime_type)
        case mcp_types.ResourceLink():
            return f"[resource {block.uri}]"
    return f"[{block.type}]"


def _outage(cause: BaseException | None) -> EnvironmentFailed:
    """Names only the kind of failure, as its message may hold a URL with a secret in it."""
    while inner := getattr(cause, "exceptions", None):
        cause = inner[0]
    code = f" {cause.code}" if isinstance(cause, mcp.MCPError) else ""
    kind = "closed" if cause is None else f"{type(cause).__name__}{code}"
    return EnvironmentFailed(f"the MCP server failed or cannot be reached ({kind})")
