"""Environments in which the policy calls tools. docs/tools.md is the manual."""

from envwire_adapters.tool_option import takes_tools
from envwire_adapters.toolbox.arithmetic import calculator
from envwire_adapters.toolbox.environment import LiveToolEnvironment, ToolEnvironment
from envwire_adapters.toolbox.functions import ToolError, tool
from envwire_adapters.toolbox.interpreter import python_tool

__all__ = ["LiveToolEnvironment", "ToolEnvironment", "ToolError", "calculator", "python_tool", "takes_tools", "tool"]
