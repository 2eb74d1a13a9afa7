"""Finds adapters by entry point. An adapter is a module with `find(name)` and, optionally, `names()`."""

import functools
import inspect
from collections.abc import Callable
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from envwire import InvalidRequest, hints
from envwire_server.worker import paths


def split(id: str) -> tuple[str, str]:
    adapter, _, name = id.partition("/")
    if not adapter or not name:
        raise InvalidRequest(
            f"{id!r} is not an id: write adapter/name, as in gymnasium/FrozenLake-v1. `envwire list` has more."
        )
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
