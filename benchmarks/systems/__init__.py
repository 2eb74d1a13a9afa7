"""The systems under test. Each module here has `connect`, and a peer's module is also its server's program."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Protocol

from benchmarks.workloads import Seen


class Session(Protocol):
    """Plays one episode at a time."""

    async def reset(self, seed: int) -> Seen: ...

    async def step(self, action: str) -> tuple[Seen, float, bool]: ...


OpenSession = Callable[[], Awaitable[Session]]
Connect = Callable[[str], AbstractAsyncContextManager[OpenSession]]
"""Takes an address. Leaving the context closes every session."""


@dataclass(frozen=True)
class System:
    name: str
    label: str
    module: str
    server: tuple[str, ...] = ()
    """The arguments of `python -m`, before a trial's own and the address. Empty where there is no server."""
    announcement: str = ""
    """What the server prints once it is ready, if its port opens before that."""
    in_peers_environment: bool = False


def _peer(name: str, label: str, module: str, *arguments: str) -> System:
    module = f"{__name__}.{module}"
    return System(name, label, module, (module, *arguments), in_peers_environment=True)


ENVWIRE = System("envwire", "envwire", f"{__name__}.envwire", ("envwire", "serve"), "listening on")
OPENENV = _peer("openenv", "OpenEnv step_async", "openenv", "--step-async")
OPENENV_PLAIN = _peer("openenv-plain", "OpenEnv step", "openenv")
DM_ENV_RPC = _peer("dm-env-rpc", "dm-env-rpc", "dm_env_rpc")
MATH_VERIFY = System("math-verify", "math-verify loop", "math_verify")
SYSTEMS = (ENVWIRE, OPENENV, OPENENV_PLAIN, DM_ENV_RPC, MATH_VERIFY)
