"""Turns a catalogue entry into an environment that is ready to step."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import inspect
import operator
import os
import pickle
import sys
from collections.abc import Callable, Coroutine, Iterator, Sized
from typing import Any

from envwire import (
    Environment,
    EnvironmentFailed,
    EnvironmentSpec,
    EnvwireError,
    InvalidRequest,
    LiveEnvironment,
    hints,
    plugins,
    values,
)
from envwire_server.worker import adapters, failures, paths
from envwire_server.worker.added.additions import split_off
from envwire_server.worker.assignment import Entry
from envwire_server.worker.randomness import global_generators
from envwire_server.worker.seal import chain

_BRANCHINGS = ("replay", "copy", "fork", "none")
_GLOBAL_RANDOM = (True, False, "random", "numpy")


class Blueprint:
    """A loaded environment. The prototype serves a pure one's every episode, and describes a live one."""

    def __init__(self, entry: Entry, run_async: Callable[[Coroutine[Any, Any, Any]], object]) -> None:
        adapter, name = adapters.split(entry.id)
        if entry.folder and adapter == "python" and sys.path[0] != entry.folder:
            sys.path[:0] = [entry.folder, os.getcwd()]  # Or `plugins` would put the working directory first.
        elif entry.folder and entry.folder not in sys.path:
            sys.path.append(entry.folder)  # A file there must not shadow an adapter's library.
        self._factory = adapters.find(adapter, name, entry.folder)
        entry, self.additions = split_off(entry, self._factory)
        plugins.check_options(self._factory, entry.options)
        self._options = paths.resolve_arguments(self._factory, entry.options, entry.folder)
        self._packed_options = dict(_pack_mutable(self._options))
        self.shared: dict[str, Any] = {}
        self.prototype = env = self.create()
        if not isinstance(env, Environment | LiveEnvironment):
            raise InvalidRequest(f"{type(env).__name__} must subclass envwire.Environment or LiveEnvironment")

        self.shared = _set_up(env, run_async)
        self.is_async = any(map(inspect.iscoroutinefunction, (env.reset, env.step, env.close)))
        self.spec = _describe(entry.name, env)
        identity = env.identity()
        if identity is None:
            identity = [entry.id, _telling_options(self._factory, entry.options), self.spec.num_tasks]
        # Two of a user's classes may well have the same data, and so the same identity.
        kind = entry.id if adapter == "python" else adapter
        self.fingerprint = chain(b"", _stable_bytes([kind, self.spec.version, identity]))
        parts = [self.fingerprint]
        if self.additions:
            self.spec = self.additions.amend(self.spec)
            self.fingerprint = chain(self.fingerprint, _stable_bytes(self.additions.identity()))
            parts.append(self.fingerprint)
        self.spec = dataclasses.replace(self.spec, fingerprint="+".join(part.hex() for part in parts))

    def create(self) -> Any:
        # An episode that changes a list or an array from its options must not change it for the others.
        copies = {name: values.unpack(packed) for name, packed in self._packed_options.items()}
        env = self._factory(**self._options | copies)
        if self.shared:
            vars(env).update(self.shared)
        return env

    def deep_copy(self, value: Any) -> Any:
        """A copy that shares only what `setup` made, and the global generators."""
        return copy.deepcopy(value, {id(kept): kept for kept in (*self.shared.values(), *global_generators())})


def load(entry: Entry, run_async: Callable[[Coroutine[Any, Any, Any]], object]) -> Blueprint:
    """Raises an `EnvwireError` that names the environment and the reason."""
    try:
        return Blueprint(entry, run_async)
    except EnvwireError as error:
        raise type(error)(f"cannot load {entry.id}: {error}") from None
    except (Exception, SystemExit) as error:
        raise EnvironmentFailed(f"cannot load {entry.id}: {failures.describe(error, in_full=True)}") from error


def _set_up(env: Any, run_async: Callable[[Coroutine[Any, Any, Any]], object]) -> dict[str, Any]:
    """Run `setup`, and give the attributes that it set or changed in place."""
    is_copied = isinstance(env, LiveEnvironment) and type(env).setup is not LiveEnvironment.setup
    contents = _contents if is_copied else id
    before = {key: (value, contents(value)) for key, value in vars(env).items()}
    if inspect.iscoroutine(pending := env.setup()):
        run_async(pending)
    return {
        key: value
        for key, value in vars(env).items()
        if key not in before or before[key][0] is not value or before[key][1] != contents(value)
    }


def _contents(value: object) -> object:
    """Only to compare: these bytes are never loaded."""
    try:
        return pickle.dumps(value)
    except Exception:
        return len(value) if isinstance(value, Sized) else None


def _telling_options(factory: Callable[..., Any], options: dict[str, Any]) -> list[tuple[str, Any]]:
    """Those that may change behaviour: no address, no secret, and none that only repeats its default."""
    defaults = {name: repr(parameter.default) for name, parameter in plugins.named_options(factory).items()}
    changed = {name: value for name, value in options.items() if defaults.get(name) != repr(value)}
    return sorted(item for item in changed.items() if not plugins.gives_access(item[0]))


def _pack_mutable(options: dict[str, Any]) -> Iterator[tuple[str, bytes]]:
    for name, value in options.items():
        if not isinstance(value, str | bytes | int | float | None):
            with contextlib.suppress(values.Unpackable):  # Only inline, where options can be any object.
                yield name, values.pack(value)


def _describe(name: str, env: Environment[Any] | LiveEnvironment) -> EnvironmentSpec:
    if isinstance(env, LiveEnvironment):
        if env.branching not in _BRANCHINGS:
            raise hints.unknown("branching", str(env.branching), _BRANCHINGS)
        if env.global_random not in _GLOBAL_RANDOM:
            raise hints.unknown("global_random", str(env.global_random), map(str, _GLOBAL_RANDOM))
    return EnvironmentSpec(
        name=name,
        version=str(env.version),
        num_tasks=_count("num_tasks", env.num_tasks, 2**64),
        max_steps=_count("max_steps", env.max_steps, 2**32),
        signals=tuple(getattr(signal, "name", signal) for signal in env.signals),
        tools=tuple(env.tools),
        branching=env.branching if isinstance(env, LiveEnvironment) else "pure",
        deterministic=bool(env.deterministic),
    )


def _count(name: str, value: int | None, limit: int) -> int | None:
    if value is not None and not 0 < operator.index(value) < limit:
        raise InvalidRequest(f"{name} is {value}; it must be None, or from 1 to {limit - 1}")
    return value and int(value)


def _stable_bytes(identity: object) -> bytes:
    try:
        return values.pack(identity)
    except values.Unpackable:  # Only inline, where options can be any object.
        return repr(identity).encode()
