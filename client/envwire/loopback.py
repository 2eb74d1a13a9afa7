"""Web servers that only this machine can reach."""

import socket
from typing import Any

import uvicorn

from envwire.errors import InvalidRequest

HOST = "127.0.0.1"
_SHUTDOWN_SECONDS = 2


def listen(port: int, flag: str) -> socket.socket:
    """`flag` is the one that chooses the port, for the error."""
    try:
        listener = socket.create_server((HOST, port))
    except (OSError, OverflowError) as error:
        raise InvalidRequest(f"cannot listen on port {port} ({error}); choose another with {flag}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def serve(application: Any, listener: socket.socket, path: str) -> None:
    """Print the URL of `path`, and answer until a signal comes."""
    config = uvicorn.Config(application, log_level="warning", timeout_graceful_shutdown=_SHUTDOWN_SECONDS)
    print(f"listening on http://{HOST}:{listener.getsockname()[1]}{path}", flush=True)
    uvicorn.Server(config).run([listener])
