"""The `envwire` command. Each verb is a module with `configure(parser)` and `run(arguments)`."""

import argparse
import os
import sys

from envwire.cli import check, listing, mcp, play, serve
from envwire.errors import EnvwireError

_VERBS = {"serve": serve, "list": listing, "play": play, "check": check, "mcp": mcp}


def main() -> None:
    parser = argparse.ArgumentParser(prog="envwire", description="Serve and step environments for agents.")
    verbs = parser.add_subparsers(dest="verb", required=True)
    for name, verb in _VERBS.items():
        verb.configure(verbs.add_parser(name, help=verb.__doc__, description=verb.__doc__))
    arguments = parser.parse_args()
    try:
        _VERBS[arguments.verb].run(arguments)
    except EnvwireError as error:
        sys.exit(f"envwire: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:  # As in `envwire list gymnasium | head`.
        os._exit(141)
