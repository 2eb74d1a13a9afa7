"""A model that plays a part in an environment, behind an OpenAI-compatible endpoint that the user names."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from envwire import Action, EnvironmentFailed, InvalidRequest, Tool, ToolCall, Unavailable
from envwire.conversation import Message
from envwire.tools import to_openai
from envwire_adapters.grading import without_reasoning
from envwire_adapters.web import Service


class _Function(msgspec.Struct):
    name: str
    arguments: str


class _Call(msgspec.Struct):
    id: str
    function: _Function


class _Message(msgspec.Struct):
    content: str | None = None
    tool_calls: list[_Call] | None = None


class _Choice(msgspec.Struct):
    message: _Message
    finish_reason: str | None = None


class _Completion(msgspec.Struct):
    choices: list[_Choice]


class Actor:
    """`part` is for messages, as in "the oracle". They never quote the model, which knows the ground truth."""

    def __init__(
        self, part: str, base_url: str, model: str, api_key_env: str | None, request: Mapping[str, Any] | None
    ) -> None:
        key = os.environ.get(api_key_env, "").strip() if api_key_env else None
        if key == "":
            raise InvalidRequest("the variable that `api_key_env` names is not set")
        if not isinstance(request, Mapping | None):
            raise InvalidRequest("the option 'request' must be a table of fields, such as { temperature = 0 }")
        self._part = part
        self._service = Service(part, base_url, {"Authorization": f"Bearer {key}"} if key else None)
        self.settings = {"model": model, "temperature": 0, **(request or {})}

    async def ask(self, messages: Sequence[Message], tools: Sequence[Tool] = ()) -> Action:
        """Its reply, without reasoning. That has text or calls."""
        body = self.settings | {"messages": messages} | ({"tools": list(map(to_openai, tools))} if tools else {})
        reply = await self._service.send("POST", "chat/completions", body)
        if reply.status >= 500:
            raise Unavailable(f"{reply.request} with HTTP status {reply.status}")
        try:
            choice = msgspec.convert(reply.json(), _Completion).choices[0]
            calls = tuple(
                ToolCall(call.id, call.function.name, msgspec.json.decode(call.function.arguments or "{}", type=dict))
                for call in choice.message.tool_calls or ()
            )
        except (msgspec.DecodeError, IndexError):
            raise EnvironmentFailed(f"{self._part} gave no readable chat completion; check `base_url`") from None
        text = without_reasoning(choice.message.content or "").strip()
        if choice.finish_reason == "length" or not (text or calls):
            raise EnvironmentFailed(f"{self._part} gave an empty or cut reply; allow it more tokens in `request`")
        return Action(text, calls)

    async def close(self) -> None:
        await self._service.close()
