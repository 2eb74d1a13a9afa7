"""An episode of ScienceWorld."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any

import scienceworld
from py4j.protocol import Py4JJavaError
from scienceworld.constants import ID2TASK

from envwire import InvalidRequest, hints
from envwire_adapters.scienceworld.simulator import Simulator, World, assign
from envwire_adapters.text_games.game import Scene, TextGame

EXPERIMENTS: list[str] = list(ID2TASK.values())

_SPLITS = {"train": ("Train",), "dev": ("Dev",), "test": ("Test",), "all": ("Train", "Dev", "Test")}
_SIMPLIFICATIONS = ("noElectricalAction", "openContainers", "openDoors", "selfWateringFlowerPots", "teleportAction")
_LEAST_MEMORY_MB = 128
_SOLVED, _FAILED = 100, -100


class ScienceWorld(TextGame):
    branching = "replay"  # A forked child would share its parent's world, which lives in the JVM.

    def __init__(
        self,
        experiments: Sequence[str],
        /,
        *,
        split: str = "all",
        simplifications: str = "",
        admissible_commands: bool = False,
        max_steps: int | None = 100,
        java_memory_mb: int = 2048,
    ) -> None:
        self._experiments, self._split, self._simplifications = experiments, split, simplifications
        self._lists_commands, self.max_steps, self._memory_mb = admissible_commands, max_steps, java_memory_mb
        self._world: World | None = None

    def setup(self) -> None:
        self._check_options()
        self._simulator, self._prototype = Simulator(self._memory_mb), self
        self._tasks = list(self._variations())
        self.num_tasks = len(self._tasks)

    def identity(self) -> object:
        return scienceworld.__version__, self._tasks, self._simplifications, self._lists_commands, self.max_steps

    def start(self, task: int, seed: int) -> Scene:
        experiment, variation = self._tasks[task]
        self._about = {"experiment": experiment, "variation": variation}
        self._world = self._simulator.new_world()
        with self._world.entered() as interface:
            interface.load(experiment, variation, self._simplifications, False)
            assign(interface, "taskMaker", None)  # It holds every variation of every task: 9 MB.
            return self._describe(interface, f"{interface.getTaskDescription()}\n\n{interface.step('look around')}")

    def play(self, command: str) -> Scene:
        assert self._world is not None
        with self._world.entered() as interface:
            try:
                return self._describe(interface, interface.step(command))
            except Py4JJavaError:  # The simulator gives this score for the exceptions that it catches itself.
                return Scene("That has broken the world.", _FAILED, over=True, info={**self._about, "score": _FAILED})

    def reference(self, task: int, seed: int) -> Sequence[str] | None:
        with closing(self._simulator.new_world()) as world, world.entered() as interface:
            interface.load(*self._tasks[task], self._simplifications, True)
            return self.if_in_time(list(interface.getGoldActionSequence()))

    def example_actions(self) -> Sequence[str]:
        return ("look around", "inventory", "open door", "0", "go to hallway", "wait1")

    def close(self) -> None:
        if self._world:
            self._world.close()
        if self is self._prototype:
            self._simulator.close()

    def _describe(self, interface: Any, text: str) -> Scene:
        score = round(100 * interface.getScore())
        over = interface.getCompleted() or score < 0
        admissible = None
        if self._lists_commands:
            assert self._world is not None
            admissible = self._world.fetch(interface.getValidActionObjectCombinations())
        return Scene(text, score, over, score >= _SOLVED, admissible, {**self._about, "score": score})

    def _variations(self) -> Iterator[tuple[str, int]]:
        with closing(self._simulator.new_world()) as world, world.entered() as interface:
            for experiment in self._experiments:
                assign(interface, "taskStr", experiment)  # All that the splits need of a load.
                splits = [getattr(interface, f"getVariations{split}")() for split in _SPLITS[self._split]]
                yield from ((experiment, variation) for variation in sorted(set().union(*splits)))

    def _check_options(self) -> None:
        if self._split not in _SPLITS:
            raise hints.unknown("split", str(self._split), _SPLITS)
        if not isinstance(self._simplifications, str):
            raise InvalidRequest("option 'simplifications' is one text with commas, as in 'openDoors,teleportAction'")
        for name in () if self._simplifications in ("", "easy") else self._simplifications.split(","):
            if name not in _SIMPLIFICATIONS:
                raise hints.unknown("simplification", name, _SIMPLIFICATIONS)
        needs_wires = any("power-component" in name or "conductivity" in name for name in self._experiments)
        if needs_wires and "noElectricalAction" in self._simplifications:
            raise InvalidRequest("the electrical tasks cannot be solved with 'noElectricalAction': leave it out")
        if self._memory_mb < _LEAST_MEMORY_MB:
            raise InvalidRequest(f"option 'java_memory_mb' must be at least {_LEAST_MEMORY_MB}")
