"""What is known about each game: how to explain it, show it and judge it, and what may be assumed of it."""

from __future__ import annotations

import enum
import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, ClassVar

from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec
from gymnasium.envs.toy_text.frozen_lake import MAPS

from envwire import InvalidRequest, Observation
from envwire_adapters.gymnasium.observations import describe_value, name_values, without_colours
from envwire_adapters.gymnasium.registry import Env


class Game:
    """Any registered environment, of which nothing is assumed. One of these serves all its episodes."""

    trusted: ClassVar[bool] = False
    """It draws only from its own generator, takes a seed of any size and has no secrets in `info`."""
    variables: ClassVar[tuple[str, ...]] = ()
    """Where they are known: all attributes that a step changes, each of which `reset` sets anew."""

    goal = "Collect as much reward as you can."
    actions: Sequence[str] = ()
    worst_reward = -1.0
    """What an unreadable action costs: no more than the worst step earns."""

    def __init__(self, env: Env) -> None:
        self.core: Any = env.unwrapped
        self.actions = self.actions or _declared_action_names(env)
        lowest = float(getattr(self.core, "reward_range", [-math.inf])[0])
        if math.isfinite(lowest):
            self.worst_reward = min(lowest, 0.0)

    @classmethod
    def check(cls, options: Mapping[str, Any]) -> None:
        """Refuse options that the constructor would take, only to give a broken game."""

    @classmethod
    def may_draw_when_made(cls, options: Mapping[str, Any]) -> bool:
        return not cls.trusted

    def show(self, env: Env, observation: Any) -> str | Observation:
        if env.render_mode == "ansi":
            render: Any = env.render()
            if render is not None:
                return without_colours(render if isinstance(render, str) else render.getvalue())
        return describe_value(env.observation_space, observation)

    def solved(self, observation: Any, reward: float, terminated: bool, info: Mapping[str, Any]) -> bool | None:
        """The verdict on an episode that ends here, or None if this game has none."""
        verdict = info.get("is_success", info.get("success"))
        return None if verdict is None else bool(verdict)


class _SmallGame(Game):
    trusted = True


class _Race(_SmallGame):
    """A game that terminates only at its goal."""

    def solved(self, observation: Any, reward: float, terminated: bool, info: Mapping[str, Any]) -> bool:
        return terminated


class _Grid(_Race):
    """Drawn here, since Gymnasium's text renders are slow and show positions only by colour."""

    variables: ClassVar[tuple[str, ...]] = ("s", "lastaction")

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        self._drawn = lru_cache(maxsize=512)(self.draw)
        self.goal = f"{self.rules()} Rows and columns count from 0, at the top left."

    def show(self, env: Env, observation: Any) -> str:
        return self._drawn(observation)

    def rules(self) -> str:
        raise NotImplementedError

    def draw(self, state: int) -> str:
        raise NotImplementedError


class FrozenLake(_Grid):
    actions = ("left/west", "down/south", "right/east", "up/north")
    places: ClassVar = {"S": "at the start", "G": "at the goal", "H": "in a hole"}

    @classmethod
    def check(cls, options: Mapping[str, Any]) -> None:
        if options.get("desc") is not None:
            rows = options["desc"]
            listed = isinstance(rows, list | tuple) and all(isinstance(row, str | list) for row in rows)
            if not listed or len(set(map(len, rows))) != 1 or not any("S" in row for row in rows):
                raise InvalidRequest("option 'desc' must list rows of one length, with an S: ['SF', 'HG']")
        elif options.get("map_name") not in (None, *MAPS):
            raise InvalidRequest(f"option 'map_name' must be one of {', '.join(MAPS)}, or None for a random lake")
        _check_probabilities(options, "success_rate")

    @classmethod
    def may_draw_when_made(cls, options: Mapping[str, Any]) -> bool:
        return options.get("desc") is None and options.get("map_name", "4x4") is None

    def rules(self) -> str:
        rules = "Cross the frozen lake from S to G without falling into a hole H. F is safe ice and @ is you."
        options = self.core.spec.kwargs
        if options.get("is_slippery", True):
            rules += _slipping(options.get("success_rate", 1 / 3))
        return rules

    def draw(self, state: int) -> str:
        rows = _rows(self.core.desc)
        row, column = divmod(state, self.core.ncol)
        place = self.places.get(rows[row][column], "on ice")
        return f"{_mark(rows, row, column, '@')}\nYou are in row {row}, column {column}, {place}."

    def solved(self, observation: Any, reward: float, terminated: bool, info: Mapping[str, Any]) -> bool:
        return terminated and bool(self.core.desc.flat[observation] == b"G")


class CliffWalking(_Grid):
    actions = ("up/north", "right/east", "down/south", "left/west")
    worst_reward = -100.0

    def rules(self) -> str:
        return (
            "Walk from S to G in as few steps as you can; @ is you. Each step costs 1. "
            "A step onto the cliff C costs 100 and puts you back on S."
        ) + (_slipping(1 / 3) if self.core.is_slippery else "")

    def draw(self, state: int) -> str:
        rows = ["." * 12] * 3 + [f"S{'C' * 10}G"]
        row, column = divmod(state, 12)
        return f"{_mark(rows, row, column, '@')}\nYou are in row {row}, column {column}."


class Taxi(_Grid):
    variables = (*_Grid.variables, "fickle_step", "taxi_orientation")
    actions = ("south/down", "north/up", "east/right", "west/left", "pickup/pick up", "dropoff/drop off")
    worst_reward = -10.0

    @classmethod
    def check(cls, options: Mapping[str, Any]) -> None:
        _check_probabilities(options, "rainy_probability", "fickle_probability")

    def rules(self) -> str:
        rules = (
            "Drive the taxi @ to the passenger, pick them up, drive to their destination and drop them off. "
            "R, G, Y and B are the stops. You can drive through : but not through |. North is up. "
            "Each step costs 1, a wrong pickup or dropoff costs 10, and the delivery earns 20."
        )
        options = self.core.spec.kwargs
        if options.get("is_rainy"):
            rules += _slipping(options.get("rainy_probability", 0.8))
        if options.get("fickle_passenger"):
            rules += " The passenger may change the destination once on board."
        return rules

    def draw(self, state: int) -> str:
        row, column, passenger, destination = self.core.decode(state)
        stops = [f"{name} (row {r}, column {c})" for name, (r, c) in zip("RGYB", self.core.locs, strict=True)]
        return (
            f"{_mark(_rows(self.core.desc), row + 1, 2 * column + 1, '@')}\n"
            f"The taxi is in row {row}, column {column}.\n"
            f"The passenger is {'in the taxi' if passenger == len(stops) else f'at {stops[passenger]}'}.\n"
            f"The destination is {stops[destination]}."
        )


class Blackjack(_SmallGame):
    variables = ("player", "dealer")
    actions = ("stick/stand/stay", "hit")
    goal = (
        "In this one hand, get closer to 21 than the dealer without going over. Hit to draw a card, "
        "or stick to let the dealer draw to 17. Face cards count 10. A usable ace counts 11, and drops to 1 "
        "if you would go over. A win earns 1, a draw 0 and a loss -1."
    )

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        if self.core.natural and not self.core.sab:
            self.goal += " A win with 21 from the first two cards earns 1.5."

    def show(self, env: Env, observation: Any) -> str:
        total, dealer_card, usable_ace = observation
        return (
            f"your sum: {total}\ndealer shows: {'ace' if dealer_card == 1 else dealer_card}\n"
            f"usable ace: {'yes' if usable_ace else 'no'}"
        )

    def solved(self, observation: Any, reward: float, terminated: bool, info: Mapping[str, Any]) -> bool:
        return terminated and reward >= 1


class _Machine(_SmallGame):
    """A game that is seen as a few named measurements."""

    variables: ClassVar[tuple[str, ...]] = ("state",)
    fields: ClassVar[tuple[str, ...]]

    def show(self, env: Env, observation: Any) -> str:
        return name_values(self.fields, observation)


class CartPole(_Machine):
    variables = ("state", "steps_beyond_terminated")
    fields = ("cart position", "cart velocity", "pole angle", "pole angular velocity")
    actions = ("left", "right")
    goal = (
        "Keep the pole upright for as long as you can by pushing the cart left or right. You lose when "
        "the pole's angle passes ±0.2094 radians or the cart's position passes ±2.4. Right is positive."
    )

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        self.worst_reward = -1.0 if self.core.spec.kwargs.get("sutton_barto_reward") else 0.0


class MountainCar(_Machine, _Race):
    fields = ("position", "velocity")
    actions: Sequence[str] = ("left", "coast/none/nothing/noop", "right")
    goal = (
        "Drive the car out of the valley to position 0.5, on the right. The engine is too weak to climb "
        "straight up, so rock back and forth. Each step costs 1."
    )


class MountainCarContinuous(MountainCar):
    actions = ()
    worst_reward = -0.1
    goal = (
        "Drive the car out of the valley to position 0.45, on the right, which earns 100. The engine is too "
        "weak to climb straight up, so rock back and forth. An action is a force, positive to the right, and "
        "costs a tenth of its square."
    )


class Pendulum(_Machine):
    variables = ("state", "last_u")
    fields = ("cos(angle)", "sin(angle)", "angular velocity")
    worst_reward = -(math.pi**2 + 0.1 * 8**2 + 0.001 * 2**2)
    goal = (
        "Swing the pendulum up to angle 0 and hold it there. An action is a torque; a positive one increases "
        "the angle. Each step costs angle² + 0.1 angular velocity² + 0.001 torque²."
    )


class Acrobot(_Machine, _Race):
    fields = (
        "cos(angle 1)",
        "sin(angle 1)",
        "cos(angle 2)",
        "sin(angle 2)",
        "angular velocity 1",
        "angular velocity 2",
    )
    actions = ("negative", "none/nothing/noop", "positive")
    goal = (
        "Swing the tip of a hanging chain of two links above the bar: -cos(angle 1) - cos(angle 1 + angle 2) "
        "must pass 1. Angle 1 is the upper link's, from straight down, and angle 2 the lower's, from the "
        "upper. An action is the torque between the links. Each step costs 1."
    )


class LunarLander(_Machine):
    variables = ()
    fields = (
        "x",
        "y",
        "x velocity",
        "y velocity",
        "angle",
        "angular velocity",
        "left leg touches",
        "right leg touches",
    )
    worst_reward = -100.0
    goal = "Land gently at x = 0, y = 0, on little fuel. Coming to rest earns 100 and a crash costs 100."

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        if self.core.continuous:
            self.goal += (
                " The first number fires the main engine if it is above 0; the second fires the left engine "
                "if it is below -0.5 and the right one if it is above 0.5."
            )
        else:
            self.actions = ("nothing/none/noop", "left/left engine", "main/main engine", "right/right engine")

    def solved(self, observation: Any, reward: float, terminated: bool, info: Mapping[str, Any]) -> bool:
        return terminated and reward == 100


class Simulation(Game):
    """The other Box2D games, and MuJoCo's robots."""

    trusted = True
    worst_reward = -10.0
    goals: ClassVar = {
        "CarRacing": "Drive the whole track, fast. A list of numbers is steering, gas and brake.",
        "HumanoidStandup": "Make the robot stand up. An action is the torque on each joint.",
        "InvertedDoublePendulum": "Keep both poles upright. An action is the force on the cart.",
        "InvertedPendulum": "Keep the pole upright. An action is the force on the cart.",
        "Pusher": "Push the object to its target with the arm. An action is the torque on each joint.",
        "Reacher": "Bring the arm's tip to the target. An action is the torque on each joint.",
    }

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        run = "Move the robot forward fast, with little effort. An action is the torque on each joint."
        self.goal = self.goals.get(type(self.core).__name__.removesuffix("Env"), run)


# By the module of the entry point, so that a user's own registration of one of these is known too.
_GAMES: dict[str, type[Game]] = {
    "gymnasium.envs.toy_text.frozen_lake": FrozenLake,
    "gymnasium.envs.toy_text.cliffwalking": CliffWalking,
    "gymnasium.envs.toy_text.taxi": Taxi,
    "gymnasium.envs.toy_text.blackjack": Blackjack,
    "gymnasium.envs.classic_control.cartpole": CartPole,
    "gymnasium.envs.classic_control.mountain_car": MountainCar,
    "gymnasium.envs.classic_control.continuous_mountain_car": MountainCarContinuous,
    "gymnasium.envs.classic_control.pendulum": Pendulum,
    "gymnasium.envs.classic_control.acrobot": Acrobot,
    "gymnasium.envs.box2d.lunar_lander": LunarLander,
}


def game_for(spec: EnvSpec) -> type[Game]:
    if spec.additional_wrappers:  # They may change anything.
        return Game
    entry = spec.entry_point
    module = entry.partition(":")[0] if isinstance(entry, str) else getattr(entry, "__module__", "")
    simulated = module.startswith(("gymnasium.envs.box2d.", "gymnasium.envs.mujoco."))
    return _GAMES.get(module, Simulation if simulated else Game)


def _declared_action_names(env: Env) -> list[str]:
    """Names given in Atari's way or in MiniGrid's, unless a wrapper has changed the actions."""
    core: Any = env.unwrapped
    space = env.action_space
    if not isinstance(space, spaces.Discrete) or space is not core.action_space:
        return []
    names = []
    if hasattr(core, "get_action_meanings"):
        names = [str(name).lower() for name in core.get_action_meanings()]
    elif isinstance(getattr(core, "actions", None), enum.EnumMeta):
        by_number = {member.value: member.name.lower() for member in core.actions}
        names = [by_number.get(number, "") for number in range(space.start, space.start + space.n)]
    usable = len(set(names)) == len(names) == space.n and all(name[:1].isalpha() for name in names)
    return names if usable else []


def _check_probabilities(options: Mapping[str, Any], *names: str) -> None:
    for name in names:
        value = options.get(name, 0)
        if not isinstance(value, int | float) or not 0 <= value <= 1:
            raise InvalidRequest(f"option {name!r} is a probability: give a number from 0 to 1")


def _slipping(probability: float) -> str:
    return f" It is slippery: {probability:.0%} of moves go where you aim, and the rest to either side."


def _rows(cells: Any) -> list[str]:
    return [row.tobytes().decode() for row in cells]


def _mark(rows: Sequence[str], row: int, column: int, symbol: str) -> str:
    return "\n".join([*rows[:row], rows[row][:column] + symbol + rows[row][column + 1 :], *rows[row + 1 :]])
