"""Offer an environment to MCP clients, over stdio or HTTP."""

import argparse

from envwire import hints
from envwire.cli.opening import add_environment_flags, open_envs


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID", help="an id, or with --address a served name")
    parser.add_argument("--http", type=int, metavar="PORT", help="listen on this port of 127.0.0.1; 0 picks a free one")
    parser.add_argument("--task", type=int, default=0, help="for a reset that names no task")
    parser.add_argument("--seed", type=int, default=0, help="for a reset that names no seed")
    add_environment_flags(parser)


def run(arguments: argparse.Namespace) -> None:
    try:
        from envwire.mcp import serving
    except ImportError as error:
        raise hints.install("mcp", error) from None
    with open_envs(arguments, [arguments.id]) as [env]:
        if arguments.http is None:
            serving.over_stdio(env, arguments.task, arguments.seed)
        else:
            serving.over_http(env, arguments.task, arguments.seed, arguments.http)
