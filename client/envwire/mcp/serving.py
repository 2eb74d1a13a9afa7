"""Puts an environment's episodes on a transport."""

from __future__ import annotations

import asyncio
import os
import secrets
import sys
from typing import Any

import mcp
import mcp_types
from mcp.server import Server
from mcp.server.stdio import stdio_server
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from envwire import loopback
from envwire.env import Env
from envwire.errors import EnvwireError, InvalidRequest, InvalidState
from envwire.mcp.episodes import Episodes
from envwire.mcp.results import refusal
from envwire.tools import to_mcp


def over_stdio(env: Env, task: int, seed: int) -> None:
    async def serve() -> None:
        server = _server(env, Episodes(env, task, seed, named=False))
        async with stdio_server() as (incoming, outgoing):
            await server.run(incoming, outgoing, server.create_initialization_options())

    asyncio.run(serve())


def over_http(env: Env, task: int, seed: int, port: int) -> None:
    # For a loopback host, the SDK refuses requests that a web page makes in another host's name.
    application = _server(env, Episodes(env, task, seed, named=True)).streamable_http_app(host=loopback.HOST)
    with loopback.listen(port, "--http") as listener:
        token = os.environ.get("ENVWIRE_TOKEN")
        loopback.serve(_guarded(application, token) if token else application, listener, "/mcp")


def _guarded(application: ASGIApp, token: str) -> ASGIApp:
    """Or a server that wants this token would be open, through this one, to every user of the machine."""
    wanted = f"Bearer {token}".encode()
    denial = PlainTextResponse("send the header `Authorization: Bearer` with ENVWIRE_TOKEN", 401)

    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or secrets.compare_digest(
            dict(scope["headers"]).get(b"authorization", b""), wanted
        ):
            await application(scope, receive, send)
        else:
            await denial(scope, receive, send)

    return guard


def _server(env: Env, episodes: Episodes) -> Server[Any]:
    async def list_tools(context: object, request: object) -> mcp_types.ListToolsResult:
        return mcp_types.ListToolsResult(tools=[mcp_types.Tool.model_validate(to_mcp(one)) for one in episodes.tools])

    async def call_tool(context: object, request: mcp_types.CallToolRequestParams) -> mcp_types.CallToolResult:
        try:
            return await episodes.call(request.name, dict(request.arguments or {}))
        except (InvalidRequest, InvalidState) as mistake:
            return refusal(str(mistake))
        except EnvwireError as failure:  # Not the model's doing, so not a result for it to read.
            # A private server reveals an exception's message, which may hold ground truth.
            print(f"envwire: {failure}", file=sys.stderr)
            reason = f"{type(failure).__name__}; the log of `envwire mcp` has the reason"
            raise mcp.MCPError(mcp_types.INTERNAL_ERROR, reason) from None

    return Server(
        "envwire",
        version=env.spec.version,
        instructions=f"An environment to play. Call {episodes.tools[0].name} to get a task, then solve it.",
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )
