"""A tool as each API describes one: plain dictionaries that keep every keyword of its schema."""

from copy import deepcopy
from typing import Any

from envwire.conversation import Tool


def to_openai(tool: Tool) -> dict[str, Any]:
    """An entry of `tools` for OpenAI's chat completions, and for `apply_chat_template`."""
    return {"type": "function", "function": _describe(tool, "parameters")}


def to_anthropic(tool: Tool) -> dict[str, Any]:
    """An entry of `tools` for Anthropic's messages."""
    return _describe(tool, "input_schema")


def to_mcp(tool: Tool) -> dict[str, Any]:
    """An entry of an MCP server's `tools/list` result."""
    return _describe(tool, "inputSchema")


def _describe(tool: Tool, schema_key: str) -> dict[str, Any]:
    # All three APIs want an object's schema, even for a tool that takes nothing.
    schema = {"type": "object", **deepcopy(tool.parameters or {"properties": {}})}
    return {"name": tool.name, "description": tool.description, schema_key: schema}
