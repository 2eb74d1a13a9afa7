"""An episode of Craftax. The game is a pure function already, so its whole state travels in the seal."""

import importlib
import os
import re
import zlib
from collections.abc import Sequence
from importlib import metadata
from typing import Any, NamedTuple

import jax
import numpy as np
from craftax.craftax_env import make_craftax_env_from_name

from envwire import Action, Environment, RewardType, Signal, SignalBundle, TimeStep
from envwire_adapters.craftax.views import ClassicView, FullView
from envwire_adapters.replies import HOW_TO_REPLY, line_in

GAMES = {"Craftax-Classic": ("craftax_classic", ClassicView), "Craftax": ("craftax", FullView)}

_UNREADABLE = "That is not a valid action, so you did nothing."


class Saved(NamedTuple):
    key: Any
    arrays: bytes
    """The state's arrays end to end, compressed: they are mostly maps."""


class Craftax(Environment[Saved]):
    signals = ("reward",)

    def __init__(self, game: str, /, *, max_steps: int | None = None) -> None:
        self._game, self.max_steps = game, max_steps

    def setup(self) -> None:
        if "JAX_PLATFORMS" not in os.environ:  # Each worker would claim most of a GPU, beside the trainer.
            jax.config.update("jax_platforms", "cpu")
        package, view = GAMES[self._game]
        constants = importlib.import_module(f"craftax.{package}.constants")
        env = make_craftax_env_from_name(f"{self._game}-Symbolic-v1", auto_reset=False)
        self._view = view(constants)
        self._actions = {action.name.lower(): action.value for action in constants.Action}
        self._achievements = {achievement.value: achievement.name.lower() for achievement in constants.Achievement}
        self.max_steps = env.default_params.max_timesteps if self.max_steps is None else self.max_steps
        # The clock is envwire's, so that the game's own end is always a death or a win.
        params = env.default_params.replace(max_timesteps=2**31 - 1)

        def reset(key: Any) -> Any:
            key, now = jax.random.split(key)
            return key, *env.reset(now, params)

        def step(key: Any, state: Any, action: Any) -> Any:
            key, now = jax.random.split(key)
            return key, *env.step(now, state, action, params)[:4]

        # Compiled here, as that takes longer than a step may.
        self._reset = jax.jit(reset)
        key, _, state = jax.device_get(self._reset(_first_key(0, 0)))
        self._first_arrays, self._structure = jax.tree.flatten(state)
        self._step = jax.jit(step)
        self.step(self._save(key, state), Action("noop"))

    def identity(self) -> object:
        return self._game, metadata.version("craftax"), self.max_steps

    def reset(self, task: int, seed: int) -> TimeStep[Saved]:
        key, seen, state = jax.device_get(self._reset(_first_key(task, seed)))
        opening = (
            f"You are playing {self._game}. Stay alive, and unlock as many achievements as you can: "
            f"{', '.join(self._achievements.values())}.\n"
            f"An action is one of {', '.join(self._actions)}. "
            "A direction turns you and moves you. `do` gathers, drinks, eats or attacks what you face. " + HOW_TO_REPLY
        )
        return TimeStep(f"{opening}\n\n{self._view.describe(seen, state)}", hidden=self._save(key, state))

    def step(self, hidden: Saved, action: Action) -> TimeStep[Saved]:
        name = re.sub(r"[ -]", "_", (line_in(action.text) or "").lower()).removeprefix("move_").rstrip(".")
        before = self._load(hidden)
        number = self._actions.get(name, self._actions["noop"])
        key, seen, state, reward, is_over = jax.device_get(self._step(hidden.key, before, number))

        news = [] if name in self._actions else [_UNREADABLE]
        news += [f"Achievement: {title}." for title in self._titles(state.achievements & ~before.achievements)]
        return TimeStep(
            "\n".join([*news, self._view.describe(seen, state)]),
            hidden=self._save(key, state),
            rewards=SignalBundle([Signal("reward", RewardType.STEP, float(reward))]),
            terminated=bool(is_over),
            success=self._has_won(state) if is_over or state.timestep == self.max_steps else None,
            info={"achievements": self._titles(state.achievements), "unreadable": name not in self._actions},
        )

    def example_actions(self) -> Sequence[str]:
        return ("left", "right", "up", "down", "do", "place_table")

    def _has_won(self, state: Any) -> bool | None:
        return None if self._game == "Craftax-Classic" else bool(state.boss_progress >= len(state.map) - 1)

    def _titles(self, unlocked: Any) -> list[str]:
        return [self._achievements[number] for number in np.flatnonzero(unlocked)]

    def _save(self, key: Any, state: Any) -> Saved:
        pairs = zip(jax.tree.leaves(state), self._first_arrays, strict=True)
        return Saved(key, zlib.compress(b"".join(np.asarray(now, first.dtype).tobytes() for now, first in pairs), 1))

    def _load(self, saved: Saved) -> Any:
        data, arrays, offset = zlib.decompress(saved.arrays), [], 0
        for like in self._first_arrays:
            arrays.append(np.frombuffer(data, like.dtype, like.size, offset).reshape(like.shape))
            offset += like.nbytes
        return jax.tree.unflatten(self._structure, arrays)


def _first_key(task: int, seed: int) -> Any:
    """For task 0 and a seed of 32 bits, this is `jax.random.PRNGKey(seed)`."""
    high = task if task < 2**32 and seed < 2**32 else zlib.crc32(f"{task} {seed}".encode())
    return np.array([high, seed % 2**32], np.uint32)
