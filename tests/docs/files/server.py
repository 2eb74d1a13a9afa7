"""An MCP server on stdio, or on the port that it is given."""

import sys

from mcp.server import MCPServer

server = MCPServer("notes", log_level="CRITICAL")


@server.tool()
def list_notes() -> str:
    return "Buy milk."


if sys.argv[1:]:
    server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
else:
    server.run("stdio")
