"""Tools for a model whose server knows nothing of them."""

from __future__ import annotations

import json
from collections.abc import Sequence

from envwire.agents.chat import with_system_prompt
from envwire.agents.policy import Policy, Reply
from envwire.agents.trajectory import Trajectory
from envwire.agents.translation import parts_of
from envwire.conversation import Message, Tool
from envwire.tools import to_openai

_INSTRUCTIONS = """You can use these tools:
<tools>
{tools}
</tools>

To use one, write the following, and wait for its result:
<tool_call>
{{"name": "the tool's name", "arguments": {{"an argument's name": "its value"}}}}
</tool_call>"""


class TextTools(Policy):
    """Describes the tools in the system prompt, and writes calls and results as text in the `hermes` format."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy

    def begin(self, trajectory: Trajectory) -> Policy:
        return TextTools(self._policy.begin(trajectory))

    async def reply(self, messages: list[Message], tools: Sequence[Tool], max_tokens: int | None) -> Reply:
        return await self._policy.reply(with_tools_as_text(messages, tools), (), max_tokens)

    async def close(self) -> None:
        await self._policy.close()


def with_tools_as_text(messages: list[Message], tools: Sequence[Tool]) -> list[Message]:
    if not tools:
        return messages
    plain: list[Message] = []
    for message in map(_as_text, messages):
        if plain and message["role"] == plain[-1]["role"] == "user":  # Many chat templates want roles to alternate.
            plain[-1] = {"role": "user", "content": _joined(plain[-1]["content"], message["content"])}
        else:
            plain.append(message)
    described = "\n".join(json.dumps(to_openai(tool), ensure_ascii=False) for tool in tools)
    return with_system_prompt(plain, _INSTRUCTIONS.format(tools=described))


def _as_text(message: Message) -> Message:
    if message["role"] == "tool":
        return {"role": "user", "content": f"<tool_response>\n{message['content']}\n</tool_response>"}
    if not message.get("tool_calls"):
        return message
    calls = [
        f'<tool_call>\n{{"name": {json.dumps(function["name"])}, "arguments": {function["arguments"]}}}\n</tool_call>'
        for function in (call["function"] for call in message["tool_calls"])
    ]
    return {"role": "assistant", "content": "\n".join(filter(None, [message.get("content"), *calls]))}


def _joined(first: str | list[Message], second: str | list[Message]) -> str | list[Message]:
    if isinstance(first, str) and isinstance(second, str):
        return f"{first}\n{second}"
    return [*parts_of(first), *parts_of(second)]
