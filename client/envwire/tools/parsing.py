"""From a model's text to an action: walks the reply once, past its reasoning, and hands each call to its reader."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from functools import cache

from envwire.conversation import Action, Tool, ToolCall
from envwire.errors import InvalidRequest
from envwire.tools.cursor import MARK, REASONING_END, REASONING_MARK
from envwire.tools.formats import CLOSER, END_OF_TURN, FORMATS, SYNTAXES, Syntax
from envwire.tools.reply import Reply

MAX_CHARACTERS = 2**20  # More than a model writes. A flood of brackets this long takes about a second.

_RESPELT = {"[THINK]": "<think>", "[/THINK]": "</think>"}
_UNMARKED_LINE = r"\n(?=[\[{])"
_LONGEST_END_OF_TURN = 64


def parse_tool_calls(text: str, format: str, tools: Iterable[Tool] = ()) -> Action:
    """The calls in a model's reply, in order, and the text that is left outside them.

    `format` is one of `FORMATS`. A call that cannot be read has its `error` set; no text raises an exception.
    The schemas of `tools` give types to the arguments of `qwen_xml` and `glm`.
    """
    if format not in FORMATS:
        raise InvalidRequest(f"there is no tool-call format {format!r}; use one of {', '.join(FORMATS)}")
    if len(text) > MAX_CHARACTERS:
        error = f"the reply has {len(text):,} characters, and may have {MAX_CHARACTERS:,}; none of it was read"
        return Action("", (ToolCall(f"c{len(text) % 2**32:08x}", error=error),))
    syntax, landmarks = SYNTAXES[format], _landmarks(format)
    reply = Reply(_without_end_of_turn(text), tools)
    _read_unmarked(reply, syntax)
    while True:
        reply.said.append(reply.take_until(landmarks))
        if not (landmark := reply.take(landmarks)):
            break
        if landmark[0] in syntax.readers:
            _read(reply, syntax.readers[landmark[0]])
            continue
        if landmark[0] == "\n":
            reply.said.append("\n")
        else:
            _pass_reasoning(reply, landmark[0])
        _read_unmarked(reply, syntax)
    said = "".join(reply.said)
    return Action(said.strip() if reply.calls else said, tuple(reply.calls))


@cache
def _landmarks(format: str) -> re.Pattern[str]:
    syntax = SYNTAXES[format]
    patterns = [*map(re.escape, syntax.readers), REASONING_MARK]
    return re.compile("|".join([*patterns, _UNMARKED_LINE] if syntax.on_any_line else patterns))


def _without_end_of_turn(text: str) -> str:
    end = END_OF_TURN.search(text, max(len(text) - _LONGEST_END_OF_TURN, 0))
    return text[: end.start()] if end else text


def _read_unmarked(reply: Reply, syntax: Syntax) -> None:
    for sees, read in syntax.unmarked:
        if sees(reply):
            read(reply)
            reply.take(CLOSER)
            return


def _read(reply: Reply, read: Callable[[Reply], None]) -> None:
    """Read calls, and pass what remains of a broken one and the tags that close them."""
    before = len(reply.calls)
    read(reply)
    if len(reply.calls) > before:  # Some marks, such as that of a message, open no call.
        if reply.calls[-1].error:
            reply.take_until(MARK)
        while reply.take(CLOSER):
            pass


def _pass_reasoning(reply: Reply, tag: str) -> None:
    """Reasoning stays in the text, with Mistral's tags respelt as those that graders know."""
    if REASONING_END.match(tag):  # The chat template opened the block, so all calls so far were drafts.
        reply.forget_drafts(until=reply.at - len(tag))
        reply.said.append(_RESPELT.get(tag, tag))
    else:
        end = _end_of(tag.lower())
        reply.said += _RESPELT.get(tag, tag), reply.take_until(end)
        if closing := reply.take(end):
            reply.said.append(_RESPELT.get(closing[0], closing[0]))
    reply.has_reasoned = True


@cache
def _end_of(tag: str) -> re.Pattern[str]:
    return re.compile(rf"{re.escape(tag[0])}/(?i:{re.escape(tag[1:])})")  # A literal prefix makes the search quick.
