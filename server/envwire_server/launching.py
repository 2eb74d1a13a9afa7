"""Starts the server's own modules in new interpreters, and prepares those that run environments."""

import contextlib
import fcntl
import importlib.util
import os
import resource
import signal
import sys
import warnings
from collections.abc import Mapping
from pathlib import Path

OWN_PACKAGES = ("envwire", "envwire_server", "envwire_adapters")
_TLS_SETTINGS = ("CERT", "KEY", "CLIENT_CA", "CA", "CLIENT_CERT", "CLIENT_KEY", "SERVER_NAME")
SECRETS = ("ENVWIRE_KEY", "ENVWIRE_TOKEN", *(f"ENVWIRE_TLS_{name}" for name in _TLS_SETTINGS))
_DEFAULTS = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}


def python_command(module: str, *arguments: str, python: str = sys.executable) -> list[str]:
    """Unlike `-m`, this keeps the working directory off the path, where a user's random.py would break us."""
    program = f"import sys; sys.path = list(filter(None, sys.path)); from {module} import main; main()"
    return [python, "-c", program, *arguments]


def callers_path() -> dict[str, str]:
    """The variable that lets a new interpreter import what this one can."""
    return {"PYTHONPATH": os.pathsep.join(filter(None, map(str, sys.path)))}


def own_packages() -> list[Path]:
    return [Path(str(spec.origin)).parent for spec in map(importlib.util.find_spec, OWN_PACKAGES) if spec]


def worker_variables(source: Mapping[str, str] = os.environ) -> dict[str, str]:
    inherited = {name: value for name, value in source.items() if name not in SECRETS}
    return _DEFAULTS | inherited | {"PYTHONHASHSEED": "0", "PYTHONUNBUFFERED": "1"}


def become_worker() -> list[int]:
    """In the new process, whose arguments are descriptors. The last is a lifeline; this returns the others."""
    *descriptors, lifeline = map(int, sys.argv[1:])
    del sys.argv[1:]
    for descriptor in (*descriptors, lifeline):
        os.set_inheritable(descriptor, False)
    if sys.platform == "linux":  # The kernel kills this group when the parent's end closes, whatever holds the GIL.
        fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpgrp())
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
    warnings.filterwarnings("ignore", category=SyntaxWarning)  # Libraries' own, the first time that they are compiled.
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # A core file would hold keys and answers.
    return descriptors
