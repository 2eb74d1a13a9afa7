"""Finds adapters by entry point. An adapter is a module with `find(name)` and, optionally, `names()`."""

import functools
import inspect
import os
from collections.abc import Callable
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from envwire import InvalidRequest, hints
from envwire_server.worker import paths


def split(id: str) -> tuple[str, str]:
    """The adapter and the name. `python/envs/game.py:Game` counts as `python/envs.game:Game`."""
    adapter, _, name = id.partition("/")
    if not adapter or not name or adapter.startswith("."):
        file = id.partition(":")[0]
        example = "gymnasium/FrozenLake-v1"
        if os.path.isfile(file):
            example = f"python/{file}:MyEnv" if file.endswith(".py") else f"huggingface/{file}"
        raise InvalidRequest(f"{id!r} is not an id: write adapter/name, as in {example}. `envwire list` has more.")
    if adapter == "python" and ".py:" in name:
        name = os.path.relpath(name).replace(".py:", ":").replace("/", ".")
    return adapter, name


def installed() -> dict[str, EntryPoint]:
    return {point.name: point for point in entry_points(group="envwire.adapters")}


def find(adapter: str, name: str, folder: str | None) -> Callable[..., Any]:
    """`folder` is the catalogue's."""
    finder = _load(adapter).find
    parameter = next(iter(inspect.signature(finder).parameters))
    factory: Callable[..., Any] = finder(*paths.resolve_arguments(finder, {parameter: name}, folder).values())
    return factory


def ids(adapter: str) -> list[str]:
    module = _load(adapter)
    if not hasattr(module, "names"):
        raise InvalidRequest(f"the {adapter} adapter has no fixed list. {module.__doc__ or ''}".splitlines()[0])
    return [f"{adapter}/{name}" for name in sorted(module.names())]


@functools.cache  # Looking for entry points reads every installed package's metadata.
def _load(adapter: str) -> Any:
    points = installed()
    if adapter not in points:
        raise hints.unknown("adapter", adapter, points)
    try:
        return points[adapter].load()
    except ImportError as error:
        if points[adapter].module.startswith("envwire_adapters."):
            raise hints.install(adapter.replace("_", "-"), error) from None
        raise
