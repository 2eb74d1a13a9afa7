"""`mcp/python server.py`, `mcp/http://127.0.0.1:8000/mcp`: the tools of an MCP server, by its command or URL."""

from collections.abc import Callable
from functools import partial

from envwire_adapters.mcp.environment import McpEnvironment


def find(name: str) -> Callable[..., McpEnvironment]:
    return partial(McpEnvironment, name)
