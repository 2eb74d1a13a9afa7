"""A function as a policy."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from envwire.agents.loops import Waker
from envwire.agents.policy import Policy, PolicyUnusable, Reply
from envwire.agents.text_tools import with_tools_as_text
from envwire.conversation import Message, Tool
from envwire.tools import to_openai


class FunctionPolicy(Policy):
    """Gives the function `tools` and `max_tokens` where it has parameters of those names."""

    def __init__(self, function: Callable[..., Any], threads: int) -> None:
        self._function = function
        self._parameters = frozenset(inspect.signature(function).parameters)
        is_async = inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)
        self._threads = None if is_async else ThreadPoolExecutor(threads, "envwire policy")
        self._waker = Waker()

    async def reply(self, messages: list[Message], tools: Sequence[Tool], max_tokens: int | None) -> Reply:
        named: dict[str, Any] = {"max_tokens": max_tokens} if "max_tokens" in self._parameters else {}
        if "tools" in self._parameters:
            named["tools"] = [to_openai(tool) for tool in tools]
        elif tools:
            messages = with_tools_as_text(messages, tools)
        if self._threads is None:
            answer = await self._function(messages, **named)
        else:
            answered = asyncio.get_running_loop().create_future()
            self._threads.submit(self._call_blocking, answered, messages, named)
            if isinstance(answer := await answered, BaseException):
                raise answer
            if inspect.isawaitable(answer):  # A lambda around an async function.
                answer = await answer
        if isinstance(answer, str):
            return Reply(answer)
        if not isinstance(answer, Reply):
            raise PolicyUnusable(f"the policy must return a str or a Reply, not {type(answer).__name__}")
        return answer

    def _call_blocking(self, answered: asyncio.Future[Any], messages: list[Message], named: dict[str, Any]) -> None:
        if answered.cancelled():
            return
        try:
            self._waker.finish(answered, self._function(messages, **named))
        except BaseException as error:
            self._waker.finish(answered, error)


def as_policy(policy: Policy | Callable[..., Any], threads: int) -> Policy:
    return policy if isinstance(policy, Policy) else FunctionPolicy(policy, threads)
