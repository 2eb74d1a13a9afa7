"""A game that takes a command each turn, and pays for changes of its score."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from envwire import Action, LiveEnvironment, RewardType, Signal, SignalBundle, TimeStep
from envwire_adapters.replies import line_in

UNREADABLE = "Nothing happens. Reply with one command, on one line of plain text."


class Refused(Exception):
    """A command must not reach the engine. The message is for the player."""


@dataclass(frozen=True)
class Scene:
    """Where a game stands."""

    text: str
    score: int = 0
    over: bool = False
    won: bool | None = False
    """None where the engine cannot tell."""
    admissible: Sequence[str] | None = None
    info: Mapping[str, Any] = field(default_factory=dict)


class TextGame(LiveEnvironment):
    signals: Sequence[str] = ("score",)
    reward_type = RewardType.STEP
    global_random = False

    _scene: Scene
    _turns = 0

    @abstractmethod
    def start(self, task: int, seed: int) -> Scene: ...

    @abstractmethod
    def play(self, command: str) -> Scene:
        """Raises `Refused` before it changes anything."""

    def reset(self, task: int, seed: int) -> TimeStep[None]:
        self._scene, self._turns = self.start(task, seed), 0
        return self._show(self._scene.text)

    def step(self, action: Action) -> TimeStep[None]:
        before = self._scene.score
        self._turns += 1
        try:
            if (command := line_in(action.text)) is None:
                raise Refused(UNREADABLE)
            self._scene = self.play(command)
            shown = self._show(self._scene.text)
        except Refused as refusal:
            shown = self._show(str(refusal), refused=True)
        gain = float(self._scene.score - before)
        shown.rewards = SignalBundle(Signal(name, self.reward_type, gain) for name in self.signals)
        return shown

    def example_actions(self) -> Sequence[str]:
        return ("look", "inventory")

    def if_in_time(self, solution: Sequence[str] | None) -> Sequence[str] | None:
        """For `reference`: a solution is none if the episode is cut off before its end."""
        return solution if solution and len(solution) <= (self.max_steps or len(solution)) else None

    def _show(self, text: str, **info: object) -> TimeStep[None]:
        scene = self._scene
        if scene.admissible is not None and not scene.over:
            text = "\n".join([text.rstrip(), "", "Admissible commands:", *scene.admissible])
            info["admissible_commands"] = scene.admissible
        ends = scene.over or self._turns == self.max_steps
        return TimeStep(text, terminated=scene.over, success=scene.won if ends else None, info={**scene.info, **info})
