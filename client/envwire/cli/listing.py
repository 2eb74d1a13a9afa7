"""List what a server offers, or what an installed adapter has."""

import argparse

from envwire import local
from envwire.cli.arguments import CONNECT_SECONDS
from envwire.client import Client
from envwire.state import EnvironmentSpec


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source",
        metavar="ADAPTER | HOST:PORT",
        nargs="?",
        help="an adapter or a server; with neither, the installed adapters are listed",
    )
    parser.add_argument("--address", metavar="HOST:PORT", help="the server to ask")


def run(arguments: argparse.Namespace) -> None:
    source = arguments.address or arguments.source
    if arguments.address or ":" in (source or ""):
        with Client(source, retry_seconds=CONNECT_SECONDS) as client:
            _print_table(client.environments())
    else:
        print(*local.installed(source), sep="\n")


def _print_table(specs: list[EnvironmentSpec]) -> None:
    rows = [("NAME", "TASKS", "MAX STEPS", "BRANCHING", "SIGNALS")] + [
        (
            spec.name,
            str(spec.num_tasks or "any"),
            str(spec.max_steps or "-"),
            spec.branching,
            ", ".join(spec.signals),
        )
        for spec in specs
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
