"""Arguments that several verbs take."""

import argparse
import ast
import json
from typing import Any

CONNECT_SECONDS = 3.0


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o",
        "--option",
        dest="options",
        metavar="NAME=VALUE",
        type=name_and_value,
        action="append",
        default=[],
        help="an option of the environment, such as size=100; may be repeated",
    )


def name_and_value(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=VALUE")
    for parse in (json.loads, ast.literal_eval):  # People type both `false` and `False`.
        try:
            return name, parse(value)
        except (ValueError, SyntaxError, TypeError):
            continue
    return name, value
