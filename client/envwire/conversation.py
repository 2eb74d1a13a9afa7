"""What a policy and an environment say to each other: actions and observations."""

from __future__ import annotations

import base64
import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, ClassVar, cast

Message = dict[str, Any]
"""One message in OpenAI's chat form."""


@dataclass(frozen=True)
class Image:
    data: bytes = field(repr=False)
    media_type: str = "image/png"

    @property
    def data_url(self) -> str:
        return f"data:{self.media_type};base64,{base64.b64encode(self.data).decode()}"


@dataclass(frozen=True)
class Tool:
    """A function that the policy may call. `parameters` is a JSON Schema."""

    name: str
    description: str = ""
    parameters: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class ToolCall:
    """A call of a tool. `error` is set where it could not be read from the model's text."""

    id: str = ""
    name: str = ""
    arguments: dict[str, Any] = field(default_factory=dict)
    error: str | None = None


@dataclass(frozen=True)
class ToolResult:
    call_id: str
    name: str
    content: str
    is_error: bool = False


@dataclass(frozen=True)
class Action:
    """What the policy does in one turn."""

    text: str = ""
    tool_calls: tuple[ToolCall, ...] = ()

    def __post_init__(self) -> None:
        if type(self.tool_calls) is not tuple:
            object.__setattr__(self, "tool_calls", tuple(self.tool_calls))


class _Transcript:
    """Builds `Observation.messages` when it is read, so that a step's cost is independent of its depth."""

    def __get__(self, observation: Observation | None, owner: type) -> list[Message]:
        if observation is None:
            return []
        messages = []
        for turn in observation.turns():
            if turn.action is not None:
                messages.append(assistant_message(turn.action))
            messages += environment_messages(turn)
        return messages

    def __set__(self, observation: Observation, messages: Iterable[Message]) -> None:
        vars(observation)["said"] = tuple(map(json.dumps, messages))


@dataclass(frozen=True)
class Observation:
    """What the policy sees.

    `text`, `images` and `tool_results` belong to this turn, `prompt` is the episode's opening text, and
    `messages` is a new list of the whole conversation. An environment gives only this turn, and sets
    `messages` only where one user message will not do, as for a system prompt.
    """

    text: str = ""
    prompt: str = ""
    messages: list[Message] = field(default_factory=list, repr=False, hash=False)
    images: tuple[Image, ...] = ()
    tools: tuple[Tool, ...] = field(default=(), hash=False)
    tool_results: tuple[ToolResult, ...] = ()

    # An episode's history is this chain, which its branches share. These are set for each instance, and
    # are no fields, so that comparing and printing do not follow it.
    previous: ClassVar[Observation | None] = None
    action: ClassVar[str | Action | None] = None
    depth: ClassVar[int] = 0
    said: ClassVar[tuple[str, ...]] = ()  # This turn's own messages as JSON, where it has any.

    def turns(self, since: int = 0) -> list[Observation]:
        """The episode's observations from depth `since` to this one, each with the `action` before it."""
        turns: list[Observation] = []
        turn: Observation | None = self
        while turn is not None and turn.depth >= since:
            turns.append(turn)
            turn = turn.previous
        return turns[::-1]

    def __reduce__(self) -> tuple[Any, ...]:
        # Clearing the depth's lowest bit names an ancestor that neighbours share: pickle recurses only
        # log(n) deep, and all n states of an episode take n log(n) space instead of n squared.
        turns = self.turns(since=self.depth & (self.depth - 1))
        ancestor = turns.pop(0) if self.depth else None
        return _link, (ancestor, [vars(turn) | {"previous": None} for turn in turns])


Observation.messages = cast(Any, _Transcript())


def _link(observation: Observation | None, turns: list[dict[str, Any]]) -> Observation | None:
    for attributes in turns:
        previous, observation = observation, object.__new__(Observation)
        vars(observation).update(attributes, previous=previous)
    return observation


def assistant_message(action: str | Action) -> Message:
    """The action as a chat message."""
    if isinstance(action, str):
        return {"role": "assistant", "content": action}
    message: Message = {"role": "assistant", "content": action.text}
    if action.tool_calls:
        message["tool_calls"] = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": json.dumps(call.arguments, ensure_ascii=False)},
            }
            for call in action.tool_calls
        ]
    return message


def environment_messages(turn: Observation) -> list[Message]:
    """What the environment said in this turn alone, as chat messages."""
    if turn.said:
        return [json.loads(message) for message in turn.said]
    messages: list[Message] = [
        {"role": "tool", "tool_call_id": result.call_id, "content": result.content} for result in turn.tool_results
    ]
    if turn.images:
        pictures = [{"type": "image_url", "image_url": {"url": image.data_url}} for image in turn.images]
        messages.append({"role": "user", "content": [{"type": "text", "text": turn.text}, *pictures]})
    elif turn.text:
        messages.append({"role": "user", "content": turn.text})
    return messages
