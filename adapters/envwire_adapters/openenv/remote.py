"""A running server. An episode is one WebSocket, which is never opened again: a new one would be a new episode."""

from __future__ import annotations

import contextlib
import json
from typing import Any

from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, WebSocketException

from envwire import EnvironmentFailed, InvalidRequest, TimeStep, Unavailable, hints, limits
from envwire_adapters import schemas
from envwire_adapters.openenv.actions import BadAction
from envwire_adapters.openenv.environment import OPTIONS, AsyncOpenEnv, Fields
from envwire_adapters.web import Service

_SERVER = "the OpenEnv server"
_LONGEST_REQUEST = 16 * limits.MIB  # Uvicorn hangs up on more.


class RemoteEnvironment(AsyncOpenEnv):
    global_random = False

    def __init__(
        self, url: str, headers: dict[str, str] | None = None, deterministic: bool = False, **options: Any
    ) -> None:
        self._options = options
        for option in options.keys() - OPTIONS:
            raise hints.unknown("option", option, {"url", "headers", *OPTIONS})
        super().__init__(deterministic=deterministic, **options)
        if self.branching not in ("replay", "none"):
            raise InvalidRequest("a server's episode cannot be copied, so `branching` is 'replay' or 'none'")
        self._url, self._headers = url, headers
        self._socket: ClientConnection | None = None

    async def setup(self) -> None:
        service = Service(_SERVER, self._url, self._headers)
        try:
            schema, listing = (await service.get("/schema"))["action"], None
            if {"tool_name", "arguments"} <= schema.get("properties", {}).keys():
                listing = (await service.post("/step", {"action": {"type": "list_tools"}}))["observation"]
            self._about = await service.get("/metadata")
        finally:
            await service.close()
        self.learn(schema, listing)

    def identity(self) -> object:
        about = [self._about.get("name"), self._about.get("version"), self._format.schema]
        return [about, list(map(vars, self.tools)), sorted(self._options.items())]

    async def reset(self, task: int, seed: int) -> TimeStep[None]:
        address = f"ws{self._url[len('http') :].rstrip('/')}/ws"
        try:
            # With no pings: a server that is busy in a step would miss them.
            self._socket = await connect(
                address, additional_headers=self._headers, max_size=limits.RESULT_BYTES, ping_interval=None
            )
        except (OSError, TimeoutError, WebSocketException) as error:
            raise Unavailable(f"cannot reach {_SERVER} ({type(error).__name__}); check that it runs") from None
        return self.opening(await self._exchange("reset", self.reset_arguments(task, seed)))

    async def send(self, action: dict[str, Any]) -> Fields:
        return await self._exchange("step", action)

    async def close(self) -> None:
        if self._socket is not None:
            await self._socket.close()

    async def _exchange(self, kind: str, data: dict[str, Any]) -> Fields:
        assert self._socket is not None
        request = json.dumps({"type": kind, "data": data}, ensure_ascii=False).encode()
        if len(request) > _LONGEST_REQUEST:
            raise BadAction("it is too long")
        with contextlib.suppress(ConnectionClosed):  # A full server says so and closes, and that is still to be read.
            await self._socket.send(request, text=True)
        try:
            message = json.loads(await self._socket.recv())
        except ConnectionClosed:  # The SDK tries again, and the episode is then replayed and checked.
            raise Unavailable(f"{_SERVER} closed the episode's connection") from None
        reply = message["data"]
        if message["type"] == "observation":
            fields: Fields = {"metadata": reply.get("metadata"), **reply["observation"]}
            return fields | {"reward": reply["reward"], "done": reply["done"]}
        if reply["code"] == "CAPACITY_REACHED":
            raise Unavailable(f"{_SERVER} is full; finish or release some episodes, or raise its `max_concurrent_envs`")
        if (kind, reply["code"]) == ("step", "VALIDATION_ERROR") and (
            problem := schemas.problem_with(data, self._format.schema)
        ):
            raise BadAction(problem)
        raise EnvironmentFailed(f"{_SERVER} failed in a {kind} with {reply['code']}; its message is withheld")
