"""An episode is one of aviary's environments, and its tools are the tools."""

from __future__ import annotations

import contextlib
import copy
import functools
import inspect
from collections.abc import Callable, Iterable
from typing import Any

from aviary import core as aviary

from envwire import Action, LiveEnvironment, RewardType, Signal, SignalBundle, TimeStep, Tool, ToolCall, plugins
from envwire.conversation import Message
from envwire_adapters import chat, schemas
from envwire_adapters.identities import by_content
from envwire_adapters.toolbox.turn import settled

_UNREADABLE = "INVALID"  # The name that aviary itself gives to such a call.
_ANSWERED = "Error: not run, as only the first answer counts"


class AviaryEnvironment(LiveEnvironment):
    signals = ("reward",)

    def __init__(
        self,
        source: Any,
        /,
        *,
        tool_format: str = "auto",
        max_steps: int | None = None,
        branching: Any = None,
        deterministic: bool = True,
        **options: Any,
    ) -> None:
        self._source, self._options, self._tool_format = source, options, chat.checked_format(tool_format)
        self.max_steps, self.branching, self.deterministic = max_steps, branching or self.branching, deterministic
        self._env: Any = None

    def setup(self) -> None:
        plugins.check_options(self._source, self._options)
        self._dataset: Any = None
        if issubclass(self._source, aviary.TaskDataset):
            self._dataset = self._source(**self._options)
            with contextlib.suppress(TypeError):
                self.num_tasks = len(self._dataset)
        self._shares_envs = bool(self.num_tasks) and self._new_env(0) is self._new_env(0)

    def identity(self) -> object:
        kind = self._source.__module__, self._source.__qualname__
        return [kind, by_content(self._options), self.num_tasks, self._tool_format, self.max_steps]

    async def reset(self, task: int, seed: int) -> TimeStep[None]:
        self._env = copy.deepcopy(self._new_env(task)) if self._shares_envs else self._new_env(task)
        messages, tools = await self._env.reset()
        self._offered = tuple(map(_read_tool, tools))
        return TimeStep(chat.observation(list(map(_read_message, messages)), self._offered))

    async def step(self, action: Action) -> TimeStep[None]:
        reply = chat.Reply(action, self._offered, self._tool_format)
        tools = getattr(self._env, "tools", ())
        for tool in tools:
            if not isinstance(tool._tool_fn, _OnThisThread):
                tool._tool_fn = _OnThisThread(_guarded(tool._tool_fn))
        calls, refusals = _one_answer_only(reply.calls, tools)
        try:
            messages, reward, done, truncated = await self._env.step(_write_reply(reply.text, calls))
        except Exception:
            # Aviary checks no arguments, and lets a tool's exception out. Only its schema can say who is at fault.
            if not any(problems := list(map(self._problem_with, reply.calls))):
                raise
            texts = [f"Error: {problem or 'no result, as another call was invalid'}" for problem in problems]
            answers = map(functools.partial(chat.tool_message, is_error=True), reply.calls, texts)
            return TimeStep(reply.observation(answers))
        kind = RewardType.OUTCOME if done else RewardType.STEP
        return TimeStep(
            reply.observation([*map(_read_message, messages), *refusals]),
            rewards=SignalBundle([Signal("reward", kind, reward)]),
            terminated=done,
            truncated=truncated,
        )

    async def close(self) -> None:
        if self._env is not None:
            await self._env.close()

    def _new_env(self, task: int) -> Any:
        if self._dataset is None:
            return self._source(**self._options)
        return self._dataset.get_new_env_by_idx(task) if self.num_tasks else self._dataset.get_new_env()

    def _problem_with(self, call: ToolCall) -> str | None:
        schema = next((tool.parameters for tool in self._offered if tool.name == call.name), None)
        if call.error is not None or schema is None:
            return "there is no such tool, or the call could not be read"
        problem = schemas.problem_with(call.arguments, {"additionalProperties": False, **schema})
        return problem and f"invalid arguments. {problem}"


class _OnThisThread:
    """Aviary runs plain tools in threads, where calls race, and draw from other episodes' `random`."""

    __wrapped__: Callable[..., Any]

    def __init__(self, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function)
        self.__signature__ = inspect.signature(function)

    async def __call__(self, /, **arguments: Any) -> Any:
        return await settled(self.__wrapped__(**arguments))


def _is_gsm8ks(function: Any, name: str) -> bool:
    """By the function and not by the id, as other people's datasets use aviary's calculator too."""
    return getattr(function, "__module__", None) == "aviary.envs.gsm8k.env" and function.__name__ == name


def _guarded(function: Any) -> Any:
    if _is_gsm8ks(function, "calculator"):
        from envwire_adapters.aviary.gsm8k import BoundedCalculator

        return BoundedCalculator(function)
    return function


def _one_answer_only(calls: list[ToolCall], tools: Iterable[Any]) -> tuple[list[ToolCall], list[Message]]:
    """The calls to run, and results for the rest. The library pays for each guess of a turn, and for each repeat."""
    names = {tool.info.name for tool in tools if _is_gsm8ks(tool._tool_fn, "submit_answer")}
    later = [number for number, call in enumerate(calls) if call.name in names and call.error is None][1:]
    refusals = [chat.tool_message(calls[number], _ANSWERED, is_error=True) for number in later]
    return [call for number, call in enumerate(calls) if number not in later], refusals


def _write_reply(text: str, calls: list[ToolCall]) -> Any:
    if not calls:
        return aviary.Message(role="assistant", content=text)
    asked = [
        {"id": call.id, "function": {"name": _UNREADABLE if call.error else call.name, "arguments": call.arguments}}
        for call in calls
    ]
    return aviary.ToolRequestMessage(content=text or None, tool_calls=asked)


def _read_message(message: Any) -> Message:
    dumped: Message = message.model_dump(exclude_none=True)
    return dumped


def _read_tool(tool: Any) -> Tool:
    info = tool.info
    return Tool(info.name, info.description, info.parameters.model_dump() if info.parameters else {"type": "object"})
