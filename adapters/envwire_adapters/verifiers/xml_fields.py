"""`XMLParser.parse` of verifiers 0.3 in linear time. Its own takes cubic time on an open tag and a run of spaces."""

from types import SimpleNamespace
from typing import Any


def parse(parser: Any, text: str, strip: bool = True, last: bool = False) -> SimpleNamespace:
    """The library strips a field whatever `strip` says."""
    return SimpleNamespace(**{tag: _content(text, tag, last) for _, tags in parser._fields for tag in tags})


def _content(text: str, tag: str, last: bool) -> str | None:
    opening, closing, found, end = f"<{tag}>", f"</{tag}>", None, 0
    while (start := text.find(opening, end)) >= 0 and (end := text.find(closing, start)) >= 0:
        found = text[start + len(opening) : end].strip()
        if not last:
            break
    return found
