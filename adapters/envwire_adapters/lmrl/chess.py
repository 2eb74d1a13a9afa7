"""Chess as White, against Stockfish. The moves are the state, so one engine serves all of a worker's games."""

from __future__ import annotations

import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

from envwire import Action, Environment, EnvironmentFailed, InvalidRequest, TimeStep
from envwire_adapters.lmrl import library
from envwire_adapters.replies import HOW_TO_REPLY, command_in

_CHECKOUT = library.checkout("chess", "stockfish==3.28.0")
_START = "rnbqkbnr/pppppppp/8/8/8/8/PPPPPPPP/RNBQKBNR w KQkq - 0 1"
_RULES = "You play chess as White. You see each position in FEN, and move in algebraic notation, such as Nf3."


class Game(NamedTuple):
    start: str
    moves: tuple[str, ...] = ()
    turns: int = 0


class Chess(Environment[Game]):
    signals = library.SIGNALS
    max_steps = 400
    deterministic = False  # A weakened Stockfish seeds itself from the clock.

    def __init__(
        self, *, path: str | Path | None = None, engine: str = "stockfish", positions: Sequence[str] = (_START,)
    ) -> None:
        self._path, self._engine, self._positions = path, engine, positions
        self._match: Any = None

    def setup(self) -> None:
        with _CHECKOUT.loading(self._path):
            self._library = _import_without_jax()
            if not (program := shutil.which(self._engine)):
                raise InvalidRequest(f"there is no program {self._engine}; install Stockfish, and give it as `engine`")
            self._library.CHESS_ENGINE_PATH = program
            self._match = self._library.ChessEnv()
        if not isinstance(self._positions, list | tuple) or not all(map(self._is_playable, self._positions)):
            raise InvalidRequest("the option 'positions' must be a list of legal positions in FEN, with White to move")
        self.num_tasks = len(self._positions)

    def identity(self) -> object:
        return "chess", list(self._positions)

    def example_actions(self) -> Sequence[str]:
        return "e4", "d4", "Nf3", "Nc3", "a3", "h3"

    def reset(self, task: int, seed: int) -> TimeStep[Game]:
        start = self._positions[task]
        return TimeStep(f"{_RULES} {HOW_TO_REPLY}\n\n{start}", hidden=Game(start))

    def step(self, hidden: Game, action: Action) -> TimeStep[Game]:
        # Only an engine that finishes this move is used again.
        match, self._match = self._match or self._library.ChessEnv(), None
        match.board = board = self._library.chess.Board(hidden.start)
        for move in hidden.moves:
            board.push_uci(move)
        match.prev_moves.clear()
        match.stockfish.set_fen_position(board.fen())
        position, reward, done, _ = match.step(command_in(action.text).replace(" ", ""))
        if not (board.turn or done):  # The library scores its engine's failure as an illegal move.
            raise EnvironmentFailed("Stockfish made no move; the next step starts it again")
        self._match = match
        game = Game(hidden.start, tuple(move.uci() for move in board.move_stack), hidden.turns + 1)
        return TimeStep(
            position if game.moves != hidden.moves else f"That is not a legal move.\n\n{position}",
            hidden=game,
            rewards=library.rewards(reward),
            terminated=bool(done),
            success=reward == 1 if done or game.turns == self.max_steps else None,
        )

    def close(self) -> None:
        self._match = None  # The engine quits when it is dropped.

    def _is_playable(self, position: str) -> bool:
        try:
            board = self._library.chess.Board(str(position))
        except ValueError:
            return False
        return bool(board.turn and board.is_valid() and not board.is_game_over())


def _import_without_jax() -> Any:
    """The game imports JAX only by way of a function that finds the repository's own Stockfish."""
    stand_in: Any = SimpleNamespace(convert_path=str)
    sys.modules.setdefault("LLM_RL.utils", stand_in)
    try:
        from llm_rl_scripts.chess.env import env
    finally:
        if sys.modules["LLM_RL.utils"] is stand_in:
            del sys.modules["LLM_RL.utils"]
    return env
