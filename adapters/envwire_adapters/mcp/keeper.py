"""A script that runs a stdio server, and sees to it that nothing of the server outlives its client.

The SDK starts a server in a session of its own, where a killed worker's group does not reach it, and a busy
server does not notice that its input has closed. Arguments: a folder, or "" for a temporary one, then the command.
"""

import contextlib
import os
import select
import signal
import subprocess
import sys
import tempfile

_GRACE_SECONDS = 1.5  # Less than the SDK waits.
_POLL_MILLISECONDS = 100


def keep(command: list[str], folder: str) -> None:
    server = subprocess.Popen(command, cwd=folder)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    hang_up = select.poll()
    hang_up.register(sys.stdin, select.POLLHUP)
    while server.poll() is None and not hang_up.poll(_POLL_MILLISECONDS):
        pass
    with contextlib.suppress(subprocess.TimeoutExpired):
        server.wait(_GRACE_SECONDS)
    server.kill()
    server.wait()


if __name__ == "__main__":
    with contextlib.ExitStack() as stack:
        stack.callback(os.killpg, os.getpid(), signal.SIGKILL)  # Whatever the server started, and this process.
        private = tempfile.TemporaryDirectory
        keep(sys.argv[2:], sys.argv[1] or stack.enter_context(private(prefix="envwire-", ignore_cleanup_errors=True)))
