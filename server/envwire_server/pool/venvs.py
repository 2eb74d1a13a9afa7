"""Builds the virtual environment that a pool's `requirements` describe."""

from __future__ import annotations

import importlib.metadata
import re
import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path

from packaging.requirements import Requirement
from uv import find_uv_bin

from envwire import InvalidRequest, hints
from envwire_server import logs
from envwire_server.launching import worker_variables
from envwire_server.pool.builds import cached

_OWN_REQUIREMENT = re.compile(r"envwire\s*(?:\[(?P<extras>[^]]*)])?\s*(?:[^\w.-].*)?", re.IGNORECASE)
# A package that depends on envwire must not bring whatever has that name in the index.
_NEVER_ENVWIRE = "envwire ; python_version < '0'"
_MAY_BE_RELATIVE = re.compile(r"^[.-]|/|\.(whl|zip|tar)\b")
_SHOWN_CHARACTERS = 2000


def python_with(requirements: Sequence[str] | str, adapters: Iterable[str], base: str, folder: Path) -> Path:
    """The interpreter of an environment on `base` that has these, or those in this file. Paths start from `folder`."""
    if isinstance(requirements, str):
        file = folder / requirements
        requirements, folder = _read_requirements(file), file.parent
    return _virtual_environment(base, _expand(requirements, adapters), folder) / "bin" / "python"


def _read_requirements(file: Path) -> list[str]:
    try:
        return file.read_text("utf-8-sig").splitlines()
    except (OSError, UnicodeDecodeError) as error:
        raise InvalidRequest(f"`requirements` must be a list, or the path of a file in UTF-8: {error}") from None


def _expand(requirements: Sequence[str], adapters: Iterable[str]) -> list[str]:
    """These, with what envwire's extras stand for in the place of envwire, and those of the adapters added."""
    envwire = importlib.metadata.distribution("envwire")
    known = envwire.metadata.get_all("Provides-Extra", [])
    lines, extras = [], {"server", *(adapter.replace("_", "-") for adapter in adapters)}
    for line in map(str.strip, requirements):
        if not (own := _OWN_REQUIREMENT.fullmatch(line)):
            lines.append(line)
            continue
        for extra in re.findall(r"[\w-]+", (own["extras"] or "").lower().replace("_", "-")):
            if extra not in known:
                raise hints.unknown("extra of envwire", extra, known)
            extras.add(extra)
    for needed in map(Requirement, envwire.requires or ()):
        if not needed.marker or any(needed.marker.evaluate({"extra": extra}) for extra in extras):
            lines.append(str(needed).partition(";")[0])
    return list(dict.fromkeys(lines))


def _virtual_environment(python: str, requirements: list[str], folder: Path) -> Path:
    def build(place: Path) -> None:
        logs.warn("building_environment", f"building a virtual environment in {place}", folder=str(place))
        _uv(folder, "venv", "--python", python, str(place))
        (overrides := place / "overrides.txt").write_text(_NEVER_ENVWIRE)
        install = ("pip", "install", "--compile-bytecode", "--python", str(place), "--overrides", str(overrides))
        _uv(folder, *install, "--requirements", "-", given="\n".join(requirements))

    names_a_path = any(map(_MAY_BE_RELATIVE.search, requirements))
    return cached("environments", [python, requirements, names_a_path and str(folder)], build)


def _uv(folder: Path, *arguments: str, given: str = "") -> None:
    command = [find_uv_bin(), "--quiet", "--color=never", *arguments]
    run = subprocess.run(command, input=given, cwd=folder, env=worker_variables(), capture_output=True, text=True)
    if run.returncode:
        raise InvalidRequest(f"cannot build an environment from `requirements`:\n{run.stderr[-_SHOWN_CHARACTERS:]}")
