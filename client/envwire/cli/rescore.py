"""Grade saved responses again, with no model."""

from __future__ import annotations

import argparse
import json
import shlex
import tempfile
from typing import TYPE_CHECKING, Any

from envwire import hints
from envwire.agents.redaction import WITHHELD
from envwire.cli.evaluate import conclude
from envwire.cli.opening import add_environment_flags, open_envs
from envwire.cli.runtime import pool_settings
from envwire.errors import InvalidRequest

if TYPE_CHECKING:
    from envwire.evaluation.records import Subject


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", metavar="SOURCE", help="a run's folder, or a JSON, JSONL or CSV file with `task` and `response`")
    add(
        "--env",
        metavar="ID",
        action="append",
        help="the environment that grades, once for each of the run's (default: the run's own, with its options)",
    )
    add("--out", metavar="DIR", help="keep the result as a run of its own")
    add_environment_flags(parser)


def run(arguments: argparse.Namespace) -> None:
    try:
        from envwire.evaluation.rescoring import Saved, rescore
        from envwire.evaluation.terminal import ProgressBar
        from envwire.evaluation.trust import trust
    except ImportError as error:
        raise hints.install("eval", error) from None
    saved = Saved.read(arguments.source)
    given = None if arguments.address else dict(arguments.options)
    if arguments.env:
        if len(arguments.env) != len(saved.subjects):
            raise InvalidRequest(f"give --env once for each environment of the source, which has {len(saved.subjects)}")
        ids, options = arguments.env, [given] * len(arguments.env)
    else:
        ids = [subject.name for subject in saved.subjects]
        if not all(ids):
            raise InvalidRequest("say with --env which environment these responses are for")
        options = [None if given is None else _own_options(subject, arguments) for subject in saved.subjects]
    with (
        open_envs(arguments, ids, options, unattended=True) as envs,
        tempfile.TemporaryDirectory() as scratch,
        ProgressBar() as progress,
    ):
        for env, own in zip(envs, options, strict=True):
            if own is not None:
                trust(env.spec.name, own, pool_settings(arguments))
        summaries = rescore(saved, envs, arguments.out or scratch, options=options, progress=progress)
    conclude(summaries, "They had failed before, or cannot be played back")


def _own_options(subject: Subject, arguments: argparse.Namespace) -> dict[str, Any]:
    """Those that a run names for one of its environments, with `-o` on top."""
    from envwire.evaluation.terminal import printable
    from envwire.evaluation.trust import is_trusted

    if subject.options is None:
        raise InvalidRequest(f"the run does not say how {subject.name!r} was made; give its --address, or an --env")
    options = subject.options | dict(arguments.options)
    if not is_trusted(subject.name, subject.options, pool_settings(arguments)):
        flags = [word for name, value in options.items() for word in ("-o", f"{name}={json.dumps(value)}")]
        raise InvalidRequest(
            "a run's environment can name a program, and you have not used this one here, in this runtime. "
            f"If you trust it, add: {printable(shlex.join(['--env', subject.name, *flags]))}"
        )
    for flag, value in {"--env ": subject.name, **{f"-o {name}=": value for name, value in options.items()}}.items():
        if WITHHELD in str(value):
            raise InvalidRequest(f"the run does not store credentials; give {flag}... again")
    return options
