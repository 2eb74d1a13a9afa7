"""Write an environment's tasks as a trainer's data set."""

import argparse
import tempfile
from pathlib import Path
from typing import Any

from envwire.cli.opening import add_environment_flags, open_envs
from envwire.errors import InvalidRequest

_SUFFIXES = (".parquet", ".jsonl")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID", help="an id, or with --address a served name")
    parser.add_argument("--format", required=True, choices=["trl", "verl", "openrlhf"])
    parser.add_argument("--out", required=True, type=Path, metavar="FILE", help="a .parquet or .jsonl file")
    parser.add_argument("--held-out", type=Path, metavar="FILE", help="a second file, for tasks that --out then lacks")
    parser.add_argument(
        "--held-out-share", type=float, default=0.1, metavar="SHARE", help="about how many (default: %(default)g)"
    )
    parser.add_argument("--tasks", type=int, metavar="N", help="only the first N tasks")
    parser.add_argument("--seeds", type=int, default=1, metavar="N", help="seeds for each task (default: 1)")
    parser.add_argument("--system", metavar="TEXT", help="a system prompt")
    add_environment_flags(parser)


def run(arguments: argparse.Namespace) -> None:
    from envwire import training

    paths = [path for path in (arguments.out, arguments.held_out) if path]
    _check(paths)
    settings = {"seeds": arguments.seeds, "system": arguments.system, "format": arguments.format}
    with open_envs(arguments, [arguments.id]) as (env,):
        if arguments.held_out:
            tables = [*training.splits(env, arguments.tasks, held_out=arguments.held_out_share, **settings).values()]
        else:
            tables = [training.dataset(env, arguments.tasks, **settings)]
    for table, path in zip(tables, paths, strict=True):
        _write(table, path)
        print(f"wrote {len(table):,} rows to {path}")


def _check(paths: list[Path]) -> None:
    for path in paths:
        if path.suffix not in _SUFFIXES:
            raise InvalidRequest(f"{path} must end in {' or '.join(_SUFFIXES)}, as trainers go by that")
        if path.exists():  # It may be the file that the environment reads its answers from.
            raise InvalidRequest(f"{path} exists; remove it, or name another file")
    if len({path.resolve() for path in paths}) < len(paths):
        raise InvalidRequest("--out and --held-out name the same file")


def _write(table: Any, path: Path) -> None:
    """An interrupted export must not leave a file that looks whole."""
    import datasets

    datasets.disable_progress_bars()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            partial = Path(folder, path.name)
            (table.to_parquet if path.suffix == ".parquet" else table.to_json)(partial)
            partial.replace(path)
    except OSError as error:
        raise InvalidRequest(f"cannot write {path}: {error.strerror}") from None
