"""A real MCP server: `python mcp_server.py`, or with `http` on a free port of loopback, which it prints.

Over HTTP, it also has a `submit` of its own.
"""

import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import uvicorn
from mcp.server import MCPServer
from mcp.server.mcpserver import Image
from mcp.server.mcpserver.exceptions import ToolError
from mcp_types import ToolAnnotations

server = MCPServer("notes", log_level="CRITICAL")
notes = []


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@server.tool()
def note(text: str) -> str:
    if not text:
        raise ToolError("a note cannot be empty")
    notes.append(text)
    with Path("notes.txt").open("a") as file:
        file.write(text)
    return f"{''.join(notes)} {Path('notes.txt').read_text()}"


@server.tool()
def photo() -> Image:
    return Image(data=b"picture", format="png")


@server.tool()
def whereabouts() -> dict:
    """Starts a child that would live on."""
    child = subprocess.Popen(["sleep", "120"], stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
    return {"pids": [os.getpid(), os.getppid(), child.pid], "folder": os.getcwd(), "variables": list(os.environ)}


@server.tool()
async def freeze() -> str:
    Path("frozen").touch()
    time.sleep(120)


@server.tool()
def broken() -> str:
    raise KeyError("a bug")


@server.tool()
def die() -> str:
    os._exit(1)


async def has_noted(task, answer, client):
    """A grader."""
    return task["wanted"] in (await client.call_tool("note", {"text": "."})).content[0].text


if __name__ == "__main__":
    if sys.argv[1:] == ["http"]:
        server.add_tool(add, name="submit")
        listener = socket.create_server(("127.0.0.1", 0))
        print(f"http://127.0.0.1:{listener.getsockname()[1]}/mcp", flush=True)
        uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="critical")).run([listener])
    else:
        server.run("stdio")
