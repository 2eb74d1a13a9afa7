"""The identity of an environment whose data envwire knows only as options to somebody else's constructor."""

import hashlib
import os
from collections.abc import Mapping
from typing import Any

from envwire import plugins

_DATA = (".csv", ".json", ".jsonl", ".parquet", ".tsv", ".txt", ".xml", ".yaml", ".yml")
"""Other files, and folders, may well be where the environment writes."""


def by_content(options: Mapping[str, Any]) -> Any:
    """The options, with a data file's checksum for its path, and with no other path, address or secret."""
    return plugins.telling(_with_checksums(options))


def _with_checksums(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {name: _with_checksums(part) for name, part in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_with_checksums, value))
    is_data = isinstance(value, str) and value.lower().endswith(_DATA) and os.path.isfile(value)
    return _checksum(value) if is_data else value


def _checksum(path: str) -> str:
    content = hashlib.sha256()
    with open(path, "rb") as file:
        while block := file.read(2**20):
            content.update(block)
    return content.hexdigest()
