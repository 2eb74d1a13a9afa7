"""`python/my_module:MyEnv`: a class of your own, found from the working directory."""

import importlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from envwire import InvalidRequest
from envwire.environment import BaseEnvironment
from envwire_adapters.tool_option import could_take_tools, takes_tools


def find(name: str) -> Callable[..., BaseEnvironment]:
    module_name, _, attribute = name.rpartition(":")
    if not all(part.isidentifier() for part in [*module_name.split("."), attribute]) or name.count(".py:"):
        raise InvalidRequest("a Python id names a module and a class, as in python/my_package.my_module:MyEnv")
    if str(Path.cwd()) not in sys.path:
        sys.path.insert(0, str(Path.cwd()))
    try:
        module = importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        if not f"{module_name}.".startswith(f"{error.name}."):
            raise
        raise InvalidRequest(f"there is no module {module_name!r} in {Path.cwd()} or on Python's path") from None
    factory: Any = getattr(module, attribute, None)
    if factory is None and module_name == "__main__":
        raise InvalidRequest("workers cannot import a script: move the class to a module, or use runtime='inline'")
    if not callable(factory):
        raise InvalidRequest(f"module {module_name!r} has no class {attribute!r}")
    return takes_tools(factory) if could_take_tools(factory) else factory
