"""What an MCP client is told: text and images for its model, and the same with the rewards as structured content."""

from __future__ import annotations

import base64
from typing import Any

from mcp_types import CallToolResult, ContentBlock, ImageContent, TextContent

from envwire.conversation import Observation
from envwire.state import State, StepResult


def for_reset(state: State, handle: dict[str, str]) -> CallToolResult:
    seen = state.observation
    messages = seen.messages
    # A system prompt or earlier turns have no other way to the model.
    earlier = [f"{one['role']}: {one['content']}" for one in messages[:-1] if isinstance(one.get("content"), str)]
    text = "\n\n".join([*earlier, seen.text])
    return _result(seen, text, [f"{name}: {value}" for name, value in handle.items()], handle)


def for_step(result: StepResult) -> CallToolResult:
    seen, rewards = result.next_state.observation, result.rewards
    notes = list(rewards.feedback_texts())
    if result.done:
        outcome = {True: " in success", False: " in failure", None: ""}[result.success]
        notes.append(f"The episode {'ended' if result.terminated else 'was cut short'}{outcome}.")
    facts = {
        "reward": rewards.total,
        "signals": {signal.name: signal.reward for signal in rewards.signals},
        "feedback": list(rewards.feedback_texts()),
        "done": result.done,
        "terminated": result.terminated,
        "truncated": result.truncated,
        "success": result.success,
    }
    texts = [one.content for one in seen.tool_results]
    if not (texts and seen.said):  # With messages of its own, a tool environment's text only repeats the results.
        texts.append(seen.text)
    return _result(seen, "\n".join(filter(None, texts)), notes, facts)


def refusal(reason: str) -> CallToolResult:
    return CallToolResult(content=[TextContent(text=reason)], is_error=True)


def _result(seen: Observation, text: str, notes: list[str], facts: dict[str, Any]) -> CallToolResult:
    content: list[ContentBlock] = [TextContent(text=part) for part in (text, *notes) if part]
    content += [ImageContent(data=base64.b64encode(one.data).decode(), mime_type=one.media_type) for one in seen.images]
    is_error = any(one.is_error for one in seen.tool_results)
    return CallToolResult(content=content, structured_content={"observation": text, **facts}, is_error=is_error)
