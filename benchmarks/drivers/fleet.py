"""Replicas of one worker each, whose steps block for 20 ms: how their rates add up, and how soon a new one is used."""

from __future__ import annotations

import asyncio
import collections
import contextlib
import socket
import sys
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path
from unittest import mock

import uvloop

from benchmarks.environments import Replayed, env_id
from benchmarks.processes import Server
from benchmarks.systems import ENVWIRE
from benchmarks.trial import Stage, Tally
from envwire import AsyncClient, AsyncEnv

EPISODES_A_REPLICA, EPISODE_STEPS, FAIR_SHARE, PATIENCE_SECONDS = 8, 10, 0.7, 90
_SHARE_SECONDS = 2.0


def rate(count: int, stage: Stage) -> Tally:
    async def measure(steps: collections.Counter[str]) -> Tally:
        await asyncio.sleep(1)
        with stage.window():
            steps.clear()
            await asyncio.sleep(stage.seconds)
            counted = steps.total()
        return Tally(steps=counted)

    with _replicas(count) as addresses:
        return uvloop.run(_under_load(",".join(addresses), count, measure))


def join(count: int, stage: Stage) -> Tally:
    """The last of `count` replicas appears under the others' DNS name, for which this process has its own resolver."""

    def resolve(*_: object, **__: object) -> list[object]:
        return [(socket.AF_INET, ("127.0.0.1", int(address.rpartition(":")[2]))) for address in listed]

    async def measure(steps: collections.Counter[str]) -> Tally:
        await asyncio.sleep(_SHARE_SECONDS)
        with stage.window():
            listed.append(newcomer)
            for _ in range(int(PATIENCE_SECONDS / _SHARE_SECONDS)):
                steps.clear()
                await asyncio.sleep(_SHARE_SECONDS)
                if len(steps) == count and min(steps.values()) >= FAIR_SHARE * steps.total() / count:
                    break
        return Tally()

    with _replicas(count) as (*listed, newcomer), mock.patch("socket.getaddrinfo", resolve):
        return uvloop.run(_under_load("dns:///replicas.test:1", count, measure))


@contextlib.contextmanager
def _replicas(count: int) -> Iterator[list[str]]:
    arguments = [*ENVWIRE.server, env_id(Replayed), "--workers", "1"]
    with contextlib.ExitStack() as stack:
        servers = [
            stack.enter_context(contextlib.closing(Server(Path(sys.executable), arguments))) for _ in range(count)
        ]
        for server in servers:
            server.wait_until_ready(ENVWIRE.announcement)
        yield [server.address for server in servers]


async def _under_load(
    address: str, count: int, measure: Callable[[collections.Counter[str]], Awaitable[Tally]]
) -> Tally:
    steps = collections.Counter[str]()
    async with AsyncClient(address) as client:
        env = await client.env(env_id(Replayed))
        players = [asyncio.create_task(_play(env, steps)) for _ in range(EPISODES_A_REPLICA * count)]
        tally = await measure(steps)
        tally.errors += [repr(player.exception()) for player in players if not player.cancel()]
    return tally


async def _play(env: AsyncEnv, steps: collections.Counter[str]) -> None:
    while True:
        state = await env.reset()
        for _ in range(EPISODE_STEPS):
            state = (await env.step(state, "on")).next_state
            steps[state.replica] += 1
        await env.release(state)
