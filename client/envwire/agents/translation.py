"""Between envwire's vocabulary and the plain values that agents and model APIs use."""

import json
import numbers
import uuid
from typing import Any

from envwire.conversation import Action, Message, Observation, ToolCall
from envwire.wire import valid_text


def text_of(turn: Observation) -> str:
    """All that a turn says, with the results of its tools."""
    if not turn.tool_results or (turn.said and turn.text):  # One with messages of its own has put them in its text.
        return turn.text
    return "\n".join(filter(None, [*(result.content for result in turn.tool_results), turn.text]))


def action_of(decision: Any) -> str | Action:
    """Also takes what rLLM's agents decide on: a number, or tool calls in OpenAI's form."""
    decision = getattr(decision, "action", decision)
    if isinstance(decision, str | Action):
        return decision
    if isinstance(decision, numbers.Real):
        return str(decision)
    if isinstance(decision, list) and all(isinstance(call, dict) and "function" in call for call in decision):
        return Action(tool_calls=tuple(map(tool_call_of, decision)))
    raise TypeError(f"an action is a str, a number, an envwire.Action or a list of tool calls, not {decision!r:.80}")


def tool_call_of(call: dict[str, Any]) -> ToolCall:
    """Read a call in OpenAI's form. Broken arguments are the model's mistake, for the environment to answer."""
    id = valid_text(str(call.get("id") or uuid.uuid4().hex[:9]))  # Some servers give none.
    name, arguments = valid_text(call["function"].get("name") or ""), call["function"].get("arguments")
    try:
        while isinstance(arguments, str):  # Some models encode them twice.
            arguments = json.loads(arguments.strip() or "{}")
        json.dumps(arguments, ensure_ascii=False, allow_nan=False).encode()
    except (ValueError, RecursionError) as error:
        return ToolCall(id, name, error=f"the arguments are not valid JSON: {error}")
    if not isinstance(arguments, dict | None):
        return ToolCall(id, name, error="the arguments must be a JSON object, with a key for each argument")
    return ToolCall(id, name, arguments or {})


def parts_of(content: str | list[Message] | None) -> list[Message]:
    """A message's content as a list of parts."""
    return content if isinstance(content, list) else [{"type": "text", "text": content or ""}]
