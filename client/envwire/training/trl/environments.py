"""TRL's `environment_factory`: an object for each rollout, whose methods are the environment's tools."""

from __future__ import annotations

import asyncio
import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any

from envwire.agents.loops import awaitable
from envwire.conversation import Action, Tool, ToolCall, environment_messages
from envwire.env import Env
from envwire.errors import EnvwireError, InvalidRequest
from envwire.signals import SignalBundle
from envwire.state import State
from envwire.training.failures import ATTEMPTS, FAILURES, RETRIED
from envwire.training.scoring import Score
from envwire.training.tasks import Task
from envwire.training.templates import ChatTemplate, text_only
from envwire.training.trl.signatures import describe
from envwire.training.vocabulary import Tokenizer, Vocabulary

_RESERVED = ("reset", "get_reward")
_ENDED = "The episode has ended."


def environment_factory(env: Env, tokenizer: Tokenizer) -> Callable[[], object]:
    """TRL runs the turns, and each call is one step. Pass `reward_funcs(env)` too, which grades the final reply.

    Args:
        tokenizer: The model's. TRL encodes the results of tools, and would make its control tokens of any in them.
    """
    if not env.spec.tools:
        raise InvalidRequest(f"{env.spec.name!r} declares no tools, and TRL plays only those; use `rollout_func`")
    for tool in env.spec.tools:
        if tool.name in _RESERVED or tool.name.startswith("_"):
            raise InvalidRequest(f"TRL cannot offer a tool named {tool.name!r}; rename it, or use `rollout_func`")
    return functools.partial(_instance, env, ChatTemplate(tokenizer).vocabulary)  # Unlike the class, this pickles.


async def finish(instances: Sequence[_Instance], replies: Sequence[str]) -> list[Score | EnvwireError]:
    """TRL shows an environment only the calls, so a reply that has none is stepped here."""
    return await asyncio.gather(*(each._episode.finish(reply) for each, reply in zip(instances, replies, strict=True)))


class _Episode:
    def __init__(self, env: Env, task: Task) -> None:
        self._env, self._task = awaitable(env), task
        self._state: State | None = None
        self._rewards: list[SignalBundle] = []
        self._success: bool | None = None
        self._error: Exception | None = None
        self._in_order = asyncio.Lock()  # TRL gathers a turn's calls.

    async def step(self, action: str | Action) -> str:
        """TRL would show an exception to the model and score the rollout, so an error is kept for `finish`."""
        async with self._in_order:
            if self._error or (self._state and self._state.metadata.is_terminal):
                return _ENDED
            for _ in range(ATTEMPTS):
                try:
                    return await self._step(action)
                except Exception as error:
                    failure = error
                    if not isinstance(error, RETRIED) or self._env.spec.branching == "none":
                        break
            self._error = failure
            return _ENDED

    async def finish(self, reply: str) -> Score | EnvwireError:
        await self.step(reply)
        if self._state and not self._state.metadata.is_terminal:
            with contextlib.suppress(EnvwireError):
                await self._env.release(self._state)
        if self._error is None:
            return Score.of(self._rewards, self._env.spec.signals, self._success)
        if not isinstance(self._error, FAILURES):
            raise self._error
        return self._error

    async def _step(self, action: str | Action) -> str:
        if self._state is None:  # TRL resets one rollout after another. Here, they overlap.
            self._state = await self._env.reset(self._task.task, self._task.seed)
            self._task.check(self._env.spec, self._state.observation.messages)
        result = await self._env.step(self._state, action)
        self._state, self._success = result.next_state, result.success
        self._rewards.append(result.rewards)
        if isinstance(action, str):  # The final reply, whose answer nobody reads.
            return ""
        return "\n\n".join(text_only(said)["content"] for said in environment_messages(result.next_state.observation))


class _Instance:
    """Every public method becomes a tool, which is why the work is in `_Episode`."""

    def __init__(self, env: Env) -> None:
        self._env = env

    def reset(self, task: object = None, **row: object) -> None:
        """The row's prompt is the opening already."""
        self._episode = _Episode(self._env, Task.parse(task))


def _instance(env: Env, vocabulary: Vocabulary) -> _Instance:
    methods = {tool.name: _method(tool, vocabulary) for tool in env.spec.tools}
    instance: _Instance = type("Environment", (_Instance,), methods)(env)
    return instance


def _method(tool: Tool, vocabulary: Vocabulary) -> Callable[..., Any]:
    async def method(self: _Instance, /, **arguments: Any) -> str:
        call = ToolCall("call", tool.name, arguments)
        return vocabulary.defuse(await self._episode.step(Action(tool_calls=(call,))))

    describe(method, tool)
    method.__doc__ = vocabulary.defuse(method.__doc__ or "")
    return method
