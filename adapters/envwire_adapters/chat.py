"""Between envwire's turns and libraries that speak in OpenAI's chat messages."""

from __future__ import annotations

import base64
import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pydantic_core

from envwire import Action, Image, Observation, Tool, ToolCall, ToolResult, hints
from envwire.conversation import Message
from envwire.tools import FORMATS, parse_tool_calls
from envwire_adapters.toolbox.turn import CALLS_PER_TURN


class Reply:
    """An action as a library takes it: text, and the calls that came with it or are written in it."""

    def __init__(self, action: Action, tools: Sequence[Tool] = (), tool_format: str = "auto") -> None:
        self.text, self._is_structured = action.text, bool(action.tool_calls)
        if tools and not action.tool_calls:
            action = parse_tool_calls(action.text, tool_format, tools)
            if action.tool_calls:
                self.text = action.text
        self.calls = [_checked(call) for call in action.tool_calls[:CALLS_PER_TURN]]
        # Each structured call needs its answer. Of those in a text, one is enough to say so.
        self._surplus = action.tool_calls[CALLS_PER_TURN : None if self._is_structured else CALLS_PER_TURN + 1]

    def observation(self, messages: Iterable[Message], tools: Sequence[Tool] = ()) -> Observation:
        """What the library's answer looks like to the policy. A tool message may have an `is_error`."""
        answers: list[Message] = []
        others: list[Message] = []
        for message in messages:
            (answers if message["role"] == "tool" else others).append(message)
        too_many = f"Error: not run, as a turn has at most {CALLS_PER_TURN} calls"
        answers += [tool_message(call, too_many, is_error=True) for call in self._surplus]
        if not answers:
            return observation(others, tools)
        results = tuple(map(self._result_of, answers))
        responses = "\n".join(f"<tool_response>\n{result.content}\n</tool_response>" for result in results)
        # A `tool` message must answer a structured call, and holds only text. The rest is said by the user.
        if self._is_structured:
            said = [{"role": "tool", "tool_call_id": one.call_id, "content": one.content} for one in results]
        else:
            said = [{"role": "user", "content": responses}]
        if pictures := [part for answer in answers for part in _parts_of(answer) if part["type"] == "image_url"]:
            others.insert(0, {"role": "user", "content": pictures})
        text = "\n\n".join(filter(None, [responses, *map(_text_of, others)]))
        images = tuple(_images_in(others))
        return Observation(text, messages=[*said, *others], images=images, tools=tuple(tools), tool_results=results)

    def _result_of(self, answer: Message) -> ToolResult:
        call_id = answer["tool_call_id"]
        name = answer.get("name") or next((call.name for call in self.calls if call.id == call_id), "")
        return ToolResult(call_id, name, _text_of(answer), answer.get("is_error", False))


def observation(messages: list[Message], tools: Sequence[Tool] = ()) -> Observation:
    """Its text is all that the messages say, so that a policy that reads only text misses no system prompt."""
    text = "\n\n".join(filter(None, map(_text_of, messages)))
    if messages == [{"role": "user", "content": text}]:
        return Observation(text, tools=tuple(tools))
    return Observation(text, messages=messages, images=tuple(_images_in(messages)), tools=tuple(tools))


def tool_message(call: ToolCall, content: Any, *, is_error: bool = False) -> Message:
    return {"role": "tool", "tool_call_id": call.id, "name": call.name, "content": content, "is_error": is_error}


def arguments_json(call: ToolCall) -> str:
    """For a call that could not be read, a text that is not JSON, so that the library gives its own answer to that."""
    return json.dumps(call.arguments) if call.error is None else "unreadable"


def checked_format(tool_format: str) -> str:
    if tool_format not in FORMATS:
        raise hints.unknown("tool_format", str(tool_format), FORMATS)
    return tool_format


def _checked(call: ToolCall) -> ToolCall:
    """The libraries' pydantic models fail on NaN, lone surrogates and deep nesting."""
    try:
        pydantic_core.from_json(json.dumps([call.name, call.arguments]), allow_inf_nan=False)
    except (ValueError, RecursionError):
        return ToolCall(call.id, error="it is nested too deeply, or is not plain JSON")
    return call


def _parts_of(message: Message) -> list[dict[str, Any]]:
    content = message.get("content")
    return content if isinstance(content, list) else [{"type": "text", "text": content or ""}]


def _text_of(message: Message) -> str:
    content = message.get("content")
    if isinstance(content, list):
        return "\n".join(part["text"] for part in content if part["type"] == "text")
    return content or ""


def _images_in(messages: Iterable[Message]) -> Iterator[Image]:
    """Pictures that are given by a link stay in the messages only."""
    for message in messages:
        for part in _parts_of(message):
            if part["type"] == "image_url" and (url := part["image_url"]["url"]).startswith("data:"):
                media_type, _, data = url.removeprefix("data:").partition(";base64,")
                yield Image(base64.b64decode(data), media_type)
