"""The identity of an environment whose data envwire knows only as options to somebody else's constructor."""

import hashlib
import os
from collections.abc import Mapping
from typing import Any

from envwire_adapters import plugins

_DATA = (".csv", ".json", ".jsonl", ".parquet", ".tsv", ".txt", ".xml", ".yaml", ".yml")
"""Other files, and folders, may well be where the environment writes."""


def by_content(options: Mapping[str, Any]) -> Any:
    """The options, with a data file's checksum for its path, and with no other path, address or secret."""
    return plugins.telling({name: _checksum(value) if _is_data(value) else value for name, value in options.items()})


def _is_data(value: object) -> bool:
    return isinstance(value, str) and value.lower().endswith(_DATA) and os.path.isfile(value)


def _checksum(path: str) -> str:
    content = hashlib.sha256()
    with open(path, "rb") as file:
        while block := file.read(2**20):
            content.update(block)
    return content.hexdigest()
