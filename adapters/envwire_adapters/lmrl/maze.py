"""The maze. Each task is one starting square."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from envwire import Action, Environment, TimeStep, hints
from envwire_adapters.lmrl import library
from envwire_adapters.replies import HOW_TO_REPLY, command_in

_CHECKOUT = library.checkout("ipython", "scikit-image")
_CHOICES = {
    "maze": ("double_t_maze", "umaze"),
    "describe": ("describe_observation_give_position", "describe_observation", "describe_observation_only_walls"),
    "reward": ("standard_reward", "illegal_penalty_reward", "illegal_penalty_diff_scale"),
}
_MOVES = ("move up", "move down", "move left", "move right")
_RULES = f"Find the goal of a maze. A position is a row and a column. The actions are: {', '.join(_MOVES)}."


class Walk(NamedTuple):
    position: tuple[int, ...]
    moves: int


class Maze(Environment[Walk]):
    signals = library.SIGNALS

    def __init__(
        self,
        *,
        path: str | Path | None = None,
        maze: str = "double_t_maze",
        describe: str = "describe_observation_give_position",
        reward: str = "standard_reward",
    ) -> None:
        self._path, self._settings = path, {"maze": maze, "describe": describe, "reward": reward}
        for option, value in self._settings.items():
            if value not in _CHOICES[option]:
                raise hints.unknown(option, str(value), _CHOICES[option])

    def setup(self) -> None:
        with _CHECKOUT.loading(self._path):
            from LLM_RL.environment import Text
            from llm_rl_scripts.maze.env.maze_utils import maze_solver, setup_maze_env

        self._text, self._game = Text, setup_maze_env(*self._settings.values())
        self._best_move = maze_solver(1 - self._game.maze, [tuple(self._game.goal)])
        self._starts = sorted(self._best_move)
        self.num_tasks = len(self._starts)
        self.max_steps = self._game.max_steps + 1  # It announces the failure in a step of its own.

    def identity(self) -> object:
        return self._settings, self._game.maze.tolist(), self._game.goal

    def example_actions(self) -> Sequence[str]:
        return _MOVES

    def reference(self, task: int, seed: int) -> Sequence[str]:
        moves, (row, column) = [], self._starts[task]
        while move := self._best_move.get((row, column)):
            moves.append(move.strip())
            down, right = self._game.actions[move]
            row, column = row + down, column + right
        return moves

    def reset(self, task: int, seed: int) -> TimeStep[Walk]:
        walk = Walk(self._starts[task], 0)
        return TimeStep(f"{_RULES} {HOW_TO_REPLY}\n\n{self._go_to(walk)}", hidden=walk)

    def step(self, hidden: Walk, action: Action) -> TimeStep[Walk]:
        self._go_to(hidden)
        history, reward, done = self._game.step((self._text(f"{command_in(action.text).lower()}\n", True),))
        walk = Walk(tuple(self._game.position), self._game.num_steps)
        won = list(walk.position) == self._game.goal
        return TimeStep(
            history[-1].text.strip(),
            hidden=walk,
            rewards=library.rewards(reward),
            terminated=won,
            truncated=done and not won,
            success=won if done else None,
        )

    def _go_to(self, walk: Walk) -> str:
        """Put the one game in this state. Gives what is seen there."""
        (view,) = self._game.reset(options={"goal": self._game.goal, "init_position": walk.position})
        self._game.num_steps = walk.moves
        self._game.move_history.clear()
        return str(view.text).strip()
