"""Finds the user's own Python modules without running them, which is for the container to do."""

from __future__ import annotations

import ast
import os
import re
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from envwire_server.launching import OWN_PACKAGES

_REFERENCE = re.compile(r"([\w.]+):[\w.]+")


def named_by(texts: Iterable[str], folders: Sequence[Path]) -> Iterator[tuple[Path, Path]]:
    """The file or package behind each `module:name`, and behind what those import, with the folder that it is in."""
    roots = [*folders, *_users_path()]
    pending = [match[1] for match in map(_REFERENCE.fullmatch, texts) if match]
    seen = set()
    while pending:
        name = pending.pop()
        root, module = next(((place, found) for place in roots if (found := _locate(place, name))), (None, None))
        if root and module and module not in seen:
            seen.add(module)
            yield root, module
            for file in module.rglob("*.py") if module.is_dir() else [module]:
                pending += _imports(file, file.parent.relative_to(root).parts)


def _users_path() -> list[Path]:
    """Python's path less what is installed, which is the image's to provide."""
    installed = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    paths = (Path(os.path.abspath(entry)) for entry in sys.path)
    return [path for path in paths if not any(map(path.is_relative_to, installed))]


def _locate(root: Path, name: str) -> Path | None:
    """The outermost package on the way to a module, or the module alone. A plain folder may hold anything."""
    parts = name.split(".")
    if parts[0] in OWN_PACKAGES or parts[0] in sys.stdlib_module_names:
        return None
    for part in filter(str.isidentifier, parts):
        root /= part
        if os.path.isfile(root / "__init__.py"):
            return root
        if os.path.isfile(root.with_suffix(".py")):
            return root.with_suffix(".py")
    return None


def _imports(file: Path, package: Sequence[str]) -> Iterator[str]:
    try:
        tree = ast.parse(file.read_bytes())
    except (OSError, SyntaxError, ValueError):  # If it matters, the worker says so when it imports the file.
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            start = package[: len(package) + 1 - node.level] if node.level else ()
            yield from (".".join(filter(None, (*start, node.module, alias.name))) for alias in node.names)
