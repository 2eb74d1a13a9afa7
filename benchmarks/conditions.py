"""The hardware and software that figures were measured on."""

import json
import os
import platform
import re
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import psutil

_SHARED = ("grpcio", "protobuf", "uvloop", "gymnasium", "reasoning-gym")
_VERSIONS = """
import importlib.metadata, json, platform, sys
installed = {package.name.replace("_", "-"): package.version for package in importlib.metadata.distributions()}
print(json.dumps({"Python": platform.python_version()} | {name: installed.get(name) for name in sys.argv[1:]}))
"""


def describe(peers_python: Path | None) -> dict[str, str]:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    cores, memory = len(os.sched_getaffinity(0)), psutil.virtual_memory().total / 2**30
    conditions = {
        "Machine": f"{cores} cores of {model[1] if model else platform.machine()}, {memory:.0f} GiB",
        "envwire's environment": _versions(Path(sys.executable), ["envwire", "math-verify", *_SHARED]),
    }
    if peers_python:
        conditions["The peers' environment"] = _versions(peers_python, ["openenv", "dm-env-rpc", *_SHARED])
    return conditions


def _versions(python: Path, packages: Sequence[str]) -> str:
    versions = json.loads(subprocess.check_output([python, "-c", _VERSIONS, *packages]))
    return ", ".join(f"{name} {version}" for name, version in versions.items() if version)
