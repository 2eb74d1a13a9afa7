"""Turns in the form that static/transcript.js draws.

Free-form values go as JSON text, since JavaScript would round their large integers.
"""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import Any

from envwire.conversation import Action, Message, Observation
from envwire.signals import SignalBundle

View = dict[str, Any]


def as_text(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, indent=2) if value else ""


def action_view(action: Action) -> View:
    calls = [
        {"name": call.name, "arguments": as_text(call.arguments), "error": call.error} for call in action.tool_calls
    ]
    return {"text": action.text, "calls": calls}


def signal_views(rewards: SignalBundle) -> list[View]:
    return [
        {
            "name": signal.name,
            "type": signal.reward_type.value,
            "reward": signal.reward,
            "weight": signal.weight,
            "feedback": signal.feedback,
        }
        for signal in rewards.signals
    ]


def observation_views(observation: Observation) -> list[View]:
    """What the environment said in this turn alone."""
    if observation.said:
        return message_views(map(json.loads, observation.said))
    views: list[View] = [
        {"role": "tool", "name": result.name, "text": result.content, "isError": result.is_error}
        for result in observation.tool_results
    ]
    if observation.text or observation.images:
        images = [image.data_url for image in observation.images]
        views.append({"role": "user", "text": observation.text, "images": images})
    return views


def message_views(messages: Iterable[Message]) -> list[View]:
    views = []
    for message in messages:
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
        views.append({"role": str(message.get("role")), "text": "\n".join(filter(None, texts)), "images": images})
    return views
