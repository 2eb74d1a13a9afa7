"""Calls written as Python: `[f(a=1), g()]`."""

from __future__ import annotations

import re
from typing import Any

from envwire.tools.cursor import MARK, PYTHON_STRING, PYTHON_TOKENS, Unreadable
from envwire.tools.literals import from_keywords
from envwire.tools.reply import NAME, Reply

_FUNCTION = re.compile(rf"\s*({NAME}) *(?=\()")
_NEXT_CALL = re.compile(rf"[\s,;]*(?={NAME}\()")
_OPERATOR = re.compile(r" *[.(\[+*/%|&-]")
_PLAIN = re.compile(r"""[^,\[\](){}<\n'"]*""")
_NESTED = re.compile(r"[\[({]")
_STRING = re.compile(PYTHON_STRING, re.DOTALL)
_LISTED = re.compile(rf"\s*\[\s*({NAME})\((\s*(?:\)|\w+\s*=(?!=)))?")


def read_calls(reply: Reply) -> None:
    """A list of calls, or calls one after another."""
    reply.read_calls(_call, _NEXT_CALL)


def sees_list(reply: Reply) -> bool:
    """Whether an unmarked list holds calls, and is not an answer such as `[sqrt(2), 3]`."""
    head = reply.sees(_LISTED)
    return head is not None and (head[2] is not None or head[1] in reply.schemas)


def sees_call(reply: Reply) -> bool:
    return bool(reply.sees(_FUNCTION) or reply.sees(_LISTED))


def _call(reply: Reply) -> Any:
    if not (function := reply.take(_FUNCTION)):
        _pass_item(reply)
        raise Unreadable("expected a call such as name(argument=value)")
    reply.name = function[1].removesuffix(".call")  # Llama 3's built-in tools are `brave_search.call(...)`.
    keywords = reply.take_brackets(PYTHON_TOKENS)
    if reply.sees(_OPERATOR) and not reply.sees(MARK):
        _pass_item(reply)
        raise Unreadable("a call must stand alone; expressions are not evaluated")
    return from_keywords(keywords)


def _pass_item(reply: Reply) -> None:
    """Move to the end of a list's item, so that the calls after it can be read and none within it is."""
    while reply.take(_PLAIN) and not reply.sees(MARK):
        if reply.sees(_NESTED):
            reply.take_brackets(PYTHON_TOKENS)
        elif reply.take_string(_STRING) is None:
            return
