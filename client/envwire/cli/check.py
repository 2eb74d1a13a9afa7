"""Check that an environment keeps envwire's promises."""

import argparse
import sys

from envwire import checking
from envwire.cli.arguments import add_options
from envwire.cli.runtime import add_runtime, pool_settings


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID", help="an id, such as python/my_module:MyEnv")
    parser.add_argument(
        "--timeout",
        type=float,
        default=checking.TIMEOUT_SECONDS,
        metavar="SECONDS",
        help="a reset or step that takes longer counts as a hang (default: %(default)g)",
    )
    add_options(parser)
    add_runtime(parser)


def run(arguments: argparse.Namespace) -> None:
    report = checking.run(arguments.id, dict(arguments.options), arguments.timeout, pool_settings(arguments))
    print(report)
    if not report.passed:
        sys.exit(1)
