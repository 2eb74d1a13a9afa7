"""`textworld/games/tw-simple.z8`: a game that TextWorld made, or a folder of them."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import textworld

from envwire import InvalidRequest
from envwire_adapters.text_games.game import Scene, TextGame
from envwire_adapters.text_games.stories import Guard, find_stories, interpreter_seed, is_named_for_textworld


class TextWorld(TextGame):
    branching = "copy"

    def __init__(self, place: str | Path, /, *, admissible_commands: bool = False, max_steps: int | None = 100) -> None:
        self._place, self._lists_commands, self.max_steps = place, admissible_commands, max_steps

    def setup(self) -> None:
        self._stories = find_stories(self._place)
        self.num_tasks = len(self._stories)
        for story in self._stories:
            if story.path.suffix != ".z8" or not story.path.with_suffix(".json").is_file():
                raise InvalidRequest(
                    f"{story.path} is no .z8 file with TextWorld's .json file beside it: keep the two together, "
                    "or play it with the jericho adapter"
                )

    def identity(self) -> object:
        stories = [(story.checksum, is_named_for_textworld(story)) for story in self._stories]
        return textworld.__version__, stories, self._lists_commands, self.max_steps

    def start(self, task: int, seed: int) -> Scene:
        story = self._stories[task]
        self._env = textworld.start(str(story.path), textworld.EnvInfos(admissible_commands=self._lists_commands))
        self._frotz, self._tracker = self._env.unwrapped._jericho, self._env._wrapped_env
        self._env.seed(interpreter_seed(seed))
        opening = self._env.reset()
        self._guard = Guard(self._frotz, story, is_textworld=True)
        return self._describe(opening)

    def play(self, command: str) -> Scene:
        return self._describe(self._env.step(self._guard.admit(command))[0])

    def digest(self) -> object:
        return self._guard.digest()

    def snapshot(self) -> object:
        # The library's own `copy` takes as long as 30 steps. A function keeps the game's rules from a deep copy.
        progress = self._tracker._game_progression and self._tracker._game_progression.copy()
        return self._frotz.get_state(), lambda: progress and progress.copy(), self._scene, self._turns

    def restore(self, snapshot: Any) -> None:
        state, copy_progress, self._scene, self._turns = snapshot
        self._frotz.set_state(state)
        self._tracker._game_progression = copy_progress()
        self._env.state["score"] = self._scene.score  # It carries over where a turn prints none.

    def reference(self, task: int, seed: int) -> Sequence[str] | None:
        return self.if_in_time(textworld.Game.load(str(self._stories[task].path.with_suffix(".json"))).walkthrough)

    def example_actions(self) -> Sequence[str]:
        return ("look", "inventory", "go north", "go east", "go south", "go west")

    def _describe(self, state: Any) -> Scene:
        score, won = state["score"] or 0, state["won"]
        over = won or state["lost"] or self._frotz.game_over()
        info = {"score": score, "max_score": state["max_score"]}
        return Scene(state["feedback"], score, over, won, state.get("admissible_commands"), info)


def find(name: str | Path) -> Callable[..., TextWorld]:
    return partial(TextWorld, name)
