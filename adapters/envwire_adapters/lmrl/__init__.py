"""`lmrl/maze`: the games of LMRL-Gym, from the user's checkout."""

from envwire import hints
from envwire.environment import BaseEnvironment
from envwire_adapters.lmrl.chess import Chess
from envwire_adapters.lmrl.maze import Maze
from envwire_adapters.lmrl.twenty_questions import TwentyQuestions
from envwire_adapters.lmrl.wordle import Wordle

_GAMES: dict[str, type[BaseEnvironment]] = {
    "chess": Chess,
    "maze": Maze,
    "twenty_questions": TwentyQuestions,
    "wordle": Wordle,
}


def names() -> list[str]:
    return list(_GAMES)


def find(name: str) -> type[BaseEnvironment]:
    if name not in _GAMES:
        raise hints.unknown("LMRL-Gym game", name, _GAMES)
    return _GAMES[name]
