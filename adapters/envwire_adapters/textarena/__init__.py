"""`textarena/Sudoku-v0`: TextArena's games, played alone or against an opponent."""

from collections.abc import Callable
from functools import partial

from textarena.envs.registration import ENV_REGISTRY

from envwire import InvalidRequest, hints
from envwire_adapters.textarena.environment import TextArenaGame


def find(name: str) -> Callable[..., TextArenaGame]:
    if name not in ENV_REGISTRY:
        raise InvalidRequest(f"{hints.unknown('game', name, names())} `envwire list textarena` shows them all.")
    if name.endswith("-raw"):
        raise InvalidRequest(f"a raw game gives Python lists, not text: use textarena/{name.removesuffix('-raw')}")
    return partial(TextArenaGame, name)


def names() -> list[str]:
    return [name for name in ENV_REGISTRY if not name.endswith("-raw")]
