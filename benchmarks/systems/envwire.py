"""envwire with default settings, by each way in: the async client, the blocking one, and unary calls."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any

import grpc

from benchmarks.systems import OpenSession, Session
from benchmarks.workloads import Seen
from envwire import AsyncClient, AsyncEnv, Client, Env, State, StepResult
from envwire.v1 import envwire_pb2 as pb
from envwire.v1.envwire_pb2_grpc import EnvironmentServiceStub


class AsyncSession:
    def __init__(self, env: AsyncEnv) -> None:
        self._env = env

    async def reset(self, seed: int) -> Seen:
        self._state = await self._env.reset(seed=seed)
        return _seen(self._state)

    async def step(self, action: str) -> tuple[Seen, float, bool]:
        result = await self._env.step(self._state, action)
        self._state = result.next_state
        return read(result)


class BlockingSession:
    """Its methods never yield, so each session needs a thread."""

    def __init__(self, env: Env) -> None:
        self._env = env

    async def reset(self, seed: int) -> Seen:
        self._state = self._env.reset(seed=seed)
        return _seen(self._state)

    async def step(self, action: str) -> tuple[Seen, float, bool]:
        result = self._env.step(self._state, action)
        self._state = result.next_state
        return read(result)


class UnarySession:
    """What a client in another language does: generated stubs, and one call for each step."""

    def __init__(self, stub: Any, name: str) -> None:
        self._stub, self._name = stub, name

    async def reset(self, seed: int) -> Seen:
        self._state: pb.State = (await self._stub.Reset(pb.ResetRequest(environment=self._name, seed=seed))).state
        return _seen(self._state)

    async def step(self, action: str) -> tuple[Seen, float, bool]:
        response = await self._stub.Step(pb.StepRequest(state=self._state, action=pb.Action(text=action)))
        self._state = response.next_state
        reward = sum(signal.reward * signal.weight for signal in response.rewards.signals)
        return _seen(self._state), reward, self._state.is_terminal


@asynccontextmanager
async def connect(address: str) -> AsyncIterator[OpenSession]:
    async with AsyncClient(address) as client:
        [spec] = await client.environments()
        yield _opener(AsyncSession, await client.env(spec.name))


@asynccontextmanager
async def connect_blocking(address: str) -> AsyncIterator[OpenSession]:
    with only_env(address) as env:
        yield _opener(BlockingSession, env)


@asynccontextmanager
async def connect_unary(address: str) -> AsyncIterator[OpenSession]:
    with only_env(address) as env:
        name = env.spec.name
    async with grpc.aio.insecure_channel(address) as channel:
        yield _opener(UnarySession, EnvironmentServiceStub(channel), name)


@contextmanager
def only_env(address: str) -> Iterator[Env]:
    """The server's one environment, on the blocking client."""
    with Client(address) as client:
        [spec] = client.environments()
        yield client.env(spec.name)


def read(result: StepResult) -> tuple[Seen, float, bool]:
    return _seen(result.next_state), result.rewards.total, result.done


def _seen(state: State | pb.State) -> Seen:
    return state.observation.text or state.observation.images[0].data


def _opener(session: Callable[..., Session], *arguments: object) -> OpenSession:
    async def open_session() -> Session:
        return session(*arguments)

    return open_session
