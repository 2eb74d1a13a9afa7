"""Turns in the form that static/transcript.js draws.

Free-form values go as JSON text, since JavaScript would round their large integers.
"""

from __future__ import annotations

import json
from collections.abc import Container, Iterable, Sequence
from typing import Any

from envwire.conversation import Action, Message, Observation, ToolCall, environment_messages
from envwire.signals import Signal

View = dict[str, Any]


def as_text(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, indent=2) if value else ""


def action_view(action: Action) -> View:
    return {"text": action.text, "calls": [_call_view(call) for call in action.tool_calls]}


def signal_views(signals: Iterable[Signal]) -> list[View]:
    return [vars(signal) | {"reward_type": signal.reward_type.value} for signal in signals]


def observation_views(observation: Observation, calls: Sequence[ToolCall]) -> list[View]:
    """What the environment said in this turn alone."""
    failed = {result.call_id for result in observation.tool_results if result.is_error}
    return message_views(environment_messages(observation), calls, failed)


def message_views(messages: Iterable[Message], calls: Sequence[ToolCall], failed: Container[str]) -> list[View]:
    """The answer to an action with these `calls`, of which those with an id in `failed` gave an error."""
    names = {call.id: call.name for call in calls}
    views = []
    for message in messages:
        view = _content_view(message)
        if isinstance(call_id := message.get("tool_call_id"), str):
            view |= {"name": names.get(call_id), "isError": call_id in failed}
        views.append(view)
    return views


def _content_view(message: Message) -> View:
    content = message.get("content") or ""
    texts, images = [], []
    for part in content if isinstance(content, list) else [content]:
        match part:
            case str(text) | {"type": "text", "text": str(text)}:
                texts.append(text)
            case {"type": "image_url", "image_url": {"url": str(url)}} if url.startswith("data:"):
                images.append(url)
            case _:  # Such as an image's address, which the pages never fetch.
                texts.append(as_text(part))
    texts.append(as_text(message.get("tool_calls")))
    return {"role": str(message.get("role")), "text": "\n".join(filter(None, texts)), "images": images}


def _call_view(call: ToolCall) -> View:
    arguments = [
        f"{name}:\n{value}"  # A program is easier to read without JSON's escapes.
        if isinstance(value, str) and "\n" in value
        else f"{name}: {json.dumps(value, ensure_ascii=False)}"
        for name, value in call.arguments.items()
    ]
    return {"name": call.name, "arguments": "\n".join(arguments), "error": call.error}
