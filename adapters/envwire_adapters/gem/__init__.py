"""`gem/game:Sudoku-v0-easy`, `gem/rg:leg_counting`, `gem/math:GSM8K`: GEM's games and questions."""

import logging
from collections.abc import Callable
from functools import partial
from unittest import mock

from envwire import InvalidRequest, hints
from envwire.environment import BaseEnvironment

with mock.patch.object(logging, "basicConfig"):  # GEM sets the whole process to log at INFO.
    from gem.envs.registration import ENV_REGISTRY

from envwire_adapters.gem.games import GemGame
from envwire_adapters.gem.questions import Mathematics, Procedural, Trivia

_QUESTIONS = {"MathEnv": Mathematics, "QaEnv": Trivia, "ReasoningGymEnv": Procedural}
_REFUSED = {
    "CodeEnv": "GEM runs these solutions outside a sandbox and times them by the clock: use the `code` adapter",
    "MathVisualEnv": "questions with pictures are not supported",
}


def find(name: str) -> Callable[..., BaseEnvironment]:
    if name not in ENV_REGISTRY:
        raise InvalidRequest(f"{hints.unknown('GEM id', name, names())} `envwire list gem` shows them all.")
    spec = ENV_REGISTRY[name]
    kind = spec.entry_point.partition(":")[2]
    if kind in _REFUSED:
        raise InvalidRequest(_REFUSED[kind])
    return partial(_QUESTIONS.get(kind, GemGame), spec)


def names() -> list[str]:
    return list(ENV_REGISTRY)
