"""Make one HTML file of stored runs, with their scores side by side and every transcript."""

import argparse

from envwire import hints


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folders", metavar="DIR", nargs="+", help="the --out folder of an `envwire eval`, or its parent"
    )
    parser.add_argument("--out", metavar="FILE", default="report.html", help="default: %(default)s")


def run(arguments: argparse.Namespace) -> None:
    try:
        from envwire.pages.report import write_report
    except ImportError as error:
        raise hints.install("eval", error) from None
    count = write_report(arguments.folders, arguments.out)
    print(f"wrote {arguments.out} with {count:,} {'sample' if count == 1 else 'samples'}")
