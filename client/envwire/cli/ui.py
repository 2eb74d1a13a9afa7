"""Play environments in the browser, and branch from any step."""

import argparse
import secrets

from envwire import hints
from envwire.cli.opening import add_environment_flags, open_envs
from envwire.errors import InvalidRequest


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("ids", metavar="ID", nargs="*", help="an id, or with --address a served name (default: all)")
    parser.add_argument("--port", type=int, default=0, help="listen on this port of 127.0.0.1 (default: a free one)")
    add_environment_flags(parser)


def run(arguments: argparse.Namespace) -> None:
    try:
        from envwire import loopback
        from envwire.pages import playground
    except ImportError as error:
        raise hints.install("ui", error) from None
    if not (arguments.ids or arguments.address):
        raise InvalidRequest("give an id, as in `envwire ui gymnasium/FrozenLake-v1`, or a server's --address")
    with loopback.listen(arguments.port, "--port") as listener, open_envs(arguments, arguments.ids) as envs:
        token = secrets.token_urlsafe()  # Other users of this machine can reach the port too.
        loopback.serve(
            playground.application({env.spec.name: env for env in envs}, token), listener, f"/?token={token}"
        )
