"""Calls whose arguments are JSON: Hermes, Llama 3, Mistral, DeepSeek V3 and Harmony."""

from __future__ import annotations

import re
from typing import Any

from envwire.tools.cursor import JSON_STRING, Unreadable
from envwire.tools.literals import from_json, take_json
from envwire.tools.reply import NAME, Reply

_NEXT_OBJECT = re.compile(r"[\s,;]*(?=\{\s*\"(?:name|type|id|function|arguments|parameters)\")")
_SCALAR = re.compile(r'\s*(?:"[^"]*"|[\w.+-]+)(?=\s*[,\]])')
_STRING = re.compile(rf"\s*{JSON_STRING}")
_FENCE = re.compile(r"\s*```(?:json)?")
_LEFTOVER = re.compile(r'\s*(?:\}|,\s*"[^"]{0,128}"\s*:)')

_HEAD = rf'\s*\{{\s*(?:"type"\s*:\s*"function"\s*,\s*)?"name"\s*:\s*"({NAME})"'
_NAMED = re.compile(rf'{_HEAD}(\s*,\s*"(?:parameters|arguments)")?')
_ARGUMENTS_FIRST = re.compile(r'\s*\{\s*"(?:parameters|arguments)"\s*:\s*\{')
_NAME = re.compile(NAME)
_MISTRAL_NAME = re.compile(rf"\s*({NAME})(?:\[CALL_ID\]\w*)?(?:\s*\[ARGS\])?")
_DEEPSEEK_NAME = re.compile(
    rf"\s*(?:function<\uff5ctool\u2581sep\uff5c>(?=\w))?({NAME})(?:<\uff5ctool\u2581sep\uff5c>)?"
)

_HARMONY_HEADER = re.compile(r"((?:[\w .:=/-]|<\|(?:channel|constrain)\|>){0,400})(<\|message\|>)?")
_HARMONY_RECIPIENT = re.compile(rf"\bto=(?!assistant\b)(?:functions\.)?({NAME})")
_HARMONY_END = re.compile(r"<\|end\|>")


def read_objects(reply: Reply) -> None:
    """`{"name": "f", "arguments": {...}}`: one, several in a row, or a list of them."""
    is_fenced = reply.take(_FENCE)
    reply.read_calls(_object, _NEXT_OBJECT)
    if is_fenced:
        reply.take(_FENCE)


def sees_object(reply: Reply) -> bool:
    """Whether unmarked JSON is a call, and not an answer such as `{"name": "Ada", "born": 1815}`."""
    if head := reply.sees(_NAMED):
        return head[2] is not None or head[1] in reply.schemas
    return reply.sees(_ARGUMENTS_FIRST) is not None


def read_mistral(reply: Reply) -> None:
    """After `[TOOL_CALLS]`: `f[ARGS]{...}`, `f{...}` or a list of objects."""

    def named(reply: Reply) -> Any:
        reply.name = reply.expect(_MISTRAL_NAME, "a tool's name")[1]
        return take_arguments(reply)

    if reply.sees(_MISTRAL_NAME):
        reply.read_call(named)
    else:
        read_objects(reply)


def read_deepseek(reply: Reply) -> None:
    """V3 has `function`, a separator, the name and fenced JSON. V3.1 has the name, a separator and JSON."""

    def named(reply: Reply) -> Any:
        reply.name = reply.expect(_DEEPSEEK_NAME, "a tool's name")[1]
        reply.take(_FENCE)
        arguments = take_arguments(reply)
        reply.take(_FENCE)
        return arguments

    reply.read_call(named)


def read_harmony(reply: Reply) -> None:
    """A message's header. One with a recipient is a call, and the analysis channel is reasoning."""

    def addressed(reply: Reply) -> Any:
        reply.name = name
        return take_arguments(reply)

    header, has_body = reply.expect(_HARMONY_HEADER, "a header").groups()
    if recipient := _HARMONY_RECIPIENT.search(header):
        name = recipient[1]
        reply.read_call(addressed)
    elif has_body and "analysis" in header:
        reply.said.append(f"<think>{reply.take_until(_HARMONY_END)}</think>")
    elif not has_body:
        reply.said.append(header)


def take_arguments(reply: Reply) -> Any:
    """A JSON object, or a string that holds one."""
    string = reply.take_string(_STRING)
    return from_json(string) if string else _take_whole(reply)


def _take_whole(reply: Reply) -> Any:
    value = take_json(reply)
    if reply.sees(_LEFTOVER):  # The object closed early, so some of its arguments may lie outside it.
        raise Unreadable("it has a closing brace too many")
    return value


def _object(reply: Reply) -> Any:
    if head := reply.sees(_NAMED):
        reply.name = head[1]
    call = None if reply.take(_SCALAR) else _take_whole(reply)
    if isinstance(call, dict) and isinstance(call.get("function"), dict):
        call = call["function"]
    if not (isinstance(call, dict) and isinstance(call.get("name"), str) and _NAME.fullmatch(call["name"])):
        raise Unreadable('expected an object with a tool\'s "name" and its "arguments"')
    reply.name = call["name"]
    if "arguments" in call or "parameters" in call:
        return call.get("arguments", call.get("parameters"))
    if call.keys() - {"name", "id", "type"}:
        raise Unreadable('expected the arguments in an object under "arguments"')
    return {}
