"""Offer an environment to MCP clients, over stdio or HTTP."""

import argparse

from envwire import hints
from envwire.cli.arguments import CONNECT_SECONDS, add_options
from envwire.client import Client
from envwire.errors import InvalidRequest
from envwire.local import make


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID", help="an id, or with --address a served name")
    parser.add_argument("--address", metavar="HOST:PORT", help="use this envwire server, not a private one")
    parser.add_argument("--http", type=int, metavar="PORT", help="listen on this port of 127.0.0.1; 0 picks a free one")
    parser.add_argument("--task", type=int, default=0, help="for a reset that names no task")
    parser.add_argument("--seed", type=int, default=0, help="for a reset that names no seed")
    add_options(parser)


def run(arguments: argparse.Namespace) -> None:
    import asyncio  # Slow, and no other verb needs it.

    try:
        from envwire.mcp import serving
    except ImportError as error:
        raise hints.install("mcp", error) from None
    if arguments.address and arguments.options:
        raise InvalidRequest("a served environment has its options already; drop --option or --address")
    if arguments.address:
        env = Client(arguments.address, retry_seconds=CONNECT_SECONDS).env(arguments.id)
    else:
        env = make(arguments.id, **dict(arguments.options))
    with env:
        if arguments.http is None:
            asyncio.run(serving.over_stdio(env, arguments.task, arguments.seed))
        else:
            asyncio.run(serving.over_http(env, arguments.task, arguments.seed, arguments.http))
