"""One replica's process, which is apart from Ray's so that it has its own signals, gRPC and workers."""

from __future__ import annotations

import os
import pickle
import signal
import subprocess
import sys
import threading
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from envwire import local
from envwire.errors import EnvwireError, Unavailable

# Unlike `-m`, this keeps the working directory off the path.
_PROGRAM = f"import sys; sys.path = list(filter(None, sys.path)); from {__name__} import main; main()"


@dataclass(frozen=True, repr=False)
class Recipe:
    """What to serve. Options may hold secrets too, so it goes through a pipe and not the command line."""

    ids: tuple[str, ...]
    catalogue: str | None
    options: dict[str, Any]
    workers: int | None
    timeout: float | None
    directory: str = field(default_factory=os.getcwd)
    key: str = field(default_factory=lambda: _secret("ENVWIRE_KEY"))
    token: str = field(default_factory=lambda: _secret("ENVWIRE_TOKEN"))


def _secret(variable: str) -> str:
    return os.environ.get(variable, "").strip() or os.urandom(32).hex()


class Process:
    """Serves once it is made, and ends with this process, however that ends."""

    def __init__(self, recipe: Recipe, listen: str, directory: str | None) -> None:
        path = os.pathsep.join(filter(None, sys.path))
        variables = {"ENVWIRE_KEY": recipe.key, "ENVWIRE_TOKEN": recipe.token, "PYTHONPATH": path}
        self._process = subprocess.Popen(
            [sys.executable, "-c", _PROGRAM, listen],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=directory,
            env=os.environ | variables,
        )
        self.address = self._start(recipe)

    def runs_after(self, seconds: float) -> bool:
        try:
            self._process.wait(seconds)
        except subprocess.TimeoutExpired:
            return True
        return False

    def _start(self, recipe: Recipe) -> str:
        assert self._process.stdin is not None
        assert self._process.stdout is not None
        try:
            pickle.dump(recipe, self._process.stdin)
            self._process.stdin.flush()
            outcome: str | EnvwireError = pickle.load(self._process.stdout)
        except (BrokenPipeError, EOFError):
            outcome = Unavailable(f"a replica ended with status {self._process.wait()} before it was ready")
        if isinstance(outcome, EnvwireError):
            self._process.wait()
            raise outcome
        return outcome


def main() -> None:
    def report(outcome: str | EnvwireError) -> None:
        pickle.dump(outcome, to_parent)
        to_parent.flush()

    def end_with_parent() -> None:
        os.read(0, 1)
        os.kill(os.getpid(), signal.SIGTERM)

    to_parent = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    recipe: Recipe = pickle.load(sys.stdin.buffer)
    threading.Thread(target=end_with_parent, daemon=True).start()
    try:
        local.serve(
            recipe.ids,
            lambda address, names: report(address),
            tls={name: os.environ.get(f"ENVWIRE_TLS_{name.upper()}", "") for name in ("cert", "key", "client_ca")},
            grace=0.0,
            metrics=None,
            log_format="text",
            options=recipe.options,
            catalogue=Path(recipe.catalogue) if recipe.catalogue else None,
            listen=sys.argv[1],
            workers=recipe.workers,
            timeout=recipe.timeout,
        )
    except EnvwireError as error:
        report(error)
