"""A model behind OpenAI's chat completions, as vLLM, SGLang and llama.cpp also serve them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated, Any, ClassVar

import msgspec
import openai

from envwire.agents.endpoint import EndpointPolicy, RequestFailed
from envwire.agents.policy import Reply
from envwire.agents.translation import parts_of, tool_call_of
from envwire.conversation import Message, Tool
from envwire.tools import to_openai
from envwire.wire import valid_text

_NO_ACCOUNT: dict[str, Any] = {"OpenAI-Organization": openai.Omit(), "OpenAI-Project": openai.Omit()}


class _Message(msgspec.Struct):
    content: str | list[dict[str, Any]] | None = None
    refusal: str | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None
    tool_calls: list[dict[str, Any]] | None = None


class _Token(msgspec.Struct):
    logprob: float


class _Logprobs(msgspec.Struct):
    content: list[_Token] | None = None


class _Choice(msgspec.Struct):
    message: _Message
    finish_reason: str | None = None
    logprobs: _Logprobs | None = None
    token_ids: list[int] | None = None


class _Usage(msgspec.Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class _Completion(msgspec.Struct):
    choices: Annotated[list[_Choice], msgspec.Meta(min_length=1)]
    usage: _Usage | None = None
    prompt_token_ids: list[int] | None = None


class OpenAIPolicy(EndpointPolicy):
    """With vLLM, `return_token_ids=True, logprobs=True` fill each step's ids and log-probabilities."""

    sdk: ClassVar[Any] = openai
    own_url = "https://api.openai.com/v1"
    path = "/chat/completions"
    variables = "OPENAI"
    fills_context = True

    def _connect(self, **settings: Any) -> openai.AsyncOpenAI:
        return openai.AsyncOpenAI(default_headers=None if self._is_vendor else _NO_ACCOUNT, **settings)

    def _write(self, messages: list[Message], tools: Sequence[Tool], max_tokens: int | None) -> dict[str, Any]:
        body: dict[str, Any] = {"messages": messages}
        if tools:
            body["tools"] = [to_openai(tool) for tool in tools]
        if max_tokens:  # OpenAI's reasoning models refuse the older name, and some other servers ignore the newer.
            body["max_completion_tokens" if self._is_vendor else "max_tokens"] = max_tokens
        return body

    def _read(self, answer: object) -> Reply:
        completion = msgspec.convert(answer, _Completion)
        choice, usage = completion.choices[0], completion.usage or _Usage()
        if choice.finish_reason in ("abort", "error"):
            raise RequestFailed(self._told(f"broke off its reply ({choice.finish_reason})"))
        message = choice.message
        text = "".join(part["text"] for part in parts_of(message.content) if part.get("type") == "text")
        return Reply(
            valid_text(text or message.refusal or ""),
            tool_calls=[tool_call_of(call) for call in message.tool_calls or ()],
            reasoning=valid_text(message.reasoning or message.reasoning_content or ""),
            finish_reason=choice.finish_reason,
            prompt_tokens=usage.prompt_tokens,
            response_tokens=usage.completion_tokens,
            prompt_ids=completion.prompt_token_ids or [],
            response_ids=choice.token_ids or [],
            logprobs=[token.logprob for token in (choice.logprobs and choice.logprobs.content) or ()],
        )
