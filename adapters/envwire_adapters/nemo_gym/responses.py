"""NeMo Gym writes conversations in the form of OpenAI's Responses API."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from envwire import EnvironmentFailed
from envwire.conversation import Message
from envwire_adapters import chat

Item = dict[str, Any]


def response_with(output: list[Item]) -> Item:
    required = {"id": "response", "created_at": 0, "model": "policy", "object": "response"}
    return required | {"parallel_tool_calls": True, "tool_choice": "auto", "tools": [], "output": output}


def write_reply(reply: chat.Reply) -> list[Item]:
    content = [{"type": "output_text", "text": reply.text, "annotations": []}]
    said: list[Item] = [{"type": "message", "id": "message", "role": "assistant", "content": content}]
    calls: list[Item] = [
        {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": chat.arguments_json(call)}
        for call in reply.calls
    ]
    return said + calls if reply.text or not calls else calls


def read_input(request: dict[str, Any]) -> Iterator[Message]:
    if request.get("instructions"):
        yield {"role": "system", "content": request["instructions"]}
    for item in as_user(request["input"]) if isinstance(request["input"], str) else request["input"]:
        if item.get("type") == "function_call":
            function = {"name": item["name"], "arguments": item["arguments"]}
            call = {"id": item["call_id"], "type": "function", "function": function}
            yield {"role": "assistant", "content": "", "tool_calls": [call]}
        elif item.get("type") == "function_call_output":
            yield {"role": "tool", "tool_call_id": item["call_id"], "content": _read_content(item["output"])}
        elif item.get("type") != "reasoning":
            yield {"role": item["role"], "content": _read_content(item["content"])}


def _read_content(content: str | list[Item]) -> str | list[Item]:
    return content if isinstance(content, str) else list(map(_read_part, content))


def _read_part(part: Item) -> Item:
    if part["type"] == "input_image":
        return {"type": "image_url", "image_url": {"url": part["image_url"]}}
    if "text" not in part:
        raise EnvironmentFailed(f"the task holds an {part['type']}, and an observation has only text and images")
    return {"type": "text", "text": part["text"]}


def as_user(text: str | None) -> list[Message]:
    return [{"role": "user", "content": text}] if text else []
