"""Who plays the other seats. An opponent is a function from all that its seat has seen to a move."""

import random
import re
from collections.abc import Callable
from functools import partial
from typing import Any

import textarena

from envwire import EnvironmentFailed, InvalidRequest, plugins

Opponent = Callable[[Any, str], str]
"""Also gets the game, which only the built-in one looks at."""

_LIST = re.compile(r"(?:available|valid) (?:moves|actions)(?: are)?:(.*)", re.IGNORECASE)
MOVE = re.compile(r"\[[^][]+\]")


def _listed(game: Any) -> list[str]:
    """From the game's own last list. A player could write one too."""
    seen = reversed(game.full_observations[game.state.current_player_id])
    lists = (_LIST.search(text) for sender, text, _ in seen if sender == textarena.GAME_ID)
    return MOVE.findall(next(filter(None, lists))[1])


def _fixed(*moves: str) -> Callable[[Any], list[str]]:
    return lambda game: list(moves)


def _open_columns(game: Any) -> list[str]:
    return [f"[col {column}]" for column, top in enumerate(game.state.game_state["board"][0]) if top == "."]


def _takings(game: Any) -> list[str]:
    piles = enumerate(game.state.game_state["piles"])
    return [f"[{pile} {count}]" for pile, size in piles for count in range(1, size + 1)]


LEGAL_MOVES: dict[str, Callable[[Any], list[str]]] = {
    "ConnectFour": _open_columns,
    "Crusade": _listed,
    "IteratedMatchingPennies": _fixed("[heads]", "[tails]"),
    "IteratedRockPaperScissors": _fixed("[rock]", "[paper]", "[scissors]"),
    "KuhnPoker": _listed,
    "Nim": _takings,
    "PigDice": _fixed("[roll]", "[hold]"),
    "SimpleTak": _listed,
    "ThreePlayerTicTacToe": _listed,
    "TicTacToe": _listed,
    "WildTicTacToe": _listed,
}
"""TextArena has no call for them. An opponent that guessed would forfeit, and hand the policy a win."""


def find_opponent(name: str, game: str) -> Opponent:
    if name == "random":
        if game not in LEGAL_MOVES:
            raise InvalidRequest(
                f"the random opponent does not know the legal moves of {game}: set opponent to 'my_module:play', "
                "a function from the text that a player sees to its move"
            )
        return lambda env, view: random.choice(LEGAL_MOVES[game](env))
    if ":" not in name:
        raise InvalidRequest(f"option 'opponent' is 'random' or a function, as in 'my_module:play'; not {name!r}")
    return partial(_ask, plugins.load_attribute(name))


def _ask(play: Callable[..., object], game: Any, view: str) -> str:
    move = play(view)
    if not isinstance(move, str):
        raise EnvironmentFailed(f"the opponent must return its move as a str, not {type(move).__name__}")
    return move
