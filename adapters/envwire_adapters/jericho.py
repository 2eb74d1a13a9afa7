"""`jericho/games/zork1.z5`: a story file, or a folder of them, played in Jericho's interpreter."""

import warnings
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import jericho

from envwire import InvalidRequest
from envwire_adapters.text_games.game import Scene, TextGame
from envwire_adapters.text_games.stories import Guard, Story, find_stories, interpreter_seed, is_named_for_textworld


class Jericho(TextGame):
    branching = "copy"

    def __init__(self, place: str | Path, /, *, rewards: bool = True, max_steps: int | None = None) -> None:
        self._place, self._has_rewards, self.max_steps = place, rewards, max_steps
        self.signals = ("score",) if rewards else ()

    def setup(self) -> None:
        self._stories = find_stories(self._place)
        self.num_tasks = len(self._stories)
        for story in self._stories:
            if self._has_rewards and not (is_named_for_textworld(story) or _load(story).is_fully_supported):
                raise InvalidRequest(
                    f"Jericho cannot read the score of {story.path}, so every reward would be 0. Use a release that "
                    "it supports or a TextWorld game whose name begins with 'tw-', or set rewards=false to play anyway"
                )

    def identity(self) -> object:
        stories = [(story.checksum, is_named_for_textworld(story)) for story in self._stories]
        return jericho.__version__, stories, self._has_rewards, self.max_steps

    def start(self, task: int, seed: int) -> Scene:
        story = self._stories[task]
        self._frotz = _load(story)
        self._frotz.seed(None if seed == 0 and self._frotz.bindings else interpreter_seed(seed))
        opening = self._frotz.reset()
        self._guard = Guard(self._frotz, story, is_textworld=is_named_for_textworld(story))
        self._last_move: tuple[Any, str] | None = None
        return self._describe(*opening)

    def play(self, command: str) -> Scene:
        typed = self._guard.admit(command)
        self._last_move = self._frotz.get_state(), typed
        text, _, _, info = self._frotz.step(typed)
        return self._describe(text, info)

    def digest(self) -> object:
        return self._guard.digest()

    def snapshot(self) -> object:
        # Jericho's states lack the text that is yet to be printed. Making the last move again brings that back.
        return self._last_move, self._scene, self._turns

    def restore(self, snapshot: Any) -> None:
        self._last_move, self._scene, self._turns = snapshot
        if self._last_move is not None:
            state, typed = self._last_move
            self._frotz.set_state(state)
            self._frotz.step(typed)

    def reference(self, task: int, seed: int) -> Sequence[str] | None:
        frotz = _load(self._stories[task])
        is_known = self._has_rewards and frotz.bindings and seed == 0  # A walkthrough holds for its own seed only.
        return self.if_in_time(frotz.get_walkthrough()) if is_known else None

    def example_actions(self) -> Sequence[str]:
        return ("look", "inventory", "take all", "north", "east", "south", "west")

    def _describe(self, text: str, info: dict[str, int]) -> Scene:
        won = self._frotz.victory()
        over = won or self._frotz.game_over()
        if not self._has_rewards:
            return Scene(text, over=over, won=None)
        return Scene(text, info["score"], over, won, info={**info, "max_score": self._frotz.get_max_score()})


def _load(story: Story) -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", jericho.UnsupportedGameWarning)
        return jericho.FrotzEnv(str(story.path))


def find(name: str | Path) -> Callable[..., Jericho]:
    return partial(Jericho, name)
