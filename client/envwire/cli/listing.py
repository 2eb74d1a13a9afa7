"""List the adapters, the ids that one of them has, or what a server offers."""

import argparse

from envwire import local
from envwire.cli.arguments import CONNECT_SECONDS
from envwire.cli.tables import print_table
from envwire.client import Client
from envwire.errors import InvalidRequest
from envwire.state import EnvironmentSpec


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source",
        metavar="ADAPTER | HOST:PORT",
        nargs="?",
        help="an adapter or a server; with neither, the adapters are listed",
    )
    parser.add_argument("--address", metavar="HOST:PORT", help="the server to ask")


def run(arguments: argparse.Namespace) -> None:
    if arguments.address and arguments.source:
        raise InvalidRequest(f"give {arguments.source!r} or --address, not both")
    source = arguments.address or arguments.source
    if arguments.address or ":" in (source or ""):
        with Client(source, retry_seconds=CONNECT_SECONDS) as client:
            print_table(["NAME", "TASKS", "MAX STEPS", "BRANCHING", "SIGNALS"], map(_row, client.environments()))
    else:
        print(*local.installed(source), sep="\n")


def _row(spec: EnvironmentSpec) -> list[object]:
    return [spec.name, spec.num_tasks or "any", spec.max_steps or "-", spec.branching, ", ".join(spec.signals)]
