"""An episode of a Gymnasium environment."""

import copy
import math
import os
import zlib
from collections.abc import Mapping, Sequence
from contextlib import closing, nullcontext
from functools import lru_cache
from typing import Any

import numpy as np
from gymnasium.envs.registration import EnvSpec

from envwire import (
    Action,
    InvalidRequest,
    LiveEnvironment,
    Observation,
    RewardType,
    Signal,
    SignalBundle,
    TimeStep,
)
from envwire_adapters.gymnasium import registry
from envwire_adapters.gymnasium.actions import reader_for
from envwire_adapters.gymnasium.games import game_for
from envwire_adapters.gymnasium.observations import png
from envwire_adapters.gymnasium.randomness import pinned_randomness
from envwire_adapters.gymnasium.registry import Env
from envwire_adapters.identities import by_content
from envwire_adapters.seeds import narrow_seed, wide_seed

PATIENCE = 100
"""A game without a time limit is truncated after this many unreadable actions in a row."""

# Left alone, SDL looks for a screen and a sound card, and takes over SIGTERM.
_HEADLESS = {"SDL_VIDEODRIVER": "dummy", "SDL_AUDIODRIVER": "dummy", "SDL_NO_SIGNAL_HANDLERS": "1"}
_PROGRESS = ("_observation", "_view", "_turns", "_unreadable_in_a_row", "_lowest_reward")


class GymnasiumEnvironment(LiveEnvironment):
    signals = ("reward", "unreadable")
    kind_of = staticmethod(game_for)

    def __init__(
        self,
        spec: EnvSpec,
        /,
        *,
        images: bool = False,
        max_episode_steps: int | None = None,
        unreadable_reward: float | None = None,
        share_info: bool | None = None,
        **options: Any,
    ) -> None:
        self._spec = spec
        self._kind = self.kind_of(spec)
        self._options = options
        self._images = images or options.get("render_mode") == "rgb_array"
        self._time_limit = spec.max_episode_steps if max_episode_steps is None else max_episode_steps
        self._unreadable_reward = unreadable_reward
        self._share_info = self._kind.trusted if share_info is None else share_info
        self._env: Env | None = None

        self.deterministic = not spec.nondeterministic
        self.global_random = not self._kind.trusted
        self.reusable = bool(self._kind.variables)
        # Never a deep copy: that of a Box2D or MuJoCo game silently starts it again.
        self.branching = "copy" if self._kind.variables else "replay"

    def setup(self) -> None:
        self._check_options()
        if self._images or not self._kind.variables:  # Some games draw their own observations.
            for name, value in _HEADLESS.items():
                os.environ.setdefault(name, value)
        self.max_steps = None if self._time_limit == -1 else self._time_limit

        given = {name: value for name, value in self._options.items() if name != "render_mode"}
        with closing(self._make(given)) as env:
            self._game = self._kind(env)
            self._reader = reader_for(env.action_space, self._game.actions)
            mode = self._render_mode(env.metadata.get("render_modes", ()))
        self._make_options = given if mode is None else {**given, "render_mode": mode}
        self._template = self._make(self._make_options).unwrapped if self._kind.variables else None
        if self._images:
            self._check_drawing()

        self._instructions = (
            f"An action is {self._reader.allowed}. "
            "Reply with only your action, or end your reply with it inside <answer></answer>."
        )
        limit = f" You have {self.max_steps} turns." if self.max_steps else ""
        self._opening = f"You are playing {self._spec.name}. {self._game.goal}{limit}\n{self._instructions}"

    def identity(self) -> object:
        return repr((self._spec.id, by_content(self._make_options), self.max_steps, self._unreadable_reward))

    def example_actions(self) -> Sequence[str]:
        return self._reader.examples

    def reset(self, task: int, seed: int) -> TimeStep[None]:
        if self._template is not None:
            # Shares the tables, which are slow to build. The wrappers that it lacks only count steps.
            self._env = self._env or copy.copy(self._template)
        else:
            self.close()
            self._env = self._make(self._make_options)
        if self._kind.trusted:
            seed = wide_seed(task, seed)
        else:
            seed = narrow_seed(task, seed)
            self._env.action_space.seed(seed)
            self._env.observation_space.seed(seed)
        observation, info = self._env.reset(seed=seed)
        self._turns = self._unreadable_in_a_row = 0
        self._lowest_reward = self._game.worst_reward
        self._look(self._env, observation)
        return TimeStep(self._view_after(self._opening), info=self._shared(info))

    def step(self, action: Action) -> TimeStep[None]:
        assert self._env is not None
        self._turns += 1
        move = self._reader.read(action.text)
        if move is None:
            return self._refuse()
        observation, given, terminated, truncated, info = self._env.step(move)
        reward, terminated = float(given), bool(terminated)
        truncated = bool(truncated) or self._turns == self.max_steps
        self._unreadable_in_a_row = 0
        self._lowest_reward = min(self._lowest_reward, reward)
        self._look(self._env, observation)
        return TimeStep(
            self._view,
            rewards=_rewards(reward),
            terminated=terminated,
            truncated=truncated,
            success=self._game.solved(observation, reward, terminated, info) if terminated or truncated else None,
            info=self._shared(info),
        )

    def digest(self) -> object:
        assert self._env is not None
        # Read directly, as the property would make an unseeded generator where a game has none.
        generator = self._env.unwrapped._np_random
        position = None
        if isinstance(generator, np.random.Generator):
            position = generator.bit_generator.state["state"].get("state")
        seen = self._observation
        if isinstance(seen, np.ndarray) and not seen.dtype.hasobject:
            return f"{position} {zlib.crc32(seen.tobytes())}"
        return f"{position} {seen if isinstance(seen, int | str) else ''}"

    def snapshot(self) -> object:
        assert self._env is not None
        variables = {name: value for name, value in vars(self._env).items() if name in self._kind.variables}
        progress = {name: getattr(self, name) for name in _PROGRESS}
        return variables, self._env.np_random.bit_generator.state, progress

    def restore(self, snapshot: Any) -> None:
        assert self._env is not None
        variables, self._env.np_random.bit_generator.state, progress = snapshot
        vars(self._env).update(variables)
        vars(self).update(progress)

    def close(self) -> None:
        # A template's copy holds only memory, and its `close` would shut pygame down for every episode.
        if self._env is not None and not self._kind.variables:
            self._env.close()
        self._env = None

    def _refuse(self) -> TimeStep[None]:
        """The game stays as it is. The turn is spent at the worst reward, so that stalling never pays."""
        self._unreadable_in_a_row += 1
        over = self._turns == self.max_steps if self.max_steps else self._unreadable_in_a_row == PATIENCE
        reward = self._lowest_reward if self._unreadable_reward is None else float(self._unreadable_reward)
        message = f"That is not a valid action, so nothing happened. {self._instructions}"
        return TimeStep(
            self._view_after(message),
            rewards=SignalBundle((Signal("unreadable", RewardType.FORMAT, reward, feedback=message),)),
            truncated=over,
            success=self._game.solved(self._observation, 0.0, False, {}) if over else None,
            info={"unreadable": True},
        )

    def _look(self, env: Env, observation: Any) -> None:
        self._observation = observation
        self._view = self._game.show(env, observation)
        if self._images:
            view = _as_observation(self._view)
            self._view = Observation(view.text, images=(*view.images, png(env.render())))

    def _view_after(self, text: str) -> str | Observation:
        if isinstance(self._view, str):
            return f"{text}\n\n{self._view}"
        return Observation(f"{text}\n\n{self._view.text}", images=self._view.images)

    def _shared(self, info: Mapping[str, Any]) -> Mapping[str, Any]:
        # Gymnasium's `info` is where games put what the agent must not see.
        if self._share_info:
            return info
        return {"action_mask": info["action_mask"]} if "action_mask" in info else {}

    def _make(self, options: Mapping[str, Any]) -> Env:
        draws = self._kind.may_draw_when_made({**self._spec.kwargs, **options})
        with pinned_randomness() if draws else nullcontext():
            # Copied, or what one episode's game does to a list in them would reach the next.
            return registry.make(self._spec, {**copy.deepcopy(options), "max_episode_steps": self._time_limit})

    def _render_mode(self, offered: Sequence[str]) -> str | None:
        if self._images:
            if "rgb_array" not in offered:
                raise InvalidRequest(f"{self._spec.id} cannot draw frames: leave out the option 'images'")
            return "rgb_array"
        if "ansi" in offered and registry.takes(self._spec, "render_mode"):
            return "ansi" if self._options.get("render_mode", "ansi") else None
        return None

    def _check_drawing(self) -> None:
        with closing(self._make(self._make_options)) as env:
            env.reset(seed=0)
            try:
                png(env.render())
            except Exception as error:
                raise InvalidRequest(
                    f"{self._spec.id} cannot draw frames here: {error}. MuJoCo needs OpenGL, and "
                    "MUJOCO_GL=egl or MUJOCO_GL=osmesa where there is no screen"
                ) from error

    def _check_options(self) -> None:
        if self._options.get("render_mode") not in (None, "ansi", "rgb_array"):
            raise InvalidRequest("a server has no screen: leave out 'render_mode', and set images=True for frames")
        limit = self._time_limit
        if limit is not None and (type(limit) is not int or (limit < 1 and limit != -1)):
            raise InvalidRequest("option 'max_episode_steps' must be a whole number above 0, or -1 for no limit")
        price = self._unreadable_reward
        if price is not None and not (isinstance(price, int | float) and math.isfinite(price)):
            raise InvalidRequest("option 'unreadable_reward' must be a finite number")
        registry.check_kind("images", self._images, like=False)
        registry.check_kind("share_info", self._share_info, like=False)
        registry.check_options(self._spec, self._options)
        self._kind.check({**self._spec.kwargs, **self._options})


@lru_cache(maxsize=64)
def _rewards(reward: float) -> SignalBundle:
    return SignalBundle((Signal("reward", RewardType.STEP, reward + 0.0),))  # -0.0 is the same key as 0.0.


def _as_observation(view: str | Observation) -> Observation:
    return Observation(view) if isinstance(view, str) else view
