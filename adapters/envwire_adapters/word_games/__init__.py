"""What GEM's games and TextArena's have in common: GEM's began as a port, and kept the registry and the habits."""

import contextlib
import importlib
import random
import re
import sys
import threading
from collections.abc import Iterator
from typing import Any

import nltk

from envwire import EnvwireError, InvalidRequest

LONGEST_ACTION = 8000
"""Games read this many characters from a reply's end. Their patterns are not linear, and they echo what they read."""

MISREAD = (ValueError, LookupError, OverflowError, RecursionError)
"""What a game raises where it trusts a move too far, as with `int` of a superscript or a row that is not there."""

_NLTK_RESOURCE = re.compile(r"nltk\.download\(\W*(\w+)")
_replacing = threading.RLock()


@contextlib.contextmanager
def replaced(owner: object, name: str, value: object) -> Iterator[None]:
    """Like `mock.patch.object`, which is too slow for every reset."""
    with _replacing:
        original = getattr(owner, name)
        setattr(owner, name, value)
        try:
            yield
        finally:
            setattr(owner, name, original)


def no_downloads() -> contextlib.AbstractContextManager[None]:
    """Games ask NLTK to download its data whenever they are imported or made, even if it is there."""
    return replaced(nltk, "download", lambda *_, **__: False)


def game_class(entry_point: str) -> Any:
    module, _, name = entry_point.partition(":")
    return getattr(importlib.import_module(module), name)


@contextlib.contextmanager
def trying_out(name: str) -> Iterator[None]:
    """Around a game's import and first episode. Whatever goes wrong becomes a refusal that says what to do."""
    callers_random = random.getstate()
    try:
        with no_downloads():
            yield
    except EnvwireError:
        raise
    except Exception as error:
        raise InvalidRequest(f"{name} {_problem(error)}") from None
    finally:
        random.setstate(callers_random)


def _problem(error: Exception) -> str:
    if isinstance(error, LookupError) and (found := _NLTK_RESOURCE.search(str(error))):
        return f"needs NLTK's data: run `python -m nltk.downloader {found[1]}`, or set NLTK_DATA to where it is"
    if isinstance(error, SyntaxError) and sys.version_info < (3, 12):
        return "is written for Python 3.12 or later: give its pool such a `python`"
    if isinstance(error, ModuleNotFoundError):
        return f"needs the module {error.name!r}, which is not installed"
    return f"does not start, through its options or a fault in the library. {type(error).__name__}: {error}"
