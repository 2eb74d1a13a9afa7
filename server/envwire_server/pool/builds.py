"""Folders in the user's cache, which servers share."""

import fcntl
import hashlib
import shutil
from collections.abc import Callable
from pathlib import Path

import platformdirs

from envwire import InvalidRequest


def cached(kind: str, key: object, build: Callable[[Path], None]) -> Path:
    """Built once, by whichever server comes first. A build that was cut short starts again."""
    place = platformdirs.user_cache_path("envwire") / kind / hashlib.sha256(repr(key).encode()).hexdigest()[:16]
    try:
        if not (whole := place / ".whole").exists():
            place.parent.mkdir(parents=True, exist_ok=True)
            with place.with_suffix(".lock").open("w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                if not whole.exists():
                    shutil.rmtree(place, ignore_errors=True)
                    build(place)
                    whole.touch()
    except OSError as error:
        raise InvalidRequest(f"cannot write to envwire's cache ({error}); set XDG_CACHE_HOME to another") from None
    return place
