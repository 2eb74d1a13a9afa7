"""One seat at one of TextArena's games."""

import contextlib
import copy
from functools import partial
from importlib import metadata
from typing import Any

import textarena
from textarena.envs.registration import ENV_REGISTRY

from envwire import (
    Action,
    EnvironmentFailed,
    InvalidRequest,
    LiveEnvironment,
    RewardType,
    Signal,
    SignalBundle,
    TimeStep,
    plugins,
)
from envwire_adapters import word_games
from envwire_adapters.grading import without_reasoning
from envwire_adapters.seeds import wide_seed
from envwire_adapters.textarena import faults
from envwire_adapters.textarena.opponents import MOVE, find_opponent
from envwire_adapters.word_games import dealing

_OWN_OPTIONS = ("deterministic", "opponent", "players", "seat")
_MOST_PLAYERS = 15
_MOST_MOVES_IN_A_ROW = 10_000

_DRAW_FROM_NUMPY = frozenset({"IteratedStagHunt", "SpellingBee"})
_SCORED_BY_COUNT = frozenset({"Blackjack", "Set"})
_LOAD_WORD_LISTS = frozenset(
    {"Codenames", "DontSayIt", "Hangman", "SpellingBee", "WordChains", "WordLadder", "WordSearch", "Wordle"}
)
"""Their constructors take up to seconds, and make only what no episode changes."""


class TextArenaGame(LiveEnvironment):
    """Options other than these go to the game's constructor."""

    signals = ("reward",)

    def __init__(
        self,
        id: str,
        /,
        *,
        opponent: str = "random",
        players: int | None = None,
        seat: int = 0,
        deterministic: bool = True,
        **options: Any,
    ) -> None:
        self._id, self._name = id, id.rpartition("-v0")[0]
        self._opponent_name, self._players, self._seat, self._options = opponent, players, seat, options
        self._shows_all = id.endswith("-train")
        self.deterministic = deterministic
        self.global_random = self._name in _DRAW_FROM_NUMPY or "random"
        self.branching = "replay" if self._name in _LOAD_WORD_LISTS else "copy"

    def setup(self) -> None:
        if self._name in faults.REFUSED:
            raise InvalidRequest(f"{self._name} is not served, as {faults.REFUSED[self._name]}")
        if self._name in faults.ONLY_FOR_TWO and self._players not in (None, 2):
            raise InvalidRequest(f"{self._name} cannot end a game of more than two: leave out the option 'players'")
        spec = ENV_REGISTRY[self._id]
        self._wrappers, self._arguments, self._template = spec.default_wrappers or (), spec.kwargs | self._options, None
        with word_games.trying_out(self._id):
            self._class = word_games.game_class(spec.entry_point)
            plugins.check_options(partial(self._class, **spec.kwargs), self._options, _OWN_OPTIONS)
            if self._name in _LOAD_WORD_LISTS:
                self._template = self._class(**self._arguments)
            trial = self._usual_game() if self._players is None else self._start(self._players, seed=0)
            self._opening = trial.get_observation()[1]
        if self._players not in (None, trial.state.num_players):
            raise InvalidRequest(f"{self._name} is for {trial.state.num_players} players: leave out 'players'")
        self._players = players = trial.state.num_players
        if type(self._seat) is not int or not 0 <= self._seat < players:
            raise InvalidRequest(f"option 'seat' must be from 0 to {players - 1} in this game")
        if players > 1:
            self._opponent = find_opponent(self._opponent_name, self._name)

    def identity(self) -> object:
        seats = [self._players, self._seat, self._opponent_name]
        return [metadata.version("textarena"), self._id, repr(sorted(self._options.items())), seats]

    def example_actions(self) -> list[str]:
        return list(dict.fromkeys(MOVE.findall(self._opening)))

    def reset(self, task: int, seed: int) -> TimeStep[None]:
        self._game = self._start(self._players, wide_seed(task, seed))
        self._over = self._let_others_move()  # If so, the first step brings the result.
        return TimeStep(self._news())

    def step(self, action: Action) -> TimeStep[None]:
        if not (self._over or self._move(action.text) or self._let_others_move()):
            return TimeStep(self._news())
        rewards, facts = self._game.close()
        reward = float(rewards[self._seat])
        forfeited = [seat for seat, about in facts.items() if about["invalid_move"]]
        # The library's `reason` stays here, as it often names the secret.
        return TimeStep(
            self._news(),
            rewards=SignalBundle((Signal("reward", RewardType.OUTCOME, reward),)),
            terminated=True,
            success=None if self._name in _SCORED_BY_COUNT else reward == 1 and self._seat not in forfeited,
            info={"forfeited": forfeited},
        )

    def _start(self, players: int | None, seed: int) -> Any:
        game = copy.copy(self._template) if self._template else self._class(**copy.deepcopy(self._arguments))
        for wrapper in self._wrappers:
            game = wrapper(game)
        with dealing.quickly(self._class):
            game.reset(num_players=players, seed=seed)
        if mended := faults.MENDED_STATES.get(self._name):
            game.state.__class__ = mended
        return game

    def _usual_game(self) -> Any:
        """With the game's own number of players, or the fewest that it takes. The registry says neither."""
        for players in (None, *range(1, _MOST_PLAYERS + 1)):
            with contextlib.suppress(AssertionError, TypeError, ValueError):
                return self._start(players, seed=0)
        return self._start(1, seed=0)  # To raise what is wrong with it.

    def _move(self, reply: str) -> bool:
        """Says whether the game is over. Reasoning is no move, and the other players must not see it."""
        try:
            over, _ = self._game.step(without_reasoning(reply)[-word_games.LONGEST_ACTION :])
        except word_games.MISREAD + faults.ALSO_MISREAD.get(self._name, ()):
            over, _ = self._game.step("")
        return bool(over)

    def _let_others_move(self) -> bool:
        state = self._game.state
        for _ in range(_MOST_MOVES_IN_A_ROW):
            if state.current_player_id == self._seat:
                return False
            if self._move(self._opponent(self._game, self._game.get_observation()[1])):
                return True
        raise EnvironmentFailed(f"the other players made {_MOST_MOVES_IN_A_ROW:,} moves, and the game goes on")

    def _news(self) -> str:
        """The library's text starts anew from the prompt each turn. A conversation needs only what was added."""
        state, seat = self._game.state, self._seat
        if self._over:  # The library's view may want a board, which this seat was never shown.
            return "The game ended before your first turn."
        state.current_player_id = seat  # At the end it may be another's turn.
        if not self._shows_all:
            self._game.full_observations.pop(seat, None)
            state.observations[seat] = [
                (sender, text, kind)
                for sender, text, kind in state.observations[seat]
                if sender != seat or kind is not textarena.ObservationType.PLAYER_ACTION
            ]
        text: str = self._game.get_observation()[1]
        return text if self._shows_all else text.removeprefix("\n")
