"""A model behind Anthropic's messages API."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any, ClassVar

import anthropic
import msgspec

from envwire.agents.endpoint import EndpointPolicy
from envwire.agents.policy import Reply
from envwire.agents.translation import parts_of, tool_call_of
from envwire.conversation import Message, Tool, ToolCall
from envwire.tools import to_anthropic
from envwire.wire import valid_text

Block = dict[str, Any]

_DEFAULT_MAX_TOKENS = 8192  # The API has none.
_NOTHING: Block = {"type": "text", "text": "(empty)"}  # The API refuses an empty message.
_FINISH_REASONS: dict[str | None, str] = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "tool_use": "tool_calls",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
}


class _Usage(msgspec.Struct):
    input_tokens: int
    output_tokens: int
    cache_creation_input_tokens: int | None = None
    cache_read_input_tokens: int | None = None


class _Answer(msgspec.Struct):
    content: list[Block]
    usage: _Usage
    stop_reason: str | None = None

    def blocks(self, *kinds: str) -> list[Block]:
        return [block for block in self.content if block.get("type") in kinds]


class AnthropicPolicy(EndpointPolicy):
    sdk: ClassVar[Any] = anthropic
    own_url = "https://api.anthropic.com"
    path = "/v1/messages"
    variables = "ANTHROPIC"
    fills_context = False

    def _connect(self, **settings: Any) -> anthropic.AsyncAnthropic:
        return anthropic.AsyncAnthropic(**settings)

    def _write(self, messages: list[Message], tools: Sequence[Tool], max_tokens: int | None) -> dict[str, Any]:
        system: list[Block] = []
        turns: list[Message] = []
        for message in messages:
            role = "assistant" if message["role"] == "assistant" else "user"
            if message["role"] in ("system", "developer"):
                system += _content(message)
            elif turns and turns[-1]["role"] == role:  # The results of one turn's calls must share a message.
                turns[-1]["content"] += _blocks(message)
            else:
                turns.append({"role": role, "content": _blocks(message) or [_NOTHING]})
        optional = {"system": system, "tools": [to_anthropic(tool) for tool in tools]}
        given = {name: value for name, value in optional.items() if value}
        return {"messages": turns, "max_tokens": max_tokens or _DEFAULT_MAX_TOKENS, **given}

    def _read(self, answer: object) -> Reply:
        read = msgspec.convert(answer, _Answer)
        usage = read.usage
        cached = (usage.cache_creation_input_tokens or 0) + (usage.cache_read_input_tokens or 0)
        return Reply(
            valid_text("".join(block["text"] for block in read.blocks("text"))),
            tool_calls=[_tool_call(block) for block in read.blocks("tool_use")],
            reasoning=valid_text("".join(block["thinking"] for block in read.blocks("thinking"))),
            signed_reasoning=read.blocks("thinking", "redacted_thinking"),
            finish_reason=_FINISH_REASONS.get(read.stop_reason, read.stop_reason),
            prompt_tokens=usage.input_tokens + cached,
            response_tokens=usage.output_tokens,
        )


def _blocks(message: Message) -> list[Block]:
    if message["role"] == "tool":
        return [{"type": "tool_result", "tool_use_id": message["tool_call_id"], "content": _content(message)}]
    return [*message.get("signed_reasoning", ()), *_content(message), *map(_tool_use, message.get("tool_calls", ()))]


def _content(message: Message) -> list[Block]:
    parts = (part for part in parts_of(message.get("content")) if part["type"] != "text" or part["text"].strip())
    return [_image(part["image_url"]["url"]) if part["type"] == "image_url" else part for part in parts]


def _image(url: str) -> Block:
    if not url.startswith("data:"):
        return {"type": "image", "source": {"type": "url", "url": url}}
    media_type, _, data = url.removeprefix("data:").partition(";base64,")
    return {"type": "image", "source": {"type": "base64", "media_type": media_type, "data": data}}


def _tool_call(block: Block) -> ToolCall:
    return tool_call_of({"id": block["id"], "function": {"name": block["name"], "arguments": block["input"]}})


def _tool_use(call: Message) -> Block:
    function = call["function"]
    return {"type": "tool_use", "id": call["id"], "name": function["name"], "input": json.loads(function["arguments"])}
