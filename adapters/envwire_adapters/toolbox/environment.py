"""The base classes for environments with tools."""

from __future__ import annotations

import functools
import inspect
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from dataclasses import replace
from typing import Any, Generic, TypeVar

from envwire import (
    Action,
    Environment,
    EnvironmentFailed,
    InvalidRequest,
    LiveEnvironment,
    Observation,
    RewardType,
    Signal,
    SignalBundle,
    TimeStep,
    Tool,
    hints,
)
from envwire.environment import BaseEnvironment, only_penalties
from envwire.tools import FORMATS, parse_tool_calls
from envwire_adapters.grading import without_reasoning
from envwire_adapters.toolbox.functions import Handler, handler_for, handlers_in
from envwire_adapters.toolbox.turn import CALLS_PER_TURN, Turn, settled
from envwire_adapters.toolbox.usage import MONITORS, Usage, monitors, no_usage

State = TypeVar("State")
Verdict = bool | float | TimeStep[Any]
Episode = dict[str, Any]
"""The author's `state`, and the `usage` so far."""

_NO_ANSWER = "?"


class _AsyncIfNeeded:
    """A coroutine method that is a plain one where nothing is `async`, as a worker runs those more cheaply."""

    def __init__(self, method: Callable[..., Coroutine[Any, Any, Any]]) -> None:
        self._method = method

    def __get__(self, environment: BaseToolEnvironment[Any] | None, owner: type) -> Any:
        if environment is None:
            return self._method
        if environment.is_async:
            return functools.partial(self._method, environment)
        return functools.partial(self._run_through, environment)

    def _run_through(self, *arguments: Any) -> Any:
        work = self._method(*arguments)
        try:
            work.send(None)
        except StopIteration as finished:
            return finished.value
        work.close()
        raise EnvironmentFailed("a plain function returned something to await; define it with `async def`")


class BaseToolEnvironment(BaseEnvironment, ABC, Generic[State]):
    """Define `start` and `grade`, and mark methods with `@tool` or list plain `functions`.

    A reply with no call, or a terminal tool, ends the episode. A tool that has an argument named `state` gets
    the episode's state there, and may change it in place.
    """

    functions: Sequence[Callable[..., Any]] = ()
    tool_format: str = "auto"
    """How calls are written in an action's text: one of `envwire.tools.FORMATS`."""
    max_steps: int | None = 10
    signals: Sequence[str] = ("correctness",)
    truncation_pays = False

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        if "tools" in vars(cls):
            raise InvalidRequest(f"{cls.__name__} sets `tools`, which is derived; list its tools as `functions`")
        cls.signals = tuple(dict.fromkeys((*cls.signals, *MONITORS)))

    @abstractmethod
    def start(self, task: int, seed: int) -> TimeStep[State] | Awaitable[TimeStep[State]]:
        """The opening observation, with the episode's state as `hidden`."""

    @abstractmethod
    def grade(self, state: State, answer: str) -> Verdict | Awaitable[Verdict]:
        """Judge the last reply or the terminal tool's result: right or wrong, a score, or a whole `TimeStep`."""

    def list_handlers(self) -> list[Handler]:
        """Extend this for tools that are not Python functions."""
        return [*map(handler_for, self.functions), *handlers_in(type(self))]

    @functools.cached_property
    def tools(self) -> Sequence[Tool]:  # type: ignore[override]
        return tuple(handler.tool for handler in self._handlers.values())

    @functools.cached_property
    def deterministic(self) -> bool:  # type: ignore[override]
        return all(handler.traits.deterministic for handler in self._handlers.values())

    @functools.cached_property
    def is_async(self) -> bool:
        has_async_tool = any(handler.is_async for handler in self._handlers.values())
        return has_async_tool or any(map(inspect.iscoroutinefunction, (self.start, self.grade)))

    @functools.cached_property
    def _handlers(self) -> dict[str, Handler]:
        if self.tool_format not in FORMATS:
            raise hints.unknown("tool_format", str(self.tool_format), FORMATS)
        handlers: dict[str, Handler] = {}
        for handler in self.list_handlers():
            if handler.tool.name in handlers:
                raise InvalidRequest(f"two tools are named {handler.tool.name!r}; rename one with @tool(name=...)")
            handlers[handler.tool.name] = handler
        return handlers

    async def _open(self, task: int, seed: int) -> TimeStep[Any]:
        opening = await settled(self.start(task, seed))
        if not isinstance(opening, TimeStep):
            raise EnvironmentFailed(f"start must return a TimeStep, not {type(opening).__name__}")
        seen = Observation(opening.observation) if isinstance(opening.observation, str) else opening.observation
        seen = replace(seen, tools=tuple(self.tools), messages=seen.messages if seen.said else [])
        return replace(opening, observation=seen, hidden={"state": opening.hidden, "usage": no_usage()})

    async def _play(self, episode: Episode, action: Action) -> TimeStep[Any]:
        state, usage = episode["state"], episode["usage"]
        usage["turns"] += 1
        # Of the calls in a text that are past the limit, one is kept, for its result to say so.
        calls = (
            action.tool_calls
            or parse_tool_calls(action.text, self.tool_format, self.tools).tool_calls[: CALLS_PER_TURN + 1]
        )
        if not calls:
            return replace(await self._judge(state, self._answer_in(action.text), usage), hidden=episode)
        turn = Turn(self._handlers, self, state, usage)
        await turn.run(calls)
        observation = turn.observation(structured=bool(action.tool_calls))
        if turn.answer is not None:
            return replace(await self._judge(state, turn.answer, usage), observation=observation, hidden=episode)
        if usage["turns"] != self.max_steps:
            return TimeStep(observation, hidden=episode)
        # Stalling pays what a wrong answer does where that is a penalty, and otherwise nothing.
        wrong = await self._judge(state, _NO_ANSWER, usage)
        rewards = only_penalties(wrong.rewards)
        success = None if wrong.success is None else False
        return TimeStep(observation, hidden=episode, rewards=rewards, truncated=True, success=success)

    def _answer_in(self, reply: str) -> str:
        return without_reasoning(reply).strip()

    async def _judge(self, state: State, answer: str, usage: Usage) -> TimeStep[Any]:
        verdict = await settled(self.grade(state, answer))
        if not isinstance(verdict, TimeStep):
            if not hasattr(verdict, "__float__"):
                kind = type(verdict).__name__
                raise EnvironmentFailed(f"grade must return a bool, a number or a TimeStep, not {kind}")
            correctness = SignalBundle([Signal("correctness", RewardType.OUTCOME, float(verdict))])
            verdict = TimeStep("", rewards=correctness, success=verdict if isinstance(verdict, bool) else None)
        return replace(verdict, rewards=SignalBundle((*verdict.rewards.signals, *monitors(usage))), terminated=True)


class ToolEnvironment(BaseToolEnvironment[State], Environment[Episode]):
    """A pure one: all that changes is in the state, which is sealed as `hidden` is."""

    reset = _AsyncIfNeeded(BaseToolEnvironment._open)
    step = _AsyncIfNeeded(BaseToolEnvironment._play)

    def own_hidden(self, hidden: Episode) -> Any:
        return hidden["state"]


class LiveToolEnvironment(BaseToolEnvironment[State], LiveEnvironment):
    """One instance for each episode, whose state may be any object, such as a database connection."""

    @_AsyncIfNeeded
    async def reset(self, task: int, seed: int) -> TimeStep[None]:
        opening = await self._open(task, seed)
        self._episode: Any = opening.hidden
        return replace(opening, hidden=None)

    @_AsyncIfNeeded
    async def step(self, action: Action) -> TimeStep[None]:
        return replace(await self._play(self._episode, action), hidden=None)
