"""A verb's environments: from the server at `--address`, or else from private ones."""

import argparse
import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from envwire.cli.arguments import CONNECT_SECONDS, add_options
from envwire.cli.runtime import add_runtime, pool_settings
from envwire.client import Client
from envwire.env import Env
from envwire.errors import InvalidRequest
from envwire.local import make


def add_environment_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--address", metavar="HOST:PORT", help="use this envwire server, not a private one")
    add_options(parser)
    add_runtime(parser)


@contextlib.contextmanager
def open_envs(
    arguments: argparse.Namespace,
    ids: Sequence[str],
    options: Sequence[Mapping[str, Any] | None] = (),
    *,
    unattended: bool = False,
) -> Iterator[list[Env]]:
    """With an address and no ids, all that the server has.

    Args:
        options: For each id, in place of those on the command line.
        unattended: Wait out a server's restart. A wrong address is still refused at once.
    """
    runtime = pool_settings(arguments)
    with contextlib.ExitStack() as held:
        if not arguments.address:
            recipes = zip(ids, options or [dict(arguments.options)] * len(ids), strict=True)
            yield [held.enter_context(_private(id, own or {}, runtime)) for id, own in recipes]
            return
        if arguments.options or runtime:
            raise InvalidRequest("a served environment has its options and runtime already; drop those, or --address")
        client = held.enter_context(Client(arguments.address, retry_seconds=CONNECT_SECONDS))
        served = [spec.name for spec in client.environments()]
        if unattended:
            client.close()
            client = held.enter_context(Client(arguments.address))
        yield [client.env(name) for name in ids or served]


def _private(id: str, options: Mapping[str, Any], runtime: dict[str, Any]) -> Env:
    if "/" not in id and "." not in id:
        raise InvalidRequest(
            f"{id!r} is not an id: write adapter/name, as in gymnasium/FrozenLake-v1. "
            "For a name that a server offers, add --address HOST:PORT."
        )
    if taken := options.keys() & {"id", "runtime"}:  # `make` has arguments of these names.
        raise InvalidRequest(f"an option named {taken.pop()!r} needs `envwire serve`, and then --address")
    return make(id, runtime=runtime or "process", **options)
