"""The policy as an agent of `verifiers.v1`. It does what the library's `null` harness does: chat, and call tools."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from typing import Any, NoReturn

import verifiers.v1 as vf
from verifiers.v1.session import RolloutLimits, RolloutSession
from verifiers.v1.state import state_cls
from verifiers.v1.utils.decorators import invoke

from envwire import EnvironmentFailed, Tool
from envwire_adapters import chat
from envwire_adapters.verifiers.toolsets import Toolsets

Ask = Callable[[Iterable[Any], Sequence[Tool]], Awaitable[chat.Reply]]


class _NoRuntime:
    def __getattr__(self, name: str) -> NoReturn:
        raise EnvironmentFailed("the task uses its runtime, and envwire plays task sets in its workers, with none")


class Agent:
    """To `Env.run` it is an `Agent`, and to the library's `Interaction` it is the `Rollout`."""

    def __init__(self, role: str, config: Any, ask: Ask, shared: Toolsets) -> None:
        self.config, self.trainable, self.closed = config, True, False
        self.trace: Any = None
        self._opening: list[Any] = []
        self._role, self._ask, self._toolsets = role, ask, Toolsets(shared)

    @property
    def ok(self) -> bool:
        return self.trace.stop_condition is None

    async def run(self, task: Any) -> Any:
        async with self._playing(task):
            if task.data.prompt is None:
                raise EnvironmentFailed("the task has no prompt")
            await self.step()
            self.trace.stop("agent_completed")
            return await self.close()

    @contextlib.asynccontextmanager
    async def interaction(self, task: Any) -> AsyncIterator[Any]:
        async with self._playing(task):
            interaction = vf.Interaction(self)
            yield interaction
            await interaction.close()

    async def step(self, messages: list[Any] | None = None, **_: Any) -> None:
        """Go on until a reply calls no tool, or the task stops the run."""
        unseen, self._opening = [*self._opening, *(messages or ())], []
        while self.ok and not await self._session.refused():
            reply = await self._ask(unseen, self._toolsets.tools)
            calls = [vf.ToolCall(id=one.id, name=one.name, arguments=chat.arguments_json(one)) for one in reply.calls]
            for message in unseen:
                self._record(message)
            self._record(vf.AssistantMessage(content=reply.text or None, tool_calls=calls or None), sampled=True)
            if not calls:
                return
            unseen = [await self._toolsets.answer(call, self.trace) for call in reply.calls]

    async def close(self) -> Any:
        if not self.closed:
            self.closed = True
            await self._run_hook(self._task.finalize, vf.Task.finalize)
            await self._task.score(self.trace, _NoRuntime())
            self.trace.is_completed = self.trace.ok = True
        return self.trace

    @contextlib.asynccontextmanager
    async def _playing(self, task: Any) -> AsyncIterator[None]:
        if self.trace is not None:
            raise EnvironmentFailed("the environment runs its agent twice, and an episode is one conversation")
        data, self._task, digest = task.data, task, task.hash
        key = digest if type(task).key is vf.Task.key else task.key
        self.trace = trace = vf.Trace(
            task=vf.TraceTask(type=type(task).__name__, data=data, key=key, hash=digest),
            state=state_cls(type(task))(),
            agent=vf.AgentInfo(config=self.config, name=self._role, trainable=self.trainable),
        )
        limits = RolloutLimits(max_turns=self.config.max_turns)
        self._session = RolloutSession(ctx=None, trace=trace, trace_stops=task.hooks("stop"), limits=limits)
        self._opening = [vf.SystemMessage(content=data.system_prompt)] if data.system_prompt else []
        self._opening += [vf.UserMessage(content=data.prompt)] if isinstance(data.prompt, str) else data.prompt or []
        async with contextlib.aclosing(self._toolsets):
            await self._run_hook(task.setup, vf.Task.setup)
            await self._toolsets.open(task.toolsets(task.config), data)
            trace.tools = [vf.Tool(**vars(tool)) for tool in self._toolsets.tools]
            yield

    async def _run_hook(self, hook: Any, empty: Any) -> None:
        if getattr(hook, "__func__", None) is not empty:  # `invoke` reads the signature each time, which is slow.
            await invoke(hook, {"trace": self.trace, "runtime": _NoRuntime()})

    def _record(self, message: Any, sampled: bool = False) -> None:
        nodes = self.trace.nodes
        nodes.append(vf.MessageNode(message=message, parent=len(nodes) - 1 if nodes else None, sampled=sampled))
