"""Makes the paths in a catalogue relative to its file, as workers run in the directory that they were started from."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable
from typing import Any


def resolve_arguments(function: Callable[..., Any], arguments: dict[str, Any], folder: str | None) -> dict[str, Any]:
    """With a full path for each text that names a file or folder in `folder`.

    A bare word, as in split="test", may name one by chance. It counts only where its parameter's type mentions `Path`.
    """
    if folder is None:
        return arguments
    parameters = inspect.signature(function).parameters.values()
    paths = {parameter.name for parameter in parameters if "Path" in str(parameter.annotation)}
    return {name: _resolve(value, folder, name in paths) for name, value in arguments.items()}


def _resolve(value: Any, folder: str, is_path: bool) -> Any:
    if isinstance(value, list):
        return [_resolve(item, folder, is_path) for item in value]
    if isinstance(value, dict):
        return {key: _resolve(item, folder, is_path) for key, item in value.items()}
    if isinstance(value, str) and value and (is_path or "/" in value or "." in value.strip(".")):
        path = os.path.join(folder, value)
        return path if os.path.exists(path) else value
    return value
