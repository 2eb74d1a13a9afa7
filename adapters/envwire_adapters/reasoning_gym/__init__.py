"""Reasoning Gym's procedural data sets, as `reasoning_gym/NAME`."""

from __future__ import annotations

import functools
from collections.abc import Callable

from reasoning_gym.factory import DATASETS

from envwire_adapters.reasoning_gym.environment import ReasoningGym
from envwire_adapters.reasoning_gym.options import config_class


def find(name: str) -> Callable[..., ReasoningGym]:
    config_class(name)
    return functools.partial(ReasoningGym, name)


def names() -> list[str]:
    """The data sets that need no options, which is all but `composite`."""
    return sorted(DATASETS.keys() - {"composite"})
