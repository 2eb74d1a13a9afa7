"""What a chat template writes around a model's replies, found by rendering small conversations with it."""

from __future__ import annotations

import contextlib
import copy
import json
import secrets
from collections.abc import Callable, Sequence
from typing import Any

from envwire.conversation import Message, Tool, ToolCall
from envwire.errors import InvalidRequest
from envwire.tools import to_openai
from envwire.training.vocabulary import Tokenizer, Vocabulary

_REPLY, _THOUGHT, _RESULT = (f"{word}{secrets.token_hex(8)}" for word in ("reply", "thought", "result"))
_QUESTION = {"role": "user", "content": "?"}
_SILENCE = {"role": "user", "content": ""}
_ANSWER = {"role": "assistant", "content": _REPLY}
_TOOL = Tool(f"tool{secrets.token_hex(8)}", "A tool.", {"type": "object", "properties": {}})
_CALL = ToolCall(name=_TOOL.name, arguments={"text": _REPLY})
_TOOL_RESULT = {"role": "tool", "content": _RESULT}
# Models stop on these, but their templates do not close a plain reply with them.
_OTHER_STOPS = ("<|call|>", "<|eom_id|>", "<|endoftext|>", "<|observation|>", "<|user|>", "<|tool_response>")


class ChatTemplate:
    """A tokenizer's chat template. `options` go to `apply_chat_template`, as `enable_thinking=False` does."""

    def __init__(self, tokenizer: Tokenizer, **options: Any) -> None:
        tokenizer = getattr(tokenizer, "tokenizer", tokenizer)  # A processor holds one.
        source = options.get("chat_template") or tokenizer.chat_template
        if not source or not tokenizer.eos_token:
            raise InvalidRequest("the tokenizer needs a `chat_template` and an `eos_token`; set the one that it lacks")
        self._tokenizer, self._options = tokenizer, options
        self.vocabulary = vocabulary = Vocabulary(tokenizer, str(source))

        closing = vocabulary.encode(self._after_reply([_QUESTION, _ANSWER], generate=False), continues=True)
        self._terminators = vocabulary.control_ids.intersection(closing)
        others = (vocabulary.controls[token] for token in _OTHER_STOPS if token in vocabulary.controls)
        self.stop_ids = self._terminators.union([vocabulary.eos_id], others)
        """The tokens on which a reply may end."""

        self._write_arguments: Callable[[dict[str, Any]], object] = dict
        if not self._shows_calls(1):  # Some templates want arguments as JSON text.
            self._write_arguments = json.dumps
        self.has_tool_role = self._shows_calls(1)
        """Without one, the results of tools come in a user message."""
        self._has_parallel_calls = self._shows_calls(2)
        self._has_system_role = _RESULT in self._try_render([{"role": "system", "content": _RESULT}, _QUESTION])
        self.lists_tools = _TOOL.name in self._try_render([_QUESTION], [_TOOL])
        self.rewrites_after = {"user": self._rewrites([], _QUESTION), "tool": self._rewrites([_CALL], _TOOL_RESULT)}
        """For each role, whether its message changes what came before, as by dropping earlier reasoning."""

    def opening(self, messages: Sequence[Message]) -> list[Message]:
        """An episode's first messages, ready for `prompt`."""
        first, *rest = [self._with_arguments(text_only(message)) for message in messages] or [_SILENCE]
        if first["role"] == "system" and rest and not self._has_system_role:
            second = rest.pop(0)
            first = second | {"content": f"{first['content']}\n\n{second['content']}"}
        return [self.vocabulary.quote(message, instructions=True) for message in (first, *rest)]

    def exchange(self, text: str, calls: Sequence[ToolCall], answers: Sequence[Message]) -> list[Message]:
        """A reply and the environment's answers to it, ready for `prompt`."""
        answers = [text_only(message) for message in answers] or [_SILENCE]
        if calls and self.has_tool_role:
            messages = self._tool_exchange(text, calls, answers, parallel=self._has_parallel_calls)
        else:
            messages = [{"role": "assistant", "content": text}, *_without_tool_role(answers)]
        return list(map(self.vocabulary.quote, messages))

    def prompt(self, messages: Sequence[Message], tools: Sequence[Tool] = ()) -> list[int]:
        """The tokens from which the model replies to a whole conversation."""
        return self.vocabulary.encode(self._render(messages, tools))

    def bridge(self, reply: Sequence[int], calls: Sequence[ToolCall], answers: Sequence[Message]) -> list[int]:
        """The tokens between one sampled reply and the next. Their cost is independent of the conversation's length."""
        calls = [ToolCall(name=call.name, arguments=_CALL.arguments) for call in calls if self.has_tool_role]
        text = self._after_reply([_QUESTION, *self.exchange("" if calls else _REPLY, calls, answers)])
        ids = self.vocabulary.encode(text, continues=True)
        if calls:  # What is left of the stand-in call goes.
            ids = ids[next((at for at, id in enumerate(ids) if id in self.stop_ids), 0) :]
        return ids[self._already_sampled(reply, ids) :]

    def _with_arguments(self, message: Message) -> Message:
        """An opening may hold earlier calls. OpenAI's form has their arguments as JSON text, and few templates do."""
        if not message.get("tool_calls"):
            return message
        message = copy.deepcopy(message)
        for function in (call["function"] for call in message["tool_calls"]):
            if isinstance(function["arguments"], str):
                with contextlib.suppress(ValueError):
                    function["arguments"] = self._write_arguments(json.loads(function["arguments"]))
        return message

    def _already_sampled(self, reply: Sequence[int], bridge: list[int]) -> int:
        """How many of a bridge's tokens the model wrote itself, in closing its reply."""
        for count in (3, 2, 1):
            if list(reply[-count:]) == bridge[:count] and reply[-1] in self.vocabulary.control_ids:
                return count
        # One way to end a turn stands for another, as gpt-oss's <|return|> does for <|end|>. GLM has only role marks.
        ends_otherwise = reply[-1] in self.stop_ids and self._terminators and bridge[0] in self.vocabulary.control_ids
        return 1 if ends_otherwise else 0

    def _tool_exchange(
        self, text: str, calls: Sequence[ToolCall], answers: Sequence[Message], *, parallel: bool
    ) -> list[Message]:
        ids = [f"call{number:05}" for number in range(len(calls))]  # Mistral insists on nine characters.
        written = [
            {
                "id": id,
                "type": "function",
                "function": {"name": call.name, "arguments": self._write_arguments(call.arguments)},
            }
            for id, call in zip(ids, calls, strict=True)
        ]
        headers = ({"tool_call_id": id, "name": call.name} for id, call in zip(ids, calls, strict=True))
        return [
            {"role": "assistant", "content": text, "tool_calls": written if parallel else written[:1]},
            *(answer | next(headers, {}) if answer["role"] == "tool" else answer for answer in answers),
        ]

    def _shows_calls(self, count: int) -> bool:
        exchange = self._tool_exchange("", [_CALL] * count, [_TOOL_RESULT] * count, parallel=True)
        _, call, rest = self._try_render([_QUESTION, *exchange]).rpartition(_REPLY)
        return bool(call) and _RESULT in rest

    def _rewrites(self, calls: Sequence[ToolCall], answer: Message) -> bool:
        reply, *answers = self.exchange("", calls, [answer])
        inline = reply | {"content": f"<think>\n{_THOUGHT}\n</think>\n\n{_REPLY}"}
        apart = reply | dict.fromkeys(("reasoning_content", "reasoning", "thinking"), _THOUGHT)
        for thoughtful in (inline, apart):
            # DeepSeek's strips it even from the last reply, and Llama's shows no text at all beside a call.
            is_plain = thoughtful is inline and not calls
            counts = is_plain or _THOUGHT in self._try_render([_QUESTION, thoughtful], generate=False)
            if counts and _THOUGHT not in self._try_render([_QUESTION, thoughtful, *answers]):
                return True
        first, later = (self._try_render([_QUESTION, *rest], [_TOOL]) for rest in ([], [inline, *answers]))
        return not later.startswith(first)

    def _after_reply(self, messages: Sequence[Message], *, generate: bool = True) -> str:
        _, reply, rest = self._render(messages, generate=generate).rpartition(_REPLY)
        if not reply:
            raise InvalidRequest("the chat template leaves the assistant's replies out; use one that shows them")
        return rest

    def _render(self, messages: Sequence[Message], tools: Sequence[Tool] = (), *, generate: bool = True) -> str:
        schemas = self.vocabulary.quote([to_openai(tool) for tool in tools], instructions=True)
        try:
            text: str = self._tokenizer.apply_chat_template(
                list(messages), tools=schemas or None, add_generation_prompt=generate, tokenize=False, **self._options
            )
        except Exception as error:  # A template is a program, and may raise anything.
            roles = ", ".join(message["role"] for message in messages[-6:])
            raise InvalidRequest(f"the chat template refuses messages with the roles {roles}: {error}") from error
        return text

    def _try_render(self, messages: Sequence[Message], tools: Sequence[Tool] = (), *, generate: bool = True) -> str:
        try:
            return self._render(messages, tools, generate=generate)
        except InvalidRequest:
            return ""


def text_only(message: Message) -> Message:
    """The message with its content as one string. Dropping an image would train on a task that cannot be seen."""
    content = message.get("content") or ""
    if not isinstance(content, str):
        if any(part["type"] != "text" for part in content):
            raise InvalidRequest("envwire.training takes only text; have the environment observe without images")
        content = "".join(part["text"] for part in content)
    return message | {"content": content}


def _without_tool_role(answers: list[Message]) -> list[Message]:
    if all(answer["role"] != "tool" for answer in answers):
        return answers
    texts = [
        f"<tool_response>\n{answer['content']}\n</tool_response>" if answer["role"] == "tool" else answer["content"]
        for answer in answers
    ]
    return [{"role": "user", "content": "\n".join(texts)}]
