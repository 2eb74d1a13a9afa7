"""What a pool's containers are made from."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from pathlib import Path

import msgspec

from envwire import EnvwireError, InvalidRequest, limits
from envwire_server.launching import SECRETS
from envwire_server.pool.containers import mounts
from envwire_server.pool.containers.mounts import Mount
from envwire_server.worker.assignment import Assignment

_DEFAULT_IMAGE = "envwire-worker"
_LOADING_BYTES = 1024 * limits.MIB
_SPARE_TASKS = 1024  # Threads count too.


class ContainerTable(msgspec.Struct):
    """The settings of a pool that only containers have."""

    image: str | None = None
    network: bool | str = False
    mounts: list[str] = []
    variables: list[str] = []


class Container(msgspec.Struct, frozen=True):
    image: str
    network: str
    mounts: list[Mount]
    python_path: list[str]
    variables: list[str]
    memory_bytes: int
    tasks: int

    def locate(self, error: EnvwireError) -> EnvwireError:
        """A library or a file that a worker cannot load may well be on the host, where the user would look."""
        return type(error)(f"{error} (This was in a container, which has only the image {self.image!r} and `mounts`.)")


def refuse_unused(table: ContainerTable) -> None:
    for name in ContainerTable.__struct_fields__:
        if getattr(table, name):  # Whoever set it believes that the workers are contained.
            raise InvalidRequest(f'`{name}` is for containers: add runtime = "docker", or --runtime docker')


def plan(table: ContainerTable, assignment: Assignment, folder: Path) -> Container:
    """Mounts' paths start from `folder`."""
    if sys.platform != "linux":
        raise InvalidRequest("the docker runtime needs Linux; elsewhere, run the whole server in a container")
    _refuse_secrets(table.variables)
    given = [mounts.parse(text, folder) for text in table.mounts]
    needed, python_path = mounts.needed_by(assignment.entries)
    return Container(
        image=table.image or os.environ.get("ENVWIRE_IMAGE") or _DEFAULT_IMAGE,
        network="bridge" if table.network is True else table.network or "none",
        mounts=mounts.combine([*mounts.own_code(), *given], needed),
        python_path=[mounts.OWN_CODE, *python_path],
        variables=table.variables,
        # The supervisor enforces `memory_mb`, and knows which call to blame. This is the kernel's backstop, with
        # room for a forked episode beside a full worker.
        memory_bytes=2 * assignment.bounds.memory_bytes + _LOADING_BYTES,
        tasks=assignment.bounds.processes + _SPARE_TASKS,
    )


def _refuse_secrets(variables: Sequence[str]) -> None:
    for name in variables:
        if name in SECRETS:
            raise InvalidRequest(f"workers never get {name}; take it out of `variables`")
        if name not in os.environ:
            shown = name.partition("=")[0]
            raise InvalidRequest(f"`variables` lists names only, of variables that are set; export {shown} first")
