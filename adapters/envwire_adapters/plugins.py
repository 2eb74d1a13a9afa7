"""For environments that are other people's Python code: finding them, and their options."""

from __future__ import annotations

import importlib
import importlib.metadata
import inspect
import os
import re
import sys
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from envwire import InvalidRequest, hints

_ACCESS = re.compile(r"(url|api_key|access_token|auth_token|password)$")
_LIKE_A_PATH = re.compile(r"[./]\w|\w/")


def load_module(name: str) -> ModuleType:
    """One that is installed, or is in the working directory."""
    if not all(part.isidentifier() for part in name.split(".")):
        raise InvalidRequest(f"{name!r} is not the name of a Python module")
    if str(Path.cwd()) not in sys.path:
        sys.path.insert(0, str(Path.cwd()))
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
        raise InvalidRequest(f"there is no module {name!r} in {Path.cwd()} or on Python's path") from None


def load_attribute(path: str) -> Any:
    """The class or function that `my_module:MyClass` names."""
    module, _, attribute = path.rpartition(":")
    if not all(part.isidentifier() for part in [*module.split("."), attribute]) or module.endswith(".py"):
        raise InvalidRequest(f"{path!r} must name a module and a class, as in my_package.my_module:MyEnv")
    found = getattr(load_module(module), attribute, None)
    if found is None and module == "__main__":
        raise InvalidRequest("workers cannot import a script: move the class to a module, or use runtime='inline'")
    if not callable(found):
        raise InvalidRequest(f"module {module!r} has no class {attribute!r}")
    return found


def check_options(factory: Callable[..., Any], options: Mapping[str, Any], own: Iterable[str] = ()) -> None:
    """Refuse what a library's constructor would ignore or misread: to it, "false" is true. `own` are the adapter's."""
    signature = inspect.signature(factory)
    parameters = {name: one for name, one in signature.parameters.items() if name != "_"}  # `**_` ignores the rest.
    takes_any = any(one.kind is one.VAR_KEYWORD for one in parameters.values())
    for name, value in options.items():
        if name not in parameters:
            if not takes_any:
                raise hints.unknown("option", name, [*parameters, *own])
        elif isinstance(value, str) and isinstance(default := parameters[name].default, int | float):
            raise InvalidRequest(f"option {name!r} must be of type {type(default).__name__}, not the text {value!r}")
    try:
        signature.bind(**options)
    except TypeError as error:
        raise InvalidRequest(f"the options are wrong: {error}") from None


def packages_that_need(*libraries: str) -> list[importlib.metadata.Distribution]:
    """The installed packages that depend on one of these, other than through an extra."""
    requirement = re.compile(rf"({'|'.join(libraries)})(?![\w-])(?!.*extra ==)")
    return [one for one in importlib.metadata.distributions() if any(map(requirement.match, one.requires or ()))]


def telling(options: Any) -> Any:
    """For an identity that already covers the data: the options, at any depth, that name no file, address or secret."""
    if isinstance(options, list | tuple):
        return [telling(value) for value in options if not _is_path(value)]
    if not isinstance(options, Mapping):
        return options
    named = sorted(options.items(), key=lambda item: str(item[0]))
    return [(name, telling(value)) for name, value in named if not (_ACCESS.search(str(name)) or _is_path(value))]


def _is_path(value: object) -> bool:
    return isinstance(value, str) and bool(_LIKE_A_PATH.search(value)) and os.path.exists(value)
