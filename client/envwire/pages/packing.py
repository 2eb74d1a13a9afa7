"""One HTML file that holds a page's code and data.

Data is compressed in blocks, which static/unpacking.js opens only when they are needed. So a large report opens
quickly, and no text in it can be taken for markup.
"""

from __future__ import annotations

import base64
import gzip
import hashlib
import re
from collections.abc import Sequence
from importlib import resources
from string import Template
from typing import TextIO

import msgspec

_BLOCK_BYTES = 2**20
_IMPORT = re.compile(r"^import [^;]*;\n", re.MULTILINE)

Place = tuple[str, int]
"""A block's id, and an index in it."""


def standalone(page: str, modules: Sequence[str]) -> str:
    """The page with its style and modules inside. These come in import order, and share one scope."""
    style = _read("style.css")
    script = "\n".join(_IMPORT.sub("", _read(module)) for module in modules)
    return Template(_read(page)).substitute(
        style=style, script=script, style_hash=_sha256(style), script_hash=_sha256(script)
    )


class Shelf:
    """Writes values into the page as they come. `flush` it after the last."""

    def __init__(self, page: TextIO, name: str) -> None:
        self._page, self._name, self._written = page, name, 0
        self._values: list[bytes] = []
        self._size = 0

    def put(self, value: object) -> Place:
        place = f"{self._name}-{self._written}", len(self._values)
        self._values.append(msgspec.json.encode(value))
        self._size += len(self._values[-1])
        if self._size > _BLOCK_BYTES:
            self.flush()
        return place

    def flush(self) -> None:
        if self._values:
            block = base64.b64encode(gzip.compress(b"[%b]" % b",".join(self._values), 6, mtime=0)).decode()
            self._page.write(f'<script type="application/gzip" id="{self._name}-{self._written}">{block}</script>\n')
            self._values, self._size, self._written = [], 0, self._written + 1


def _read(name: str) -> str:
    return (resources.files("envwire.pages") / "static" / name).read_text(encoding="utf-8")


def _sha256(text: str) -> str:
    return base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
