"""Other people's Python code, such as environments and reward functions: finding it, and checking its options."""

from __future__ import annotations

import importlib
import importlib.metadata
import inspect
import operator
import os
import re
import sys
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from envwire import InvalidRequest, hints

_ACCESS = re.compile(r"(.*_)?(url|api_key|access_token|auth_token|password)")
_NUMERIC_TYPE = re.compile(r"(\W|\b(bool|int|float|None|NoneType|Optional|Union|[Ll]ist|[Tt]uple|Sequence)\b)+")
_NUMBER_OR_BOOLEAN = re.compile(r"[-+]?[\d.,]*\d(e[-+]?\d+)?|true|false|yes|no|on|off", re.IGNORECASE)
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
    module, _, attribute = path.partition(":")
    if module.endswith(".py") or not all(map(str.isidentifier, [*module.split("."), *attribute.split(".")])):
        raise InvalidRequest(f"{path!r} must name a module and a class or function, as in my_package.my_module:MyEnv")
    loaded = load_module(module)
    try:
        found = operator.attrgetter(attribute)(loaded)
    except AttributeError:
        found = None
    if found is None and module == "__main__":
        raise InvalidRequest("workers cannot import a script: move the class to a module, or use runtime='inline'")
    if not callable(found):
        own = [name for name, value in vars(loaded).items() if getattr(value, "__module__", None) == module]
        raise InvalidRequest(f"in module {module!r}: {hints.unknown('class or function', attribute, own)}")
    return found


def named_options(factory: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    parameters = inspect.signature(factory).parameters.items()
    return {name: one for name, one in parameters if one.kind in (one.KEYWORD_ONLY, one.POSITIONAL_OR_KEYWORD)}


def check_options(factory: Callable[..., Any], options: Mapping[str, Any], own: Iterable[str] = ()) -> None:
    """Refuse what a constructor would lack, ignore or misread: to it, "false" is true. `own` are an adapter's."""
    named, parameters = named_options(factory), inspect.signature(factory).parameters.values()
    takes_any = any(one.kind is one.VAR_KEYWORD and one.name != "_" for one in parameters)  # `**_` only ignores.
    for name, value in options.items():
        if name not in named:
            if not takes_any:
                raise hints.unknown("option", name, [*named, *own])
        elif isinstance(value, str) and (expected := _type_meant(named[name], value)):
            raise InvalidRequest(f"the option {name!r} must be of type {expected}, not the text {value!r}")
    for name, parameter in named.items():
        if parameter.default is parameter.empty and name not in options:
            raise InvalidRequest(f"the option {name!r} is required")


def gives_access(option: object) -> bool:
    """Whether its name says that it is an address or a secret, which are no part of an environment's identity."""
    return bool(_ACCESS.fullmatch(str(option)))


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
    return [(name, telling(value)) for name, value in named if not (gives_access(name) or _is_path(value))]


def _is_path(value: object) -> bool:
    return isinstance(value, str) and bool(_LIKE_A_PATH.search(value)) and os.path.exists(value)


def _type_meant(parameter: inspect.Parameter, text: str) -> str | None:
    """The numeric type that this text was given in place of. A default does not rule text out: `mode=0`, or "auto"."""
    if parameter.annotation is parameter.empty:
        is_misspelt = isinstance(parameter.default, int | float) and _NUMBER_OR_BOOLEAN.fullmatch(text.strip())
        return type(parameter.default).__name__ if is_misspelt else None
    declared = re.sub(r"'|typing\.|collections\.abc\.", "", inspect.formatannotation(parameter.annotation))
    return declared if _NUMERIC_TYPE.fullmatch(declared) and re.search("bool|int|float", declared) else None
