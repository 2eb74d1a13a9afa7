"""Arguments that several verbs take."""

import argparse
import ast
import contextlib
import json
import math
import os
from pathlib import Path
from typing import Any

CONNECT_SECONDS = 3.0


def add_what_to_serve(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("ids", metavar="ID", nargs="*", type=_id, help="such as gymnasium/FrozenLake-v1")
    add_options(parser)
    parser.add_argument("--config", metavar="FILE", type=Path, help="a TOML catalogue, beside or in place of ids")
    parser.add_argument("--workers", metavar="N", type=count, help="processes in each pool")
    parser.add_argument("--timeout", metavar="SECONDS", type=seconds, help="for one reset or step (default: 60)")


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
    with contextlib.suppress(ValueError):
        return name, json.loads(value)
    with contextlib.suppress(ValueError, SyntaxError, TypeError):
        literal = ast.literal_eval(value)  # People type both `false` and `False`, and both `0.5` and `.5`.
        if not isinstance(literal, tuple) or value.startswith("("):  # To Python, `1,000` is the pair (1, 0).
            return name, literal
    return name, value


def count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def seconds(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 <= float(text) < math.inf:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not a number of seconds")


def _id(text: str) -> str:
    if text.endswith(".toml") and os.path.isfile(text):
        raise argparse.ArgumentTypeError(f"a catalogue goes after --config, as in --config {text}")
    return text
