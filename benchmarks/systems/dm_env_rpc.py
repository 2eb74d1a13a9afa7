"""dm-env-rpc: one stream for each session on a shared channel, and a servicer that steps on the event loop.

Tensors are filled directly and not through NumPy, as its helpers would, which is faster.
"""

# mypy: disable-error-code="import-not-found, misc"
# (The peers are installed only in their own environment.)

import argparse
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import grpc
import uvloop
from dm_env_rpc.v1 import async_connection
from dm_env_rpc.v1 import dm_env_rpc_pb2 as pb
from dm_env_rpc.v1 import dm_env_rpc_pb2_grpc as rpc

from benchmarks.systems import OpenSession
from benchmarks.workloads import AnyWorkload, Seen

_ACTION, _SEEN, _REWARD = 1, 1, 2
_UNLIMITED = [("grpc.max_receive_message_length", -1)]


class Session:
    def __init__(self, connection: async_connection.AsyncConnection) -> None:
        self._connection = connection

    async def reset(self, seed: int) -> Seen:
        request = pb.ResetRequest()
        request.settings["seed"].int64s.array.append(seed)
        await self._connection.send(request)
        first = await self._connection.send(pb.StepRequest(requested_observations=[_SEEN]))
        return _seen(first.observations[_SEEN])

    async def step(self, action: str) -> tuple[Seen, float, bool]:
        request = pb.StepRequest(requested_observations=[_SEEN, _REWARD])
        request.actions[_ACTION].strings.array.append(action)
        response = await self._connection.send(request)
        tensors = response.observations
        return _seen(tensors[_SEEN]), tensors[_REWARD].doubles.array[0], response.state != pb.RUNNING


@asynccontextmanager
async def connect(address: str) -> AsyncIterator[OpenSession]:
    async with grpc.aio.insecure_channel(address, options=_UNLIMITED) as channel:

        async def open_session() -> Session:
            connection = async_connection.AsyncConnection(channel)
            world = await connection.send(pb.CreateWorldRequest())
            await connection.send(pb.JoinWorldRequest(world_name=world.world_name))
            return Session(connection)

        yield open_session


def _seen(tensor: pb.Tensor) -> Seen:
    texts = tensor.strings.array
    seen: Seen = texts[0] if texts else tensor.uint8s.array
    return seen


class World:
    """In this protocol a reset only arms the world, and the next step gives the first observation."""

    def __init__(self) -> None:
        self._workload = AnyWorkload()
        self._seed: int | None = None

    def answer(self, request: pb.EnvironmentRequest) -> pb.EnvironmentResponse:
        response, kind = pb.EnvironmentResponse(), request.WhichOneof("payload")
        if kind == "step":
            self._step(request.step, response.step)
        else:
            if kind == "reset":
                self._seed = request.reset.settings["seed"].int64s.array[0]
            getattr(response, kind).SetInParent()
        return response

    def _step(self, request: pb.StepRequest, response: pb.StepResponse) -> None:
        if self._seed is None:
            seen, reward, done = self._workload.step(request.actions[_ACTION].strings.array[0])
        else:
            seen, reward, done, self._seed = self._workload.reset(self._seed), 0.0, False, None
        response.state = pb.TERMINATED if done else pb.RUNNING
        response.observations[_REWARD].doubles.array.append(reward)
        if isinstance(seen, str):
            response.observations[_SEEN].strings.array.append(seen)
        else:
            response.observations[_SEEN].uint8s.array = seen


class Servicer(rpc.EnvironmentServicer):
    async def Process(self, requests: Any, context: Any) -> None:
        world = World()
        while isinstance(request := await context.read(), pb.EnvironmentRequest):
            await context.write(world.answer(request))


async def serve(address: str) -> None:
    server = grpc.aio.server(options=_UNLIMITED)
    rpc.add_EnvironmentServicer_to_server(Servicer(), server)
    server.add_insecure_port(address)
    await server.start()
    await server.wait_for_termination()


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--listen", required=True)
    uvloop.run(serve(parser.parse_args().listen))
