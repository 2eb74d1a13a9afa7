"""An episode is a connection to the server."""

from __future__ import annotations

import asyncio
import copy
import dataclasses
import hashlib
import json
from typing import Any

import mcp_types

from envwire import EnvironmentFailed, InvalidRequest, SignalBundle, TimeStep, Unavailable, hints
from envwire_adapters.grading import grade
from envwire_adapters.mcp import schemas
from envwire_adapters.mcp.connection import Connection
from envwire_adapters.mcp.options import Task, read_options
from envwire_adapters.toolbox.environment import LiveToolEnvironment, Verdict
from envwire_adapters.toolbox.functions import Handler, handler_for
from envwire_adapters.toolbox.questions import checked_turns, find_function, submit_tool
from envwire_adapters.toolbox.turn import settled
from envwire_adapters.toolbox.usage import MONITORS

_START_SECONDS = 120  # A server's first start may download it.


class McpEnvironment(LiveToolEnvironment[Task]):
    """A server's tools may have side effects, so no call is ever run again."""

    branching = "none"
    deterministic = False
    global_random = False

    def __init__(self, name: str, /, **options: Any) -> None:
        self._options = read_options(name, options)
        self.tool_format, self.max_steps = self._options.tool_format, checked_turns(self._options.max_turns)

    async def setup(self) -> None:
        options = self._options
        self._transport, self._tasks = options.transport(), options.read_tasks()
        self._grader = find_function(options.grader) if options.grader else None
        self._connections: set[Connection] = set()
        self.num_tasks = len(self._tasks) if options.tasks else None
        self._remote_handlers = [schemas.handler_for(tool) for tool in self._offered(await self._list_tools())]
        self._is_graded = self._grader is not None or "answer" in self._tasks[0]
        self.signals = ("correctness", *MONITORS) if self._is_graded else MONITORS

    def identity(self) -> str:
        described = [self._tasks, list(map(vars, self.tools)), self._options.grader, self.tool_format, self.max_steps]
        return hashlib.sha256(json.dumps(described, default=str).encode()).hexdigest()

    def list_handlers(self) -> list[Handler]:
        if not self._is_graded:
            return self._remote_handlers
        submit = handler_for(submit_tool())
        name, taken = submit.tool.name, {handler.tool.name for handler in self._remote_handlers}
        while name in taken:
            name = f"envwire_{name}"
        return [*self._remote_handlers, dataclasses.replace(submit, tool=dataclasses.replace(submit.tool, name=name))]

    async def start(self, task: int, seed: int) -> TimeStep[Task]:
        if len(self._connections) >= self._options.max_connections:
            raise Unavailable("too many MCP episodes are open; finish or release some, or raise `max_connections`")
        self.connection = Connection(self._transport)
        self._connections.add(self.connection)
        await self.connection.client()
        chosen = self._tasks[task if self.num_tasks else 0]
        return TimeStep(chosen["prompt"], hidden=chosen)

    async def grade(self, state: Task, answer: str) -> Verdict:
        if self._grader is not None:
            verdict: Verdict = await settled(self._grader(copy.deepcopy(state), answer, await self.connection.client()))
            return verdict
        if not self._is_graded:
            return TimeStep("")
        result = grade(answer, str(state["answer"]), question=state["prompt"])
        return TimeStep("", rewards=SignalBundle([result.signal]), success=result.correct, info=result.info)

    async def close(self) -> None:
        if connection := vars(self).pop("connection", None):
            self._connections.discard(connection)
            await connection.close()

    async def _list_tools(self) -> list[mcp_types.Tool]:
        connection = Connection(self._transport)
        try:
            return await asyncio.wait_for(connection.list_tools(), _START_SECONDS)
        except asyncio.TimeoutError:
            raise EnvironmentFailed(f"the MCP server did not answer in {_START_SECONDS} s") from None
        except EnvironmentFailed as error:
            advice = "its `url` and `headers`" if self._options.url else "its command, and the `env` and `cwd` it needs"
            raise EnvironmentFailed(f"{error}; check {advice}") from None
        finally:
            await connection.close()

    def _offered(self, listed: list[mcp_types.Tool]) -> list[mcp_types.Tool]:
        by_name = {tool.name: tool for tool in listed}
        for name in self._options.tools or ():
            if name not in by_name:
                raise hints.unknown("tool", name, by_name)
        offered = listed if self._options.tools is None else [by_name[name] for name in self._options.tools]
        writers = [tool.name for tool in offered if not (tool.annotations and tool.annotations.read_only_hint)]
        if self._options.url and writers and not self._options.shared:
            raise InvalidRequest(
                f"all episodes would share the server at this URL, and its tool {writers[0]!r} is not marked "
                "read-only. Pass shared=True if no episode can change what another sees, or give the server's "
                "command, which starts one for each episode."
            )
        return offered
