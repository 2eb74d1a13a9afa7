"""What to serve and how: the TOML catalogue and the command line, merged and checked."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from envwire import InvalidRequest, hints, limits
from envwire_server import keys
from envwire_server.pool.child import Place
from envwire_server.pool.containers.settings import ContainerTable, plan, refuse_unused
from envwire_server.pool.interpreters import interpreter_for
from envwire_server.tables import checked, convert
from envwire_server.worker import adapters
from envwire_server.worker.assignment import Assignment, Bounds, Entry

Count = Annotated[int, msgspec.Meta(ge=1)]
Seconds = Annotated[float, msgspec.Meta(gt=0)]

_OPTIONS_ADVICE = "The environment's own go in `options = {...}`."


def usable_cpus() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class EnvTable(msgspec.Struct):
    id: str
    options: dict[str, Any] = {}
    pool: str | None = None
    signals: Any = None
    attempts: Any = None

    def all_options(self) -> dict[str, Any]:
        """`signals` and `attempts` are options that any environment takes, and may stand beside `id` too."""
        added = {"signals": self.signals, "attempts": self.attempts}
        return self.options | {name: value for name, value in added.items() if value is not None}


class PoolTable(ContainerTable):
    runtime: Literal["process", "docker"] = "process"
    python: str | None = None
    requirements: list[str] | str | None = None
    workers: Annotated[int, msgspec.Meta(ge=1, le=1024)] = min(max(usable_cpus() - 1, 1), 8)  # One is the gateway's.
    timeout: Seconds = 60.0
    start_timeout: Seconds = 600.0
    memory_mb: Count = 4096
    max_episodes: Count | None = None
    max_processes: Count = 256
    idle_timeout: Seconds = 900.0

    def bounds(self) -> Bounds:
        return Bounds(
            timeout=self.timeout,
            memory_bytes=self.memory_mb * limits.MIB,
            instances=self.max_episodes or max(20_000 // self.workers, 4096),
            processes=self.max_processes,
            idle_seconds=self.idle_timeout,
        )

    def place(self, assignment: Assignment, folder: Path) -> Place:
        """Where the workers run. Paths start from `folder`."""
        if self.runtime == "docker":
            if self.python is not None or self.requirements is not None:
                raise InvalidRequest("a container has its image's Python; drop `python` and `requirements`")
            return plan(self, assignment, folder)
        refuse_unused(self)
        used = [adapters.split(entry.id)[0] for entry in assignment.entries]
        return interpreter_for(self.python, self.requirements, used, folder)


class Catalogue(msgspec.Struct):
    listen: str = "127.0.0.1:50051"
    reveal: bool = False
    envs: dict[str, Any] = {}
    pools: dict[str, Any] = {}


@dataclass(frozen=True)
class PoolConfig:
    name: str
    workers: int
    start_timeout: float
    assignment: Assignment
    place: Place


@dataclass(frozen=True)
class Config:
    listen: str
    pools: list[PoolConfig]


def load_config(
    ids: Sequence[str],
    *,
    options: dict[str, Any] | None = None,
    catalogue: Path | None = None,
    listen: str | None = None,
    workers: int | None = None,
    timeout: float | None = None,
    reveal: bool = False,
    pool_settings: dict[str, Any] | None = None,
) -> Config:
    """The arguments are the command line's, and they win over the catalogue. `options` go to each of `ids`."""
    file = convert(_read(catalogue) if catalogue else {}, Catalogue, str(catalogue))
    tables = {name: convert(table, EnvTable, f"[envs.{name}]", _OPTIONS_ADVICE) for name, table in file.envs.items()}
    folder = catalogue.resolve().parent if catalogue else Path.cwd()
    folders = dict.fromkeys(tables, str(folder))
    if options and not ids:
        raise InvalidRequest("--option applies to ids on the command line; a catalogue has `options = {...}`")
    for id in ids:
        tables[id] = EnvTable(id, options or {})
        folders.pop(id, None)
    if not tables:
        raise InvalidRequest("nothing to serve: give an id, as in `envwire serve gymnasium/FrozenLake-v1`, or --config")

    masters, entries = keys.master_keys(), dict[str, list[Entry]]()
    for name, table in tables.items():
        adapter, _ = adapters.split(table.id)
        entry = Entry(name, table.id, table.all_options(), keys.derive(masters, adapter), folders.get(name))
        entries.setdefault(table.pool or adapter, []).append(entry)
    settings = {name: convert(table, PoolTable, f"[pools.{name}]") for name, table in file.pools.items()}
    for name in settings:
        if name not in entries and name not in adapters.installed():
            raise hints.unknown("pool", name, entries)

    overrides = {key: value for key, value in {"workers": workers, "timeout": timeout}.items() if value is not None}
    overrides = checked(overrides, PoolTable, "the command line")
    overrides |= checked(pool_settings or {}, PoolTable, "the runtime's settings")
    pools = []
    for name, members in entries.items():
        pool = msgspec.structs.replace(settings.get(name, PoolTable()), **overrides)
        assignment = Assignment(members, pool.bounds(), reveal or file.reveal)
        pools.append(PoolConfig(name, pool.workers, pool.start_timeout, assignment, pool.place(assignment, folder)))
    return Config(listen or file.listen, pools)


def _read(path: Path) -> Any:
    try:
        return msgspec.toml.decode(path.read_text("utf-8-sig"))
    except OSError as error:
        raise InvalidRequest(f"cannot read the catalogue {path}: {error.strerror}") from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InvalidRequest(f"the catalogue {path} is not valid TOML in UTF-8: {error}") from None
