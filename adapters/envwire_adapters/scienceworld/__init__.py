"""`scienceworld/boil`: one of ScienceWorld's experiments, or `scienceworld/all`. A task is a variation."""

from collections.abc import Callable
from functools import partial

from envwire import hints
from envwire_adapters.scienceworld.environment import EXPERIMENTS, ScienceWorld


def find(name: str) -> Callable[..., ScienceWorld]:
    if name not in names():
        raise hints.unknown("ScienceWorld task", name, names())
    return partial(ScienceWorld, EXPERIMENTS if name == "all" else [name])


def names() -> list[str]:
    return ["all", *EXPERIMENTS]
