"""From a model's text to an action."""

import json
import re
from collections.abc import Iterable

from envwire.conversation import Action, Tool, ToolCall
from envwire.errors import InvalidRequest

FORMATS = ("auto", "hermes")
_CALL = re.compile(r"<think>.*?(?:</think>|\Z)|<tool_call>(.*?)(?:</tool_call>|\Z)", re.DOTALL)


def parse_tool_calls(text: str, format: str, tools: Iterable[Tool] = ()) -> Action:
    """Read the calls in `text`. The action's text is what is left outside them."""
    if format not in FORMATS:
        raise InvalidRequest(f"There is no tool-call format {format!r}. Use one of: {', '.join(FORMATS)}.")
    calls: list[ToolCall] = []

    def take(match: re.Match[str]) -> str:
        if match[1] is None:
            return match[0]
        try:
            call = json.loads(match[1])
            calls.append(ToolCall(f"call_{len(calls)}", str(call["name"]), {**call["arguments"]}))
        except (ValueError, LookupError, TypeError, RecursionError) as error:
            calls.append(ToolCall(f"call_{len(calls)}", error=f"The call cannot be read: {error}"))
        return ""

    rest = _CALL.sub(take, text)
    return Action(rest.strip() if calls else text, tuple(calls))
