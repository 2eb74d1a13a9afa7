"""The flags that say where workers run."""

import argparse
import os
from typing import Any

_SETTINGS = ("runtime", "image", "network", "mounts", "variables", "python", "requirements")


def add_runtime(parser: argparse.ArgumentParser) -> None:
    flags = parser.add_argument_group("another interpreter")
    flags.add_argument("--python", type=_program, help="its path; or with --with, the version to build on")
    flags.add_argument(
        "--with",
        dest="requirements",
        metavar="REQUIREMENT",
        action="append",
        help="build and cache a virtual environment with this, such as 'envwire[gem]'; may be repeated",
    )
    flags = parser.add_argument_group("containers")
    flags.add_argument("--runtime", choices=["process", "docker"], help="where environments run (default: process)")
    flags.add_argument("--image", help="default $ENVWIRE_IMAGE, or else envwire-worker")
    flags.add_argument("--network", metavar="NAME", help="a Docker network, such as bridge (default: none)")
    flags.add_argument(
        "--mount",
        dest="mounts",
        metavar="PATH[:TARGET][:rw]",
        type=_anchored,
        action="append",
        help="share a file or folder",
    )
    flags.add_argument(
        "--variable", dest="variables", metavar="NAME", action="append", help="pass on an environment variable"
    )


def pool_settings(arguments: argparse.Namespace) -> dict[str, Any]:
    return {name: value for name in _SETTINGS if (value := getattr(arguments, name)) is not None}


def _program(name: str) -> str:
    return _anchored(name) if "/" in name else name


def _anchored(path: str) -> str:
    """A flag's path starts from the working directory, even beside a catalogue."""
    return path if not path or path.startswith(("~", ":")) else os.path.join(os.getcwd(), path)
