"""Calls with a pair of tags around each argument, whose value is bare text: Qwen's XML, GLM and DeepSeek V4."""

from __future__ import annotations

import re
from typing import Any

from envwire.tools.cursor import Unreadable
from envwire.tools.json_calls import take_arguments
from envwire.tools.literals import from_json, unique
from envwire.tools.reply import NAME, Reply
from envwire.tools.schemas import typed

DSML = r"\uff5cDSML\uff5c ?"
_KEY = r'[^<>"\n]{1,256}'


class _Tags:
    """How a format opens an argument, closes it, and ends a call."""

    def __init__(self, opening: str, closing: str, end: str, expected: str) -> None:
        self._opening, self._end = re.compile(rf"\s*{opening}"), re.compile(rf"\s*{end}")
        self._either = re.compile(rf"{opening}|(?P<closing>{closing})")
        self._expected = expected

    def take_arguments(self, reply: Reply) -> list[tuple[re.Match[str], str]]:
        """Each argument's opening tag and text, up to the end of the call."""
        if self._expected not in reply.value_ends:
            reply.value_ends[self._expected] = self._pair_up(reply.text, reply.at)
        value_ends = reply.value_ends[self._expected]
        arguments = []
        while not reply.take(self._end):
            tag = reply.expect(self._opening, self._expected)
            if tag.end() not in value_ends:
                mark = _CALL_TAG.search(reply.text, reply.at)
                if not (mark and mark["closes"]):  # The call has no end either, so the value runs on.
                    reply.pass_rest(reply.at)
                raise Unreadable(f"the value of {tag['key']!r} is not closed")
            end, reply.at = value_ends[tag.end()]
            arguments.append((tag, reply.text[tag.end() : end]))
        return arguments

    def _pair_up(self, text: str, start: int) -> dict[int, tuple[int, int]]:
        """Nothing in a value is escaped. Pairing the tags lets it quote a call, and shows where one is missing."""
        unclosed: list[int] = []
        value_ends = {}
        for tag in self._either.finditer(text, start):
            if tag["closing"] is None:
                unclosed.append(tag.end())
            elif len(unclosed) > 1 or (unclosed and self._may_end_value(text, tag.end())):
                value_ends[unclosed.pop()] = tag.span()
        return value_ends

    def _may_end_value(self, text: str, at: int) -> bool:
        return bool(self._opening.match(text, at) or self._end.match(text, at) or _CALL_BOUNDARY.match(text, at))


_CALL_TAG = re.compile(rf"<(?P<closes>/)?(?:tool_call>|function[=>]|{DSML}invoke)")
_CALL_BOUNDARY = re.compile(r"\s*(?:</?tool_call>|\Z)")
_QWEN = _Tags(rf"<parameter=(?P<key>{_KEY})>", "</parameter>", "</function>", "<parameter=NAME> or </function>")
_GLM = _Tags(
    rf"<arg_key>(?P<key>{_KEY})</arg_key>\s*<arg_value>",
    "</arg_value>",
    "</tool_call>",
    "<arg_key> with its <arg_value>, or </tool_call>",
)
_DEEPSEEK = _Tags(
    rf'<{DSML}parameter name="(?P<key>{_KEY})" string="(?P<string>true|false)">',
    f"</{DSML}parameter>",
    f"</{DSML}invoke>",
    "a parameter or the end of the invoke",
)

_FUNCTION = re.compile(r"\s*<function=")
_QWEN_NAME = re.compile(rf"({NAME})>")
_JSON = re.compile(r"\s*\{")
_GLM_NAME = re.compile(rf"\s*({NAME})")
_DEEPSEEK_NAME = re.compile(rf' name="({NAME})">')


def read_qwen(reply: Reply) -> None:
    """After `<tool_call>`, which only wraps a function."""
    if reply.take(_FUNCTION):
        read_function(reply)
    else:
        reply.read_call(lambda reply: reply.expect(_FUNCTION, "<function=NAME>"))


def read_function(reply: Reply) -> None:
    """After `<function=`: the name, and then Qwen's parameters or Llama's JSON."""
    reply.read_call(_function)


def read_glm(reply: Reply) -> None:
    reply.read_call(_glm_call)


def read_invoke(reply: Reply) -> None:
    reply.read_call(_invoke)


def sees_function(reply: Reply) -> bool:
    return reply.sees(_FUNCTION) is not None


def sees_glm(reply: Reply) -> bool:
    return reply.sees(_GLM_NAME) is not None


def _function(reply: Reply) -> Any:
    reply.name = reply.expect(_QWEN_NAME, "a tool's name in <function=NAME>")[1]
    if reply.sees(_JSON):
        return take_arguments(reply)
    # The template puts a value on lines of its own. Further white space is the value's, as in indented code.
    return unique(
        _typed(reply, tag, text.removeprefix("\n").removesuffix("\n")) for tag, text in _QWEN.take_arguments(reply)
    )


def _glm_call(reply: Reply) -> Any:
    reply.name = reply.expect(_GLM_NAME, "a tool's name")[1]
    return unique(_typed(reply, tag, text) for tag, text in _GLM.take_arguments(reply))


def _invoke(reply: Reply) -> Any:
    reply.name = reply.expect(_DEEPSEEK_NAME, "a tool's name")[1]
    return unique(
        (tag["key"], text if tag["string"] == "true" else from_json(text))
        for tag, text in _DEEPSEEK.take_arguments(reply)
    )


def _typed(reply: Reply, tag: re.Match[str], text: str) -> tuple[str, Any]:
    key = tag["key"].strip()
    return key, typed(text, key, reply.schemas.get(reply.name, {}))
