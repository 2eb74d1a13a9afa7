"""Games that do not work as TextArena 0.7.4 ships them: mended where what they mean is plain, and else refused."""

from typing import Any

import textarena

_HOSTED = "it is judged by a model at OpenRouter, which this adapter does not call"
REFUSED = {
    "Bandit": "it pays the regret as the reward, so the best button earns the least",
    "CharacterConclave": "it raises a TypeError at the first move",
    "Debate": _HOSTED,
    "GuessWho": _HOSTED,
    "Klondike": "its source has a syntax error",
    "ScenarioPlanning": _HOSTED,
    "TwentyQuestions": _HOSTED,
}

ONLY_FOR_TWO = frozenset({"Briscola", "Golf"})
"""With more players they raise at the end."""


class _Solitaire(textarena.SinglePlayerState):  # type: ignore[misc]
    def set_winners(self, player_ids: list[int], reason: str) -> None:
        """FifteenPuzzle calls this when it is solved, and it is not there."""
        self.set_outcome(1, reason)

    def set_invalid_move(self, reason: Any, reward: Any = -1.0) -> None:
        """The others swap the arguments, and so pay a sentence."""
        super().set_invalid_move(*((reward, reason) if isinstance(reward, str) else (reason, reward)))


class _Duel(textarena.TwoPlayerState):  # type: ignore[misc]
    def set_winner(self, player_id: int | None = None, reason: str = "", player_ids: int | None = None) -> None:
        """Tak misspells the argument, and Checkers the method."""
        super().set_winner(player_ids if player_id is None else player_id, reason)

    set_winners = set_winner


class _Crowd(textarena.FFAMultiPlayerState):  # type: ignore[misc]
    def step(self, rotate_player: bool = True) -> Any:
        """It would ask an eliminated player again, and once all are out, look for the next one for ever."""
        if not self.is_player_alive(self.current_player_id):
            self.made_invalid_move = False
        if not self.done and not any(map(self.is_player_alive, range(self.num_players))):
            self.set_draw("All players are eliminated.")
        return super().step(rotate_player)


class _Santorini(textarena.FFAMultiPlayerState):  # type: ignore[misc]
    def set_invalid_move(self, reason: str) -> None:
        """Too many are said to lose the game, but it would only ask the same player again."""
        if super().set_invalid_move(reason):
            self.set_winners([seat for seat in range(self.num_players) if seat != self.current_player_id], reason)


MENDED_STATES = {
    **dict.fromkeys(["Countdown", "Cryptarithm", "FifteenPuzzle", "Slitherlink", "ThreeCardMonte"], _Solitaire),
    **dict.fromkeys(["Checkers", "Tak"], _Duel),
    **dict.fromkeys(["MarketEntryGame", "PublicGoodsGame"], _Crowd),
    "SantoriniBaseFixed": _Santorini,
}

ALSO_MISREAD = {"Stratego": (TypeError,)}
"""It takes a lake for a piece."""
