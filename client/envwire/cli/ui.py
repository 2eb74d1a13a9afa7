"""Play environments in the browser, and branch from any step."""

import argparse
import contextlib

from envwire import hints
from envwire.cli.arguments import CONNECT_SECONDS, add_options
from envwire.client import Client
from envwire.env import Env
from envwire.errors import InvalidRequest
from envwire.local import make


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("ids", metavar="ID", nargs="*", help="an id, or with --address a served name (default: all)")
    parser.add_argument("--address", metavar="HOST:PORT", help="play on this server, not on private ones")
    parser.add_argument("--port", type=int, default=0, help="listen on this port of 127.0.0.1 (default: a free one)")
    add_options(parser)


def run(arguments: argparse.Namespace) -> None:
    try:
        from envwire.pages import playground
    except ImportError as error:
        raise hints.install("ui", error) from None
    if not (arguments.ids or arguments.address):
        raise InvalidRequest("give an id, as in `envwire ui gymnasium/FrozenLake-v1`, or a server's --address")
    if arguments.address and arguments.options:
        raise InvalidRequest("a served environment has its options already; drop --option or --address")
    with playground.listen(arguments.port) as listener, contextlib.ExitStack() as stack:
        envs: list[Env]
        if arguments.address:
            client = stack.enter_context(Client(arguments.address, retry_seconds=CONNECT_SECONDS))
            envs = [client.env(name) for name in arguments.ids or [spec.name for spec in client.environments()]]
        else:
            envs = [stack.enter_context(make(id, **dict(arguments.options))) for id in arguments.ids]
        playground.serve({env.spec.name: env for env in envs}, listener)
