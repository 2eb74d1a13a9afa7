"""`agentgym/textcraft`: one of AgentGym's environment servers, which the user runs."""

from collections.abc import Callable
from functools import partial

from envwire import hints
from envwire_adapters.agentgym.environment import AgentGymEnvironment
from envwire_adapters.agentgym.protocols import PROTOCOLS


def names() -> list[str]:
    return list(PROTOCOLS)


def find(name: str) -> Callable[..., AgentGymEnvironment]:
    if name not in PROTOCOLS:
        raise hints.unknown("AgentGym server", name, PROTOCOLS)
    return partial(AgentGymEnvironment, name)
