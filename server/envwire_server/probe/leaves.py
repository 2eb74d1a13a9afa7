"""Finds the texts and numbers in a value, which the checker then looks for in what callers see."""

from __future__ import annotations

import dataclasses
import itertools
from collections import deque
from collections.abc import Iterator, Mapping
from numbers import Real
from typing import Any

_MOST_VALUES = 200
_MOST_BITS = 10_000  # Python refuses to spell a much larger integer.


def first_leaves(root: object) -> list[tuple[str, str]]:
    """Outermost first, each with the name of its field."""
    return list(itertools.islice(_leaves(root), _MOST_VALUES))


def _leaves(root: object) -> Iterator[tuple[str, str]]:
    pending, seen = deque([("", root)]), set()
    while pending:
        name, value = pending.popleft()
        if isinstance(value, int) and value.bit_length() > _MOST_BITS:
            continue
        if isinstance(value, str | Real):
            yield name, str(value)
        elif id(value) not in seen:
            seen.add(id(value))
            pending += itertools.islice(_parts(name, value), _MOST_VALUES)


def _parts(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, Mapping):
        yield from ((key if isinstance(key, str) else name, part) for key, part in value.items())
    elif dataclasses.is_dataclass(value):
        yield from ((field.name, getattr(value, field.name, None)) for field in dataclasses.fields(value))
    elif isinstance(value, list | tuple | set | frozenset):
        yield from zip(getattr(value, "_fields", itertools.repeat(name)), value, strict=False)
