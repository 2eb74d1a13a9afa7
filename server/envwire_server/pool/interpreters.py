"""The Python that a pool's workers run in: the server's, one that the pool names, or one built from `requirements`.

Any other gets its libraries from itself and envwire from the server, so that both ends of the link are of one version.
"""

from __future__ import annotations

import importlib.metadata
import os
import shutil
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from envwire import EnvwireError, InvalidRequest
from envwire_server.launching import callers_path, own_packages
from envwire_server.pool.builds import cached


@dataclass(frozen=True)
class Interpreter:
    executable: str
    variables: dict[str, str]

    def locate(self, error: EnvwireError) -> EnvwireError:
        """A library that is missing there may well be beside the server, where the user would look."""
        if self.executable == sys.executable:
            return error
        return type(error)(f"{error} (This was in {self.executable}, which needs all that envwire[server] does.)")


def interpreter_for(
    python: str | None, requirements: Sequence[str] | str | None, adapters: Iterable[str], folder: Path
) -> Interpreter:
    """Builds it, unless an earlier server has. Paths start from `folder`."""
    if python is None and requirements is None:
        return Interpreter(sys.executable, callers_path())
    if python and "/" in python:
        python = os.path.abspath(folder / os.path.expanduser(python))  # Resolving a link would leave its venv.
    if requirements is None:
        return _with_envwire(_find_program(str(python)))
    from envwire_server.pool import venvs  # Slow, and most servers need none.

    return _with_envwire(str(venvs.python_with(requirements, adapters, python or sys.executable, folder)))


def _find_program(python: str) -> str:
    if program := shutil.which(python):
        return program
    raise InvalidRequest(
        f"`python` is {python!r}, which is no program; name an interpreter, as in /opt/venv/bin/python, "
        "or add `requirements` to build an environment on that version"
    )


def _with_envwire(executable: str) -> Interpreter:
    [entry_points] = (file for file in importlib.metadata.files("envwire") or () if file.name == "entry_points.txt")
    sources = [*own_packages(), Path(entry_points.locate()).parent]

    def link(place: Path) -> None:
        place.mkdir()
        for source in sources:
            (place / source.name).symlink_to(source)

    variables = {
        "PYTHONPATH": str(cached("code", sources, link)),
        "PATH": os.pathsep.join([os.path.dirname(executable), os.environ.get("PATH", os.defpath)]),
    }
    return Interpreter(executable, variables)
