"""Toolsets of `verifiers.v1` in the worker. The library gives each a process, and passes it the state over HTTP."""

from __future__ import annotations

import contextlib
from contextvars import ContextVar
from typing import Any

import verifiers.v1 as vf
from mcp.server.mcpserver import MCPServer
from verifiers.v1.harnesses.utils.compaction import bound_tool_message
from verifiers.v1.harnesses.utils.mcp import mcp_content_to_chat_content

from envwire import EnvironmentFailed, Tool, ToolCall

_caller = ContextVar[Any]("caller")
"""The trace of the episode whose call is running, as a shared toolset serves them all."""


class Toolsets:
    def __init__(self, shared: Toolsets | None = None) -> None:
        self.tools: list[Tool] = list(shared.tools) if shared else []
        self._routes: dict[str, tuple[Any, str]] = dict(shared._routes) if shared else {}
        self._resources = contextlib.AsyncExitStack()

    async def open(self, toolsets: list[Any], task_data: Any = None) -> None:
        for toolset in toolsets:
            await self._resources.enter_async_context(toolset._exit_stack)
            await toolset.setup()
            if task_data is not None:
                await toolset.setup_task(task_data)
            _keep_state_on_trace(toolset)
            prefix = toolset.server_name
            toolset.register(server := MCPServer(prefix or type(toolset).__name__, log_level="WARNING"))
            for tool in await server.list_tools():
                name = f"{prefix}_{tool.name}" if prefix else tool.name
                if name in self._routes:
                    raise EnvironmentFailed(f"two tools are named {name!r}")
                self._routes[name] = server, tool.name
                self.tools.append(Tool(name, tool.description or "", tool.input_schema))

    async def answer(self, call: ToolCall, trace: Any) -> Any:
        content = await self._run(call, trace)
        return vf.ToolMessage(**bound_tool_message({"tool_call_id": call.id, "name": call.name, "content": content}))

    async def aclose(self) -> None:
        await self._resources.aclose()

    async def _run(self, call: ToolCall, trace: Any) -> Any:
        if call.error is not None:
            return f"error: the call could not be read: {call.error}"
        if call.name not in self._routes:
            return f"error: unknown tool {call.name!r}"
        server, name = self._routes[call.name]
        _caller.set(trace)
        try:
            return mcp_content_to_chat_content((await server.call_tool(name, call.arguments)).content)
        except Exception as refusal:  # Raising is how these tools say no.
            return str(refusal)


def needs_own_runtime(toolset: Any) -> bool:
    config = toolset.config
    return bool(config.url or getattr(config, "colocated", False) or config.runtime.type != "subprocess")


def _keep_state_on_trace(toolset: Any) -> None:
    """A tool works on a copy, so one that raises changes nothing."""

    async def pull() -> Any:
        return _caller.get().state.model_copy(deep=True)

    async def push(before: bytes) -> None:
        _caller.get().state = toolset.state

    toolset._pull_state, toolset._push_state = pull, push
