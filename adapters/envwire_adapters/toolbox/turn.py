"""Runs the tool calls of one action, and words their results."""

from __future__ import annotations

import inspect
import json
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from typing import Any

import pydantic_core

from envwire import Image, Observation, ToolCall, ToolResult, hints
from envwire_adapters.toolbox.functions import BadCall, Handler, ToolError
from envwire_adapters.toolbox.usage import Usage, count_call

CALLS_PER_TURN = 64
_NAME_CHARACTERS = 200
_began = ContextVar[float]("began")


class Turn:
    """Every call gets a result, in order. Only a fault that is not the policy's raises."""

    def __init__(self, handlers: Mapping[str, Handler], environment: object, state: object, usage: Usage) -> None:
        self._handlers, self._environment, self._state, self._usage = handlers, environment, state, usage
        self._began = time.monotonic()
        self._calls_of = Counter[str]()
        self._results: list[ToolResult] = []
        self._images: list[Image] = []
        self.answer: str | None = None
        """The result of the terminal tool, once one has run."""

    async def run(self, calls: Sequence[ToolCall]) -> None:
        for call in calls:
            try:
                handler = self._admit(call)
                content = self._as_text(await settled(self._start(handler, call)))
            except ToolError as error:
                count_call(self._usage, valid=not isinstance(error, BadCall), outcome=None)
                self._results.append(ToolResult(call.id, call.name[:_NAME_CHARACTERS], f"Error: {error}", True))
                continue
            count_call(
                self._usage, valid=True, outcome=json.dumps([call.name, call.arguments, content], sort_keys=True)
            )
            self._results.append(ToolResult(call.id, call.name, content))
            if handler.traits.terminal:
                self.answer = content

    def observation(self, *, structured: bool) -> Observation:
        """A `tool` message must answer a structured call, so calls in text are answered in a user message."""
        results, images = tuple(self._results), tuple(self._images)
        text = "\n".join(f"<tool_response>\n{result.content}\n</tool_response>" for result in results)
        said = Observation(images=images, tool_results=results) if structured else Observation(text, images=images)
        return Observation(text, messages=said.messages, images=images, tool_results=results)

    def _admit(self, call: ToolCall) -> Handler:
        if self.answer is not None:
            raise ToolError("not run, as the episode has ended")
        if len(self._results) >= CALLS_PER_TURN:
            raise ToolError(f"not run, as a turn has at most {CALLS_PER_TURN} calls")
        if call.error is not None:
            raise BadCall(f"the call could not be read: {call.error[:1000]}")
        handler = self._handlers.get(call.name)
        if handler is None:
            raise BadCall(str(hints.unknown("tool", call.name, self._handlers)))
        self._calls_of[call.name] += 1
        most = handler.traits.calls_per_turn
        if most is not None and self._calls_of[call.name] > most:
            raise ToolError(f"not run, as a turn has at most {most} calls of {call.name}")
        return handler

    def _start(self, handler: Handler, call: ToolCall) -> Any:
        token = _began.set(self._began)
        try:
            return handler.run(self._environment, self._state, call.arguments)
        finally:
            _began.reset(token)

    def _as_text(self, value: object) -> str:
        parts = value if isinstance(value, list | tuple) else [value]
        if any(isinstance(part, Image) for part in parts):
            self._images += [part for part in parts if isinstance(part, Image)]
            return "\n".join("[image]" if isinstance(part, Image) else self._as_text(part) for part in parts)
        if value is None:
            return "Done."
        return value if isinstance(value, str) else pydantic_core.to_json(value).decode()


def seconds_into_turn() -> float:
    """For a plain tool that shares the turn's time with other calls. It is 0 outside a turn."""
    now = time.monotonic()
    return now - _began.get(now)


async def settled(value: Any) -> Any:
    """The result of a function that may be `async`."""
    return await value if inspect.isawaitable(value) else value
