"""The `game:` ids."""

import contextlib
import random
import re
from functools import partial
from importlib import metadata
from typing import Any

from gem.utils import seeding

from envwire import Action, LiveEnvironment, RewardType, Signal, SignalBundle, TimeStep, plugins
from envwire_adapters import word_games
from envwire_adapters.seeds import wide_seed
from envwire_adapters.word_games import dealing

_BOXED = re.compile(r"\\boxed\{\[?([^]}]*)")
_SAMPLES = 16


class GemGame(LiveEnvironment):
    """Options go to the game's constructor."""

    signals = ("reward",)
    branching = "copy"
    global_random = "random"

    def __init__(self, spec: Any, /, **options: Any) -> None:
        self._id, self._entry_point, self._options = spec.id, spec.entry_point, options
        self._registered, self._arguments = spec.kwargs, spec.kwargs | options

    def setup(self) -> None:
        with word_games.trying_out(self._id):
            self._class = word_games.game_class(self._entry_point)
            plugins.check_options(partial(self._class, **self._registered), self._options)
            self._examples = _examples(*self._start(seed=0))

    def identity(self) -> object:
        return [metadata.version("gem-llm"), self._id, repr(sorted(self._options.items()))]

    def example_actions(self) -> list[str]:
        return self._examples

    def reset(self, task: int, seed: int) -> TimeStep[None]:
        self._game, opening = self._start(wide_seed(task, seed))
        return TimeStep(opening)

    def step(self, action: Action) -> TimeStep[None]:
        try:
            text, reward, terminated, truncated, info = self._game.step(action.text[-word_games.LONGEST_ACTION :])
        except word_games.MISREAD:
            text, reward, terminated, truncated, info = self._game.step("")
        return TimeStep(
            _with_suffix(text, info),
            rewards=SignalBundle((Signal("reward", RewardType.STEP, float(reward)),)),
            terminated=terminated,
            truncated=truncated,
            # A game's only sign of a win: it may pay as much for a near miss.
            success=text.startswith("Congratulations") if terminated or truncated else None,
        )

    def _start(self, seed: int) -> tuple[Any, str]:
        # A constructor deals a game without a seed, which can take seconds and is never played.
        with word_games.no_downloads(), word_games.replaced(self._class, "reset", lambda _: None):
            game = self._class(**self._arguments)
        # No game draws from NumPy's global generator, which takes only 32 bits and is slow to swap.
        with word_games.replaced(seeding, "set_seed", random.seed), dealing.quickly(self._class):
            return game, _with_suffix(*game.reset(seed))


def _with_suffix(text: str, info: dict[str, Any]) -> str:
    """The board and the call to move arrive in `info`."""
    ending = "" if text.endswith("\n") else "\n"
    return f"{text}{ending}{info.get('suffix', '')}"


def _examples(game: Any, opening: str) -> list[str]:
    texts = [opening]
    with contextlib.suppress(NotImplementedError):
        texts += [game.sample_random_action() for _ in range(_SAMPLES)]
    # Some games' samples lack the box, or have brackets that the game itself would not read.
    moves = [move for text in texts for move in _BOXED.findall(text) or [text]]
    return [rf"\boxed{{{move}}}" for move in dict.fromkeys(moves) if move.strip(".")]
