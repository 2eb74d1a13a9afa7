"""The `envwire` command. Each verb is a module with `configure(parser)` and `run(arguments)`."""

import argparse
import importlib
import os
import sys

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
    parser = argparse.ArgumentParser(prog="envwire", description="Serve and step environments for agents.")
    verbs = parser.add_subparsers(dest="verb", required=True)
    for name in _MODULES.keys() & sys.argv[1:2] or _MODULES:  # A verb does not wait for the others' imports.
        verb = importlib.import_module(f"envwire.cli.{_MODULES[name]}")
        verb_parser = verbs.add_parser(name, help=verb.__doc__, description=verb.__doc__)
        verb_parser.set_defaults(run=verb.run)
        verb.configure(verb_parser)
    arguments = parser.parse_args()
    try:
        arguments.run(arguments)
    except EnvwireError as error:
        sys.exit(f"envwire: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:  # As in `envwire list gymnasium | head`.
        os._exit(141)
