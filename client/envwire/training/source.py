"""Finds the environment that a task was made from, and refuses any other version of it."""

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
from envwire.training.tasks import Task

EnvOrAddress = Env | AsyncEnv | str | Sequence[str]


class Source:
    """One environment, or all those at an address. It pickles, and connects when it is first used."""

    def __init__(self, source: EnvOrAddress) -> None:
        self._given = source
        self._client = None if isinstance(source, Env | AsyncEnv) else Client(source)
        self._envs = [awaitable(source)] if isinstance(source, Env | AsyncEnv) else []
        self._listing: Future[list[EnvironmentSpec]] | None = None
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
        matches = [env for env in self._envs if env.spec.fingerprint == task.fingerprint]
        if not matches:
            offered = ", ".join(f"{env.spec.name!r} ({env.spec.fingerprint})" for env in self._envs)
            raise InvalidRequest(
                f"the data set was made from {task.env!r} ({task.fingerprint}), but there is only {offered}. The data, "
                "version or options differ, so its tasks may too. Make the data set again, or serve it as it was."
            )
        return matches[0] if len(matches) == 1 else min(matches, key=lambda env: env.spec.name != task.env)

    def _list(self, client: Client) -> Future[list[EnvironmentSpec]]:
        """Callers share one request. With a thread each, a batch would sit out an outage a few samples at a time."""
        with self._lock:
            if self._listing is None or (self._listing.done() and self._listing.exception()):
                thread = ThreadPoolExecutor(1)
                self._listing = thread.submit(client.environments)
                thread.shutdown(wait=False)
            return self._listing
