"""Grade saved responses again, with no model."""

from __future__ import annotations

import argparse
import tempfile
from typing import TYPE_CHECKING, Any

from envwire import hints
from envwire.agents.redaction import WITHHELD
from envwire.cli.evaluate import conclude
from envwire.cli.opening import add_environment_flags, open_envs
from envwire.errors import InvalidRequest

if TYPE_CHECKING:
    from envwire.evaluation.records import Subject


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", metavar="SOURCE", help="a run's folder, or a JSON, JSONL or CSV file with `task` and `response`")
    add("--env", metavar="ID", help="the environment that grades (default: the run's own, with its options)")
    add("--out", metavar="DIR", help="keep the result as a run of its own")
    add_environment_flags(parser)


def run(arguments: argparse.Namespace) -> None:
    try:
        from envwire.evaluation.rescoring import Saved, rescore
        from envwire.evaluation.terminal import ProgressBars
    except ImportError as error:
        raise hints.install("eval", error) from None
    saved = Saved.read(arguments.source)
    if arguments.env and len(saved.subjects) > 1:
        raise InvalidRequest("the run has several environments, so --env cannot stand for them")
    ids, options = zip(*(_recipe(subject, arguments) for subject in saved.subjects), strict=True)
    with (
        open_envs(arguments, ids, options, unattended=True) as envs,
        tempfile.TemporaryDirectory() as scratch,
        ProgressBars() as progress,
    ):
        summaries = rescore(saved, envs, arguments.out or scratch, options=options, progress=progress)
    conclude(summaries, "They had failed before, or cannot be played back")


def _recipe(subject: Subject, arguments: argparse.Namespace) -> tuple[str, dict[str, Any] | None]:
    """The id and options that grade one environment's samples."""
    id = arguments.env or subject.name
    if not id:
        raise InvalidRequest("say with --env which environment these responses are for")
    if arguments.address:
        return id, None
    if subject.served and not arguments.env:
        raise InvalidRequest(f"{id!r} came from a server; give its --address, or an id with --env")
    options = (subject.options if id == subject.name else {}) | dict(arguments.options)
    for name, value in {"--env ": id, **{f"-o {name}=": value for name, value in options.items()}}.items():
        if WITHHELD in str(value):
            raise InvalidRequest(f"the run does not store credentials; give {name}... again")
    return id, options
