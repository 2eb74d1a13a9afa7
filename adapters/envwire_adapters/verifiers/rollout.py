"""Verifiers has no `step`: its loop calls the model. So an episode is that loop, suspended at each such call."""

from __future__ import annotations

import asyncio
import contextlib
import types
from abc import abstractmethod
from collections.abc import Callable, Coroutine, Generator, Iterable, Sequence
from typing import Any, Literal

from envwire import (
    Action,
    EnvironmentFailed,
    InvalidRequest,
    LiveEnvironment,
    RewardType,
    Signal,
    TimeStep,
    Tool,
)
from envwire.conversation import Message
from envwire_adapters import chat


class RolloutEnvironment(LiveEnvironment):
    def __init__(self, tool_format: str, branching: Literal["replay", "none"], deterministic: bool) -> None:
        if branching not in ("replay", "none"):
            raise InvalidRequest("a suspended rollout cannot be copied, so `branching` is 'replay' or 'none'")
        self._tool_format, self.branching = chat.checked_format(tool_format), branching
        self.deterministic = deterministic
        self._rollout: Coroutine[Any, Any, TimeStep[None]] | None = None
        self._reply: chat.Reply | None = None

    @abstractmethod
    async def play(self, task: int) -> TimeStep[None]:
        """The whole episode, with `ask` as its model. Returns the last step."""

    async def ask(self, messages: Iterable[Any], tools: Sequence[Tool]) -> chat.Reply:
        """Show the policy the library's new messages, and wait for its action."""
        if asyncio.current_task() is not self._driver:
            raise EnvironmentFailed("the environment calls its model from a task of its own, which cannot be stepped")
        said = list(map(_read_message, messages))
        seen = self._reply.observation(said, tools) if self._reply else chat.observation(said, tools)
        self._reply = chat.Reply(await _suspend(TimeStep(seen)), tools, self._tool_format)
        return self._reply

    async def reset(self, task: int, seed: int) -> TimeStep[None]:
        self._rollout = self.play(task)
        return await self._resume(self._rollout.send, None)

    async def step(self, action: Action) -> TimeStep[None]:
        assert self._rollout is not None
        return await self._resume(self._rollout.send, action)

    async def close(self) -> None:
        if self._rollout is not None:
            with contextlib.suppress(asyncio.CancelledError):  # The library cleans up as that passes through it.
                await self._resume(self._rollout.throw, asyncio.CancelledError())

    @types.coroutine
    def _resume(self, wake: Callable[[Any], Any], value: Any) -> Generator[Any, None, TimeStep[None]]:
        """Run the rollout within this call's own task, so that the call answers for its time and its crashes."""
        rollout: Any = self._rollout
        self._rollout, self._driver = None, asyncio.current_task()
        while True:
            try:
                awaited = wake(value)
            except StopIteration as finished:
                return finished.value  # type: ignore[no-any-return]
            if isinstance(awaited, TimeStep):
                self._rollout = rollout
                return awaited
            try:
                wake, value = rollout.send, (yield awaited)
            except BaseException as interruption:
                wake, value = rollout.throw, interruption


def signal(name: str, score: float | None, weight: float) -> Signal:
    """Verifiers' metrics are rewards with no weight."""
    return Signal(name, RewardType.OUTCOME if weight else RewardType.PROCESS, score, weight)


@types.coroutine
def _suspend(question: TimeStep[None]) -> Generator[TimeStep[None], Action, Action]:
    return (yield question)


def _read_message(message: Any) -> Message:
    said: Message = message.model_dump(exclude_none=True)
    if said["role"] == "text":  # The prompt of a completion model.
        said["role"] = "user"
    for call in said.get("tool_calls", ()):  # In a worked example.
        call.update(type="function", function={"name": call.pop("name"), "arguments": call.pop("arguments")})
    return said
