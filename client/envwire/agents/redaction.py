"""Keeps credentials out of what is printed and stored."""

import re
from typing import Any

WITHHELD = "<withheld>"

_SECRET_NAME = re.compile(
    r"(api|access|private).?key|password|passwd|credential|(token|secret|auth|authorization|headers|url)$"
    r"|^(key|env|command)$",
    re.I,
)
_URL = re.compile(r"(?<=\w)://(?P<user>[^/\s]*@)?(?P<place>[^?\s]*)(?P<query>\?\S*)?")


def redacted(value: Any) -> Any:
    """A copy without the values under names such as `api_key`, and without the users and queries of URLs."""
    if isinstance(value, dict):
        return {name: WITHHELD if _SECRET_NAME.search(str(name)) else redacted(inner) for name, inner in value.items()}
    if isinstance(value, list | tuple):
        return [redacted(inner) for inner in value]
    return _URL.sub(_bare_url, value) if isinstance(value, str) else value


def _bare_url(url: re.Match[str]) -> str:
    return f"://{WITHHELD + '@' if url['user'] else ''}{url['place']}{'?' + WITHHELD if url['query'] else ''}"
