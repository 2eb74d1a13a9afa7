"""`gymnasium/FrozenLake-v1`: any environment that is registered with Gymnasium, played through text."""

from collections.abc import Callable
from functools import partial

from envwire_adapters.gymnasium.environment import GymnasiumEnvironment
from envwire_adapters.gymnasium.registry import find_spec, names

__all__ = ["find", "names"]


def find(name: str) -> Callable[..., GymnasiumEnvironment]:
    return partial(GymnasiumEnvironment, find_spec(name))
