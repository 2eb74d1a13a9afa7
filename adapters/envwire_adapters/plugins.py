"""For libraries whose environments are other people's Python packages."""

from __future__ import annotations

import importlib
import importlib.metadata
import inspect
import os
import re
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from envwire import InvalidRequest, hints

_ACCESS = re.compile(r"(url|api_key|access_token|auth_token|password)$")


def load_module(name: str) -> ModuleType:
    """One that is installed, or is in the working directory."""
    if not all(part.isidentifier() for part in name.split(".")):
        raise InvalidRequest(f"{name!r} is not the name of a Python module")
    if str(Path.cwd()) not in sys.path:
        sys.path.insert(0, str(Path.cwd()))
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        raise InvalidRequest(f"{error}; install it where this pool's workers run, or put it in {Path.cwd()}") from None


def load_attribute(path: str) -> Any:
    """What `my_module:MyClass` names."""
    module, _, attribute = path.rpartition(":")
    known = vars(load_module(module or attribute))
    if not module or attribute not in known:
        raise InvalidRequest(f"{path!r} must name a module and a class in it, as in my_module:MyClass")
    return known[attribute]


def check_options(factory: Callable[..., Any], options: Mapping[str, Any]) -> None:
    signature = inspect.signature(factory)
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in signature.parameters.values()):
        for option in options:
            if option not in signature.parameters:
                raise hints.unknown("option", option, signature.parameters)
    try:
        signature.bind(**options)
    except TypeError as error:
        raise InvalidRequest(f"the options are wrong: {error}") from None


def packages_that_need(*libraries: str) -> list[importlib.metadata.Distribution]:
    """The installed packages that depend on one of these, other than through an extra."""
    requirement = re.compile(rf"({'|'.join(libraries)})(?![\w-])(?!.*extra ==)")
    return [one for one in importlib.metadata.distributions() if any(map(requirement.match, one.requires or ()))]


def telling(options: Mapping[str, Any]) -> list[tuple[str, Any]]:
    """For an identity that already covers the data: the options that name no file, address or secret."""
    return sorted(
        (name, value)
        for name, value in options.items()
        if not _ACCESS.search(name) and not (isinstance(value, str) and "/" in value and os.path.exists(value))
    )
