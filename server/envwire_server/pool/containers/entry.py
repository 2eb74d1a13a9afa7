"""Process 1 of a container, run as a script. The container ends with it, and it ends with the keeper's connection."""

import importlib.util
import json
import os
import signal
import socket
import sys
import threading
from typing import NoReturn

SOCKET = "/run/envwire/socket"
READY, LACKS_ENVWIRE = b"ready", b"lacks envwire"
_MOST_DESCRIPTORS = 16


def main() -> None:
    keeper = _connect()
    worker = os.fork() or _become_worker()

    def kill_at_hang_up() -> None:
        try:
            keeper.recv(1)
        finally:
            os.kill(worker, signal.SIGKILL)

    threading.Thread(target=kill_at_hang_up, daemon=True).start()
    signal.signal(signal.SIGTERM, lambda *_: os.kill(worker, signal.SIGKILL))
    while (ended := os.wait())[0] != worker:  # Orphans come to process 1.
        pass
    keeper.sendall(str(os.waitstatus_to_exitcode(ended[1])).encode())


def _become_worker() -> NoReturn:
    os.setsid()
    keeper = _connect()  # Its own connection, from which the keeper learns its process id on the host.
    keeper.sendall(READY if all(map(importlib.util.find_spec, ("envwire", "msgspec"))) else LACKS_ENVWIRE)
    _, (output, *descriptors), _, _ = socket.recv_fds(keeper, 1, _MOST_DESCRIPTORS)
    arguments, variables, python_path = json.load(keeper.makefile("rb"))
    os.dup2(output, 1)
    os.dup2(output, 2)
    os.close(output)
    variables["PYTHONPATH"] = os.pathsep.join(filter(None, [*python_path, os.environ.get("PYTHONPATH")]))
    os.execve(sys.executable, [sys.executable, *arguments, *map(str, descriptors)], os.environ | variables)


def _connect() -> socket.socket:
    connection = socket.socket(socket.AF_UNIX)
    connection.connect(SOCKET)
    return connection


if __name__ == "__main__":
    main()
