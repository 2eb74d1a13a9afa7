"""Environments on this machine: `make`, and what the command line needs of the server.

This is the client's only way to the server's package, which needs the `server` extra.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import json
import os
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Literal, Protocol

from envwire import hints, values
from envwire.client import Client
from envwire.env import Env
from envwire.errors import EnvironmentFailed, InvalidRequest
from envwire.state import EnvironmentSpec, State, StepResult
from envwire.transport.dispatcher import NEEDS_HISTORY, read_outcome
from envwire.transport.requests import Request
from envwire.transport.settings import NO_CREDENTIALS, Settings

if TYPE_CHECKING:
    from envwire.transport.threads import ThreadConnection

Runtime = Literal["process", "docker"] | dict[str, Any]


def make(id: str, *, runtime: Runtime | Literal["inline"] = "process", **options: Any) -> Env:
    """Start one environment, such as `gymnasium/FrozenLake-v1`, with these options.

    The "process" runtime starts a private server, which ends with the env or with this process. "inline"
    runs in this process, for debugging: `state.hidden` is the plain value, and nothing is supervised.
    "docker" puts the private server's workers in containers, from the image that ENVWIRE_IMAGE names. So does a
    dict of a Docker pool's settings, such as `{"image": "mine", "network": True}`. A dict with `python` or
    `requirements` runs the workers in that interpreter instead.
    """
    if runtime == "inline":
        inline = _Inline(id, options)
        return Env(inline, inline.spec, private=True)
    client = _PrivateClient(id, _sendable(options), pool_settings(runtime, "inline"))
    return Env(client, client.environments()[0], private=True)


def pool_settings(runtime: Runtime, *others: str) -> dict[str, Any]:
    """`others` are the caller's further runtimes, for the error."""
    if isinstance(runtime, dict):
        kind = "process" if runtime.keys() & {"python", "requirements"} else "docker"
        return {"runtime": kind, **json.loads(json.dumps(runtime, default=str))}  # Paths become texts.
    if runtime not in ("process", "docker"):
        raise hints.unknown("runtime", str(runtime), ["process", "docker", *others])
    return {"runtime": runtime}


def serve(
    ids: Sequence[str],
    on_ready: Callable[[str, list[str]], None],
    *,
    tls: dict[str, str],
    grace: float,
    metrics: str | None,
    log_format: str,
    **settings: Any,
) -> None:
    with _server_extra():
        from envwire_server import logs
        from envwire_server.config import load_config
        from envwire_server.gateway.access import Tls
        from envwire_server.gateway.server import serve
    logs.configure(log_format)
    serve(load_config(ids, **settings), on_ready, tls=Tls(**tls), grace=grace, metrics=metrics)


def installed(adapter: str | None) -> list[str]:
    """The installed adapters, or the ids that one of them has."""
    with _server_extra():
        from envwire_server.worker import adapters
    return sorted(adapters.installed()) if adapter is None else adapters.ids(adapter)


class Probe(Protocol):
    """A supervised process that runs one environment for `envwire check`."""

    def launch(self) -> None: ...
    def ask(self, question: str, *arguments: Any, steps: int = 1) -> Any: ...
    def close(self) -> None: ...


def probe(id: str, options: dict[str, Any], timeout: float, pool: dict[str, Any]) -> Probe:
    with _server_extra():
        from envwire_server.probe.handle import ProbeProcess
    return ProbeProcess(id, _sendable(options), timeout, pool)


def _sendable(options: dict[str, Any]) -> dict[str, Any]:
    try:
        values.pack(options)
    except values.Unpackable as error:
        raise InvalidRequest(
            f"options{error.path} is {error.description}, which cannot be sent to another process; "
            "pass plain data, or give `make` runtime='inline'"
        ) from None
    return options


@contextlib.contextmanager
def _server_extra() -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise hints.install("server", error) from None


class _PrivateClient(Client):
    """A client with a server of its own. It pickles as its recipe, and the copy starts another when used."""

    def __init__(self, id: str, options: dict[str, Any], pool: dict[str, Any]) -> None:
        with _server_extra():
            from envwire_server.private import PrivateServer
        self._recipe, self._server = (id, options, pool), PrivateServer(id, options, pool)
        super().__init__(self._server.address)
        self._stop_server = weakref.finalize(self, self._server.stop)

    def __reduce__(self) -> tuple[Any, ...]:
        return _PrivateClient, self._recipe

    def close(self) -> None:
        super().close()
        self._stop_server()

    def _open(self, settings: Settings) -> ThreadConnection:
        self._server.launch()
        from envwire.transport.threads import ThreadConnection  # Slow, so done while the server starts.

        self._server.ensure_running()
        settings = dataclasses.replace(settings, addresses=(self._server.address,), credentials=NO_CREDENTIALS)
        return ThreadConnection(settings, revive=self._server.ensure_running)


@functools.cache
def _inline_lock(pid: int) -> threading.RLock:
    """One for all, as the global random generators are. A forked process must not inherit it held."""
    return threading.RLock()


class _Inline:
    """Hands requests to a stepper in this process, one at a time."""

    def __init__(self, id: str, options: dict[str, Any]) -> None:
        with _server_extra():
            from envwire_server.inline import InlineWorker
        self._recipe, self._worker = (id, options), InlineWorker(id, options)
        self._stop_worker = weakref.finalize(self, self._worker.close)
        self.spec: EnvironmentSpec = self._worker.spec

    def __reduce__(self) -> tuple[Any, ...]:
        return _Inline, self._recipe

    def run(self, requests: Sequence[Request]) -> None:
        with _inline_lock(os.getpid()):
            if not self._stop_worker.alive:
                raise InvalidRequest("the env is closed")
            for request in requests:
                request.outcome = self._answer(request)

    def close(self) -> None:
        with _inline_lock(os.getpid()):
            self._stop_worker()

    def _answer(self, request: Request) -> Any:
        reply, cause = self._worker.answer(request.write())
        outcome = read_outcome(request, reply, "")
        if outcome is NEEDS_HISTORY:
            return self._answer(request)
        if isinstance(outcome, State):
            return self._opened(outcome)
        if isinstance(outcome, StepResult):
            return dataclasses.replace(outcome, next_state=self._opened(outcome.next_state))
        if isinstance(outcome, EnvironmentFailed):
            outcome.__cause__ = cause
        return outcome

    def _opened(self, state: State) -> State:
        return dataclasses.replace(state, hidden=self._worker.reveal(state.seal), inline_seal=state.seal)
