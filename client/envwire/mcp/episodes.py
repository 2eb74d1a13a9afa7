"""The tools that MCP clients get, and the episodes that they play with them."""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
import secrets
from collections import OrderedDict
from typing import Any

from mcp_types import CallToolResult

from envwire import hints
from envwire.conversation import Action, Tool, ToolCall
from envwire.env import Env
from envwire.errors import EnvwireError, InvalidRequest
from envwire.mcp import results
from envwire.state import State

_HANDLE = "episode_id"
_MOST_EPISODES = 4096


@dataclasses.dataclass
class _Episode:
    state: State
    turn: asyncio.Lock = dataclasses.field(default_factory=asyncio.Lock)
    """Calls that a client makes at once follow each other, or they would branch and all but one be lost."""


class Episodes:
    """Over stdio there is one client, with one episode. HTTP does not tell clients apart, so episodes are `named`."""

    def __init__(self, env: Env, task: int, seed: int, *, named: bool) -> None:
        self._env, self._named, self._defaults = env, named, {"task": task, "seed": seed}
        self._episodes = OrderedDict[str, _Episode]()
        own = {tool.name for tool in env.spec.tools}
        self._reset_name, self._act_name = (f"envwire_{name}" if name in own else name for name in ("reset", "act"))
        playing = [*env.spec.tools, self._act_tool()]
        self.tools = [self._reset_tool(), *(map(_with_handle, playing) if named else playing)]

    async def call(self, name: str, arguments: dict[str, Any]) -> CallToolResult:
        if name == self._reset_name:
            return await self._reset(arguments)
        handle = str(arguments.pop(_HANDLE, "")) if self._named else ""
        if handle not in self._episodes:
            passing = f", and pass the {_HANDLE} that it gives" if self._named else ""
            raise InvalidRequest(f"no such episode is running; call {self._reset_name} first{passing}")
        self._episodes.move_to_end(handle)
        episode = self._episodes[handle]
        async with episode.turn:
            if episode.state.metadata.is_terminal:
                raise InvalidRequest(f"the episode has ended; call {self._reset_name} to start another")
            action = self._action(name, arguments, f"call_{episode.state.metadata.step}")
            result = await asyncio.to_thread(self._env.step, episode.state, action)
            episode.state = result.next_state
        return results.for_step(result)

    async def _reset(self, arguments: dict[str, Any]) -> CallToolResult:
        chosen = self._defaults | arguments
        if chosen.keys() != self._defaults.keys() or any(type(number) is not int for number in chosen.values()):
            raise InvalidRequest(f"{self._reset_name} takes only the whole numbers task and seed")
        state = await asyncio.to_thread(self._env.reset, **chosen)
        handle = secrets.token_hex(8) if self._named else ""
        dropped = self._episodes.pop(handle, None)
        self._episodes[handle] = _Episode(state)
        if len(self._episodes) > _MOST_EPISODES:
            _, dropped = self._episodes.popitem(last=False)
        if dropped is not None:
            with contextlib.suppress(EnvwireError):  # It is only a hint.
                await asyncio.to_thread(self._env.release, dropped.state)
        return results.for_reset(state, {_HANDLE: handle} if self._named else {})

    def _action(self, name: str, arguments: dict[str, Any], call_id: str) -> str | Action:
        if name == self._act_name:
            text = arguments.get("action")
            if not isinstance(text, str) or len(arguments) > 1:
                raise InvalidRequest(f"{name} takes one argument, the text `action`")
            return text
        if not self._env.spec.tools:
            raise hints.unknown("tool", name, [tool.name for tool in self.tools])
        return Action(tool_calls=(ToolCall(call_id, name, arguments),))  # The environment answers a bad one too.

    def _reset_tool(self) -> Tool:
        numbers = {name: {"type": "integer", "minimum": 0, "default": value} for name, value in self._defaults.items()}
        if self._env.spec.num_tasks is not None:
            numbers["task"]["maximum"] = self._env.spec.num_tasks - 1
        return Tool(self._reset_name, "Start a new episode, and see its task.", {"properties": numbers})

    def _act_tool(self) -> Tool:
        purpose = "Reply in words, as for a final answer" if self._env.spec.tools else "Take one action, or answer"
        schema = {"properties": {"action": {"type": "string"}}, "required": ["action"]}
        return Tool(self._act_name, f"{purpose}, and see what follows.", schema)


def _with_handle(tool: Tool) -> Tool:
    properties = tool.parameters.get("properties", {})
    if _HANDLE in properties:
        raise InvalidRequest(f"over HTTP, the argument {_HANDLE} of {tool.name!r} is taken; rename it, or use stdio")
    added = {
        "properties": properties | {_HANDLE: {"type": "string", "description": "From the episode's first result."}},
        "required": [*tool.parameters.get("required", ()), _HANDLE],
    }
    return dataclasses.replace(tool, parameters=tool.parameters | added)
