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
    parser.add_argument(
        "--budget",
        type=float,
        default=checking.BUDGET_SECONDS,
        metavar="SECONDS",
        help="try each rule on fewer cases, to take about this long; inf for all of them (default: %(default)g)",
    )
    add_options(parser)
    add_runtime(parser)


def run(arguments: argparse.Namespace) -> None:
    options, pool = dict(arguments.options), pool_settings(arguments)
    report = checking.run(arguments.id, options, arguments.timeout, arguments.budget, pool)
    print(report)
    if any(verdict.status == "partial" for verdict in report.verdicts):
        print("Time was short, so the check is not whole. For all of it, add --budget inf.", file=sys.stderr)
    if report.failures:
        sys.exit(1)
