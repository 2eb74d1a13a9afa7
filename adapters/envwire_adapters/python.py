"""`python/my_module:MyEnv`: a class of your own, found from the working directory."""

from collections.abc import Callable

from envwire import plugins
from envwire.environment import BaseEnvironment
from envwire_adapters.tool_option import could_take_tools, takes_tools


def find(name: str) -> Callable[..., BaseEnvironment]:
    factory = plugins.load_attribute(name)
    return takes_tools(factory) if could_take_tools(factory) else factory
