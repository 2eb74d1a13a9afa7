"""`minigrid/MiniGrid-DoorKey-8x8-v0`, `minigrid/BabyAI-GoToLocal-v0`: grid worlds, seen as text or as pictures."""

import re
from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any

import gymnasium
import minigrid
from gymnasium.envs.registration import EnvSpec
from minigrid.core.constants import IDX_TO_COLOR, IDX_TO_OBJECT, STATE_TO_IDX

from envwire import InvalidRequest, LiveEnvironment, hints
from envwire_adapters.gymnasium.environment import GymnasiumEnvironment
from envwire_adapters.gymnasium.games import Game
from envwire_adapters.gymnasium.registry import Env

_ACTIONS = ("left/turn left", "right/turn right", "forward", "pickup/pick up", "drop", "toggle/open", "done")
_COMPASS = ("east", "south", "west", "north")
_DOOR_STATES = {number: state for state, number in STATE_TO_IDX.items()}
_SYMBOLS = dict(unseen="?", empty=".", floor=".", wall="#", lava="~", door="D", key="K", ball="O", box="B", goal="G")  # noqa: C408
_SYMBOL_BY_CODE = "".join(_SYMBOLS.get(IDX_TO_OBJECT.get(code), "?") for code in range(256)).encode()
_THING = re.compile("[DKOBG]")

_RULES = (
    "Carry out your mission in as few turns as you can. You see only what is in front of you. 'left' and 'right' "
    "turn you on the spot. 'pickup', 'drop' and 'toggle' act on the cell ahead, and you can carry one thing. "
    "'toggle' opens a door or a box; a locked door needs you to carry the key of its colour. "
    "On a map you are the ^ and look up. # is a wall, . is floor, ~ is lava, ? is out of sight, D is a door, "
    "K a key, O a ball, B a box and G a goal square."
)


class GridWorld(Game):
    trusted = True
    goal = _RULES

    def __init__(self, env: Env) -> None:
        self.actions = _ACTIONS[: env.action_space.n]  # type: ignore[attr-defined]
        super().__init__(env)

    def show(self, env: Env, observation: Any) -> str:
        """From the library's observation alone, whose cells are indexed by column, then by row from the far end."""
        size, cells = len(observation["image"]), observation["image"].transpose(1, 0, 2).tobytes()
        symbols = cells[::3].translate(_SYMBOL_BY_CODE).decode()
        own = size * (size - 1) + size // 2  # It shows what is carried.
        carried = "nothing" if symbols[own] == "." else _name(cells[3 * own : 3 * own + 3])
        lines = [
            f"Mission: {observation['mission']}",
            f"You face {_COMPASS[observation['direction']]} and carry {carried}.",
        ]
        if env.render_mode is None:
            symbols = f"{symbols[:own]}^{symbols[own + 1 :]}"
            lines.append(_blank_map(size) % tuple(symbols))
            for thing in _THING.finditer(symbols):
                at = thing.start()
                lines.append(f"You see {_name(cells[3 * at : 3 * at + 3])}: {_place(at, size)}.")
        return "\n".join(lines)

    def solved(self, observation: Any, reward: float, terminated: bool, info: Mapping[str, Any]) -> bool:
        return terminated and reward > 0  # The library pays only for a mission that is done, and then 0.1 or more.


class MiniGridEnvironment(GymnasiumEnvironment):
    kind_of = staticmethod(lambda spec: GridWorld)
    snapshot = LiveEnvironment.snapshot  # So it is deep-copied, which these games allow.

    def __init__(self, spec: EnvSpec, /, **options: Any) -> None:
        # The library's own picture is of the whole grid, which would give away what the agent has to find.
        super().__init__(spec, **{"agent_pov": True, **options})
        self.branching = "copy"

    def identity(self) -> object:
        return [minigrid.__version__, super().identity()]


def find(name: str) -> Callable[..., MiniGridEnvironment]:
    if name not in names():
        raise InvalidRequest(f"{hints.unknown('MiniGrid id', name, names())} `envwire list minigrid` shows them all.")
    return partial(MiniGridEnvironment, gymnasium.registry[name])


def names() -> list[str]:
    return [spec.id for spec in gymnasium.registry.values() if str(spec.entry_point).startswith("minigrid.")]


@cache
def _blank_map(size: int) -> str:
    return "\n".join([" ".join(["%s"] * size)] * size)


@cache
def _name(cell: bytes) -> str:
    kind, colour, state = cell
    noun = f"{IDX_TO_COLOR[colour]} {IDX_TO_OBJECT[kind]}"
    if IDX_TO_OBJECT[kind] == "door":
        noun = f"{_DOOR_STATES[state]} {noun}"
    return f"an {noun}" if noun.startswith("o") else f"a {noun}"


@cache
def _place(at: int, size: int) -> str:
    ahead, right = size - 1 - at // size, at % size - size // 2
    distances = {"ahead": ahead, "right": right, "left": -right}
    return ", ".join(f"{distance} {way}" for way, distance in distances.items() if distance > 0)
