"""`alfworld/valid_unseen`: ALFWorld's household tasks, as text."""

import hashlib
import json
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import alfworld
import textworld
from alfworld.agents.environment.alfred_tw_env import TASK_TYPES, AlfredDemangler

from envwire import InvalidRequest, RewardType, hints
from envwire_adapters.text_games.game import Refused, Scene, TextGame

_SPLITS = ("train", "valid_seen", "valid_train", "valid_unseen")

# Each engine maps its own 34 MB copy of the planner. Unloading one makes the process crash as it exits.
_idle_engines: list[Any] = []


class ALFWorld(TextGame):
    signals = ("won",)
    reward_type = RewardType.OUTCOME
    branching = "fork"

    def __init__(
        self,
        split: str,
        /,
        *,
        data: str | Path | None = None,
        task_types: str | Sequence[str] = tuple(TASK_TYPES.values()),
        admissible_commands: bool = False,
        max_steps: int | None = 50,
    ) -> None:
        self._folder = Path(data or alfworld.ALFWORLD_DATA, "json_2.1.1", split).expanduser().absolute()
        self._task_types = [task_types] if isinstance(task_types, str) else task_types
        self._lists_commands, self.max_steps = admissible_commands, max_steps
        self._engine: Any = None

    def setup(self) -> None:
        for kind in self._task_types:
            if kind not in TASK_TYPES.values():
                raise hints.unknown("task type", str(kind), TASK_TYPES.values())
        self._games = dict(self._solvable_games())
        if not self._games:
            raise InvalidRequest(
                f"there are no games of these task types in {self._folder}: run `alfworld-download`, "
                "or set the option 'data' to the folder that holds json_2.1.1"
            )
        self._paths, self.num_tasks = list(self._games), len(self._games)
        _idle_engines.append(_take_engine())  # Every forked episode finds this one, and shares its pages.

    def identity(self) -> object:
        versions = alfworld.info.__version__, textworld.__version__
        return versions, list(self._games.values()), self._lists_commands, self.max_steps

    def start(self, task: int, seed: int) -> Scene:
        path = self._paths[task]
        self._engine = _take_engine()
        with mock.patch.object(sys, "argv", []):  # The planner overwrites it.
            self._engine.load(json.loads(path.read_bytes()))
            state = self._engine.reset()
        self._about = {"game": path.parent.relative_to(self._folder).as_posix(), "task_type": _task_type(path)}
        return self._describe(state)

    def play(self, command: str) -> Scene:
        if command not in self._admissible:  # The engine's own answer, for which it takes as long as for a move.
            raise Refused("Nothing happens.")
        return self._describe(self._engine.step(command)[0])

    def reference(self, task: int, seed: int) -> Sequence[str] | None:
        return self.if_in_time(json.loads(self._paths[task].read_bytes()).get("walkthrough"))

    def close(self) -> None:
        if self._engine is not None:
            _idle_engines.append(self._engine)
            self._engine = None

    def _describe(self, state: Any) -> Scene:
        self._admissible, won = state["admissible_commands"], bool(state["won"])
        listed = self._admissible if self._lists_commands else None
        return Scene(state["feedback"], int(won), over=won, won=won, admissible=listed, info=self._about)

    def _solvable_games(self) -> Iterator[tuple[Path, str]]:
        """Those that ALFWorld's own loader takes, each with its checksum, in the order of their names."""
        for path in sorted(self._folder.glob("*/*/game.tw-pddl"), key=lambda path: path.parts):
            if _task_type(path) in self._task_types and "Sliced" not in path.parts[-3]:
                content = path.read_bytes()
                try:
                    is_solvable = json.loads(content).get("solvable")
                except ValueError as error:
                    raise InvalidRequest(f"{path} is damaged ({error}): run `alfworld-download` again") from None
                if is_solvable:
                    yield path, hashlib.sha256(content).hexdigest()


def _task_type(game: Path) -> str:
    return game.parts[-3].partition("-")[0]


def _take_engine() -> Any:
    if _idle_engines:
        return _idle_engines.pop()
    return AlfredDemangler(textworld.envs.PddlEnv(textworld.EnvInfos(won=True, admissible_commands=True)))


def find(name: str) -> Callable[..., ALFWorld]:
    if name not in _SPLITS:
        raise hints.unknown("split", name, _SPLITS)
    return partial(ALFWorld, name)


def names() -> Sequence[str]:
    return _SPLITS
