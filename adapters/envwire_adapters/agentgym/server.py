"""The instances that one worker holds on an AgentGym server."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from weakref import WeakValueDictionary

from envwire import EnvironmentFailed, Unavailable
from envwire_adapters.agentgym.protocols import Protocol
from envwire_adapters.lifeline import Lifeline
from envwire_adapters.web import Reply, Service


@dataclass
class Instance:
    id: int
    server_is_gone: Callable[[], bool]
    last_seen: Reply | None = None
    """What /observation said when we last left the instance. None while it is in an unknown state."""


class Server:
    def __init__(self, name: str, protocol: Protocol, url: str) -> None:
        self._name, self._protocol = f"AgentGym's {name} server", protocol
        self._service = Service(self._name, url)
        self._lifeline = Lifeline(url)
        self._spares: list[Instance] = []
        self._latest = WeakValueDictionary[int, Instance]()
        self._resetting = asyncio.Lock()

    async def connect(self) -> None:
        """Refuses a proxy. A server that is not up yet is looked at when an episode needs it."""
        with contextlib.suppress(Unavailable):
            await self._lifeline.watch()

    async def take(self) -> Instance:
        while self._spares:
            if await self._is_ours(spare := self._spares.pop()):
                return spare
        server_is_gone = await self._lifeline.watch()
        created = await self._post("create", **self._protocol.create_with)
        id = created.get("id") if isinstance(created, dict) else created
        if type(id) is not int:
            raise self.unexpected("create")
        instance = self._latest[id] = Instance(id, server_is_gone)
        return instance

    async def reset(self, instance: Instance, task: int) -> Any:
        fields = {self._protocol.task_field: task, **self._protocol.reset_with}
        if not self._protocol.resets_race:
            return await self._change(instance, "reset", **fields)
        # Other workers' resets may disturb this one, but not twice in the same way.
        async with self._resetting:
            openings = []
            while (opening := await self._change(instance, "reset", **fields)) not in openings:
                openings.append(opening)
            return opening

    async def step(self, instance: Instance, action: str) -> Any:
        if not await self._is_ours(instance):
            raise self._lost()
        return await self._change(instance, "step", action=action)

    async def give_back(self, instance: Instance) -> None:
        """Close it. A server that cannot gets it for another episode, and so does not grow."""
        if not self._protocol.closes:
            self._spares += [instance] if instance.last_seen else []
        elif await self._is_ours(instance):
            await self._post("close", **{self._protocol.id_field: instance.id})

    async def disconnect(self) -> None:
        self._lifeline.close()
        await self._service.close()

    def unexpected(self, route: str) -> EnvironmentFailed:
        return EnvironmentFailed(f"{self._name} answered /{route} in another form; check that `url` is that server")

    async def _is_ours(self, instance: Instance) -> bool:
        """A restarted server counts its ids from 0 again, so ours may now be another episode's."""
        if instance.server_is_gone() or self._latest.get(instance.id) is not instance:
            return False
        return instance.last_seen is None or await self._look_at(instance) == instance.last_seen

    def _lost(self) -> Unavailable:
        return Unavailable(f"{self._name} has lost this episode's instance")  # The retry replays it in a new one.

    async def _look_at(self, instance: Instance) -> Reply:
        query = {self._protocol.id_field: instance.id}
        return await self._service.send("GET", f"{self._protocol.prefix}observation", query=query)

    async def _change(self, instance: Instance, route: str, **fields: object) -> Any:
        instance.last_seen = None
        reply = await self._post(route, **{self._protocol.id_field: instance.id}, **fields)
        instance.last_seen = await self._look_at(instance)
        if instance.server_is_gone():
            raise self._lost()
        return reply

    async def _post(self, route: str, **fields: object) -> Any:
        reply = await self._service.post(self._protocol.prefix + route, fields)
        if isinstance(reply, dict) and "error" in reply:  # It comes as HTTP 200, and may hold ground truth.
            advice = "; check that it has this task" if route == "reset" else ""
            raise EnvironmentFailed(f"{self._name} answered /{route} with an error{advice}")
        return reply
