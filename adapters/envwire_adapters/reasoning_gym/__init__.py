"""Reasoning Gym's procedural data sets, as `reasoning_gym/NAME`."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from reasoning_gym.factory import DATASETS

from envwire import Environment
from envwire_adapters.reasoning_gym.environment import ReasoningGym
from envwire_adapters.reasoning_gym.options import config_class
from envwire_adapters.tool_option import takes_tools


def find(name: str) -> Callable[..., Environment[Any]]:
    config_class(name)
    return takes_tools(functools.partial(ReasoningGym, name), submitted="<answer>{}</answer>")


def names() -> list[str]:
    """The data sets that need no options, which is all but `composite`."""
    return sorted(DATASETS.keys() - {"composite"})
