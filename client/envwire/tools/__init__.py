"""Tool calls as open models write them, and tools as model APIs describe them."""

from envwire.tools.export import to_anthropic, to_mcp, to_openai
from envwire.tools.formats import FORMATS
from envwire.tools.parsing import parse_tool_calls

__all__ = ["FORMATS", "parse_tool_calls", "to_anthropic", "to_mcp", "to_openai"]
