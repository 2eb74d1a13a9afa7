"""`craftax/Craftax-Classic`: Craftax's survival games, played through text."""

from collections.abc import Callable
from functools import partial

from envwire import hints
from envwire_adapters.craftax.environment import GAMES, Craftax


def find(name: str) -> Callable[..., Craftax]:
    if name not in GAMES:
        raise hints.unknown("Craftax game", name, GAMES)
    return partial(Craftax, name)


def names() -> list[str]:
    return list(GAMES)
