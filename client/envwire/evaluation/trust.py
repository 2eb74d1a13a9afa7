"""Which environments this user has asked for before.

An id and its options can name a program to run, so those in a run's folder, which may be a stranger's, are no order.
The runtime counts too: what a model did in a container is not to be played back outside one.
"""

import contextlib
import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import platformdirs

from envwire.evaluation.records import as_stored


def trust(id: str, options: Mapping[str, Any], runtime: Mapping[str, Any]) -> None:
    mark = _mark(as_stored(id), as_stored(options), runtime)
    with contextlib.suppress(OSError):  # Without a home to write in, `rescore` asks for the id again.
        mark.parent.mkdir(parents=True, exist_ok=True)
        mark.touch()


def is_trusted(id: str, options: Mapping[str, Any], runtime: Mapping[str, Any]) -> bool:
    """For an id and options from a run. Withholding anything here would let a forged `command` pass for the user's."""
    return _mark(id, options, runtime).exists()


def _mark(*recipe: object) -> Path:
    digest = hashlib.sha256(json.dumps(recipe, sort_keys=True).encode()).hexdigest()
    return platformdirs.user_state_path("envwire") / "evaluated" / digest
