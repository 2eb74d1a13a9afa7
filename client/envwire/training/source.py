"""Finds the environment that a task was made from."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from envwire.agents.loops import awaitable
from envwire.client import Client
from envwire.env import AsyncEnv, Env
from envwire.errors import InvalidRequest
from envwire.state import EnvironmentSpec
from envwire.training.tasks import Task, public_name

EnvOrAddress = Env | AsyncEnv | str | Sequence[str]


class Source:
    """One environment, or all those at an address. It pickles, and connects when it is first used."""

    def __init__(self, source: EnvOrAddress) -> None:
        self._given = source
        self._client = None if isinstance(source, Env | AsyncEnv) else Client(source)
        self._envs = [awaitable(source)] if isinstance(source, Env | AsyncEnv) else []
        self._listing: Future[list[EnvironmentSpec]] | None = None
        self._found: dict[tuple[str, str], AsyncEnv] = {}
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Source, (self._given,)

    async def connect(self) -> None:
        """Learn what is offered, if that is not known yet."""
        if self._client and not self._envs:
            specs = await asyncio.shield(asyncio.wrap_future(self._list(self._client)))
            self._envs = self._envs or [awaitable(Env(self._client, spec)) for spec in specs]

    @property
    def signals(self) -> tuple[str, ...]:
        """Those of all its environments, so that the rows of a mixed batch have the same keys."""
        return tuple(dict.fromkeys(name for env in self._envs for name in env.spec.signals))

    def find(self, task: Task) -> AsyncEnv:
        """Refuses another version. The caller must still `Task.check` the opening."""
        origin = task.env, task.fingerprint
        if origin not in self._found:
            self._found[origin] = self._choose(*origin)
        return self._found[origin]

    def _choose(self, name: str, fingerprint: str) -> AsyncEnv:
        alike = [env for env in self._envs if _own_part(env.spec.fingerprint) == _own_part(fingerprint)]
        if not alike:
            raise InvalidRequest(
                f"the data set was made from another version of {name!r} (other data, options or declared version). "
                "Make the data set again, or serve the environment as it was."
            )
        # A catalogue's name stands for whatever the operator adds to it. An id says nothing of that.
        named = [env for env in alike if env.spec.name == name and "/" not in name]
        if matches := named or [env for env in alike if env.spec.fingerprint == fingerprint]:
            return matches[0]
        if len({env.spec.fingerprint for env in alike}) > 1:
            offered = ", ".join(repr(public_name(env.spec.name)) for env in alike)
            raise InvalidRequest(
                f"{offered:.500} all have the tasks of {name!r}, with different signals. Make the data set again from "
                "this server, with --address and the name of the one to train on."
            )
        return alike[0]

    def _list(self, client: Client) -> Future[list[EnvironmentSpec]]:
        """Callers share one request. With a thread each, a batch would sit out an outage a few samples at a time."""
        with self._lock:
            if self._listing is None or (self._listing.done() and self._listing.exception()):
                thread = ThreadPoolExecutor(1)
                self._listing = thread.submit(client.environments)
                thread.shutdown(wait=False)
            return self._listing


def _own_part(fingerprint: str) -> str:
    return fingerprint.partition("+")[0]
