"""The server behind `make`: one environment, on a socket in a private folder, for as long as its parent lives."""

from __future__ import annotations

import contextlib
import logging
import os
import shutil
import subprocess
import sys
import tempfile
import threading
from typing import Any

import uvloop  # noqa: F401 (a missing extra should be reported here, not by the child)

from envwire import EnvwireError, Unavailable, values, wire
from envwire.v1 import envwire_pb2 as pb
from envwire_server import logs
from envwire_server.launching import callers_path, python_command

_READY = b"ready"
_MOST_WORKERS = 4
_STOP_SECONDS = 15


class PrivateServer:
    """The parent's handle on it."""

    def __init__(self, id: str, options: dict[str, Any], pool_settings: dict[str, Any]) -> None:
        self._folder = ""
        self._owner, self._directory = os.getpid(), os.getcwd()
        self._process: subprocess.Popen[bytes] | None = None
        self._is_ready = self._is_stopped = False
        self._starting = threading.Lock()
        self._request = values.pack([id, options, pool_settings])

    @property
    def address(self) -> str:
        """Known once it is launched."""
        return f"unix:{self._folder}/socket"

    @property
    def _is_inherited(self) -> bool:
        """A forked process uses its parent's server, and leaves it to the parent."""
        return self._process is not None and os.getpid() != self._owner

    def launch(self) -> None:
        """Start it, unless it runs, without waiting."""
        if self._is_stopped or self._is_inherited or (self._process is not None and self._process.poll() is None):
            return
        self._owner, self._is_ready = os.getpid(), False
        if self._folder:  # The same one again, as the client has its address.
            shutil.rmtree(self._folder, ignore_errors=True)
            os.mkdir(self._folder, mode=0o700)
        self._folder = self._folder or tempfile.mkdtemp(prefix="envwire-")
        environment = os.environ | callers_path()
        environment.pop("ENVWIRE_TOKEN", None)  # The folder's mode keeps others out.
        self._process = subprocess.Popen(
            python_command(__name__, str(self._owner), self._folder),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=self._directory,
            env=environment,
            start_new_session=True,  # Ctrl-C in a notebook or a prompt must not end it.
        )
        assert self._process.stdin is not None
        with contextlib.suppress(BrokenPipeError), self._process.stdin as request:
            request.write(self._request)

    def ensure_running(self) -> None:
        """Start it again if it died, and wait until it serves. Raises the reason if it cannot."""
        if self._is_inherited:
            return
        with self._starting:
            self.launch()
            if self._is_ready or self._process is None:
                return
            assert self._process.stdout is not None
            with self._process.stdout as output:
                verdict = output.read()
            self._is_ready = verdict == _READY
            if not self._is_ready:
                code = self._process.wait()
                raise (
                    wire.read_error(pb.Error.FromString(verdict))
                    if verdict
                    else Unavailable(f"the private server ended with status {code} before it was ready")
                )

    def stop(self) -> None:
        self._is_stopped = True
        if self._process is None or self._is_inherited:
            return
        self._process.terminate()
        try:
            self._process.wait(_STOP_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        shutil.rmtree(self._folder, ignore_errors=True)


def main() -> None:
    from envwire_server.config import load_config, usable_cpus
    from envwire_server.gateway.server import serve

    def report(verdict: bytes) -> None:
        os.write(1, verdict)
        os.dup2(2, 1)  # Closes the parent's pipe.

    logs.configure(level=logging.WARNING)
    parent, folder = sys.argv[1:]
    id, options, pool_settings = values.unpack(sys.stdin.buffer.read())
    try:
        workers = min(usable_cpus(), _MOST_WORKERS)
        config = load_config(
            [id],
            options=options,
            listen=f"unix:{folder}/socket",
            workers=workers,
            reveal=True,
            pool_settings=pool_settings,
        )
        serve(config, on_ready=lambda address, names: report(_READY), parent=int(parent))
    except EnvwireError as error:
        report(wire.write_error(error).SerializeToString())
    finally:
        shutil.rmtree(folder, ignore_errors=True)
