"""The `envwire` command. Each verb is a module with `configure(parser)` and `run(arguments)`."""

import argparse
import importlib
import os
import sys
from collections.abc import Sequence
from types import ModuleType
from typing import NoReturn

from envwire import hints
from envwire.errors import EnvwireError

_MODULES = {
    "serve": "serve",
    "list": "listing",
    "play": "play",
    "ui": "ui",
    "check": "check",
    "eval": "evaluate",
    "rescore": "rescore",
    "report": "report",
    "export": "export",
    "mcp": "mcp",
    "status": "status",
    "ray": "ray",
}


def main() -> None:
    try:
        arguments = parse(sys.argv[1:])
        arguments.run(arguments)
    except EnvwireError as error:
        sys.exit(f"envwire: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:  # As in `envwire list gymnasium | head`.
        os._exit(141)


def parse(words: Sequence[str]) -> argparse.Namespace:
    if not words or words[0] not in _MODULES:
        _introduce(words)
    verb = _verb(words[0])  # It does not wait for the others' imports.
    parser = _Parser(prog=f"envwire {words[0]}", description=verb.__doc__)
    parser.set_defaults(run=verb.run)
    verb.configure(parser)
    return parser.parse_args(words[1:])


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """Without the usage, whose ten lines would bury the cause."""
        self.exit(2, f"{self.prog}: {message.rstrip('.')}. See `{self.prog} --help`.\n")


def _verb(name: str) -> ModuleType:
    return importlib.import_module(f"envwire.cli.{_MODULES[name]}")


def _introduce(words: Sequence[str]) -> NoReturn:
    """Without a verb, all that is left is the help, the version or a mistake."""
    from importlib.metadata import version

    parser = _Parser(prog="envwire", description="Serve and step environments for agents.")
    parser.add_argument("--version", action="version", version=f"envwire {version('envwire')}")
    if words and not words[0].startswith("-"):
        parser.error(str(hints.unknown("command", words[0], _MODULES)))
    verbs = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name in _MODULES:
        verbs.add_parser(name, help=_verb(name).__doc__)
    parser.parse_args(words[:1] or ["--help"])
    parser.error("the command goes first")
