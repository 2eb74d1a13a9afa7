"""Wording that several error messages share."""

import difflib
from collections.abc import Iterable

from envwire.errors import InvalidRequest

_LISTED = 25


def unknown(what: str, name: str, known: Iterable[str]) -> InvalidRequest:
    """The error for a name that does not exist, with the nearest one and some others."""
    names, name = sorted(known), name[:200]
    spellings = {one.lower(): one for one in names}
    matches = difflib.get_close_matches(name.lower(), spellings, n=1)
    nearest = "".join(f" Did you mean {spellings[match]!r}?" for match in matches)
    more = f" and {len(names) - _LISTED} more" if len(names) > _LISTED else ""
    listing = f"Known: {', '.join(names[:_LISTED])}{more}." if names else "There are none."
    return InvalidRequest(f"unknown {what} {name!r}.{nearest} {listing}")


def install(extra: str, error: ImportError) -> InvalidRequest:
    return InvalidRequest(
        f"{error}. Install envwire[{extra}], as in `pip install '.[{extra}]'` in a checkout of envwire."
    )
