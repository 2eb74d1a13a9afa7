"""Wordle. The game keeps no secret word: it marks each guess by one that fits all the marks so far."""

from __future__ import annotations

import random
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from envwire import Action, InvalidRequest, LiveEnvironment, TimeStep, hints
from envwire_adapters.lmrl import library
from envwire_adapters.replies import HOW_TO_REPLY, command_in

_CHECKOUT = library.checkout("termcolor")
_RULES = (
    "Guess a word of five letters in six tries. Each letter of a guess is marked g (in the right place), "
    "y (elsewhere in the word) or b (not in the word)."
)


class Wordle(LiveEnvironment):
    signals = library.SIGNALS
    max_steps = 6
    branching = "copy"
    global_random = False

    def __init__(self, *, path: str | Path | None = None, words: str = "wordle_official_400") -> None:
        self._path, self._list = path, words

    def setup(self) -> None:
        with _CHECKOUT.loading(self._path) as root:
            from llm_rl_scripts.wordle.env import game

        lists = {file.stem: file for file in root.glob("llm_rl_scripts/wordle/vocab/*.txt")}
        if self._list not in lists:
            raise hints.unknown("word list", str(self._list), lists)
        self._rules, self._words = game, game.Vocabulary.from_file(lists[self._list]).all_vocab
        if not self._words:
            raise InvalidRequest(f"{lists[self._list]} has no words of five letters")

    def identity(self) -> object:
        return "wordle", self._words

    def example_actions(self) -> Sequence[str]:
        return list(self._words[:: len(self._words) // 8 + 1])

    def reference(self, task: int, seed: int) -> Sequence[str] | None:
        game, done = self._new_game(task, seed), False
        while not done:
            game, reward, done = game.next(game.vocab.filtered_vocab[0])
        return game.action_history if reward == 0 else None

    def reset(self, task: int, seed: int) -> TimeStep[None]:
        self._game = self._new_game(task, seed)
        return TimeStep(f"{_RULES} {HOW_TO_REPLY}")

    def step(self, action: Action) -> TimeStep[None]:
        self._game, reward, done = self._game.next(command_in(action.text).lower().replace(" ", ""))
        marks = self._game.transition_sequence()[-1][1::3]  # Of "<g><b>...".
        return TimeStep(
            " ".join(marks) or "That is not in the word list.",
            rewards=library.rewards(reward),
            terminated=done,
            success=reward == 0 if done else None,
        )

    def _new_game(self, task: int, seed: int) -> Any:
        words = self._rules.Vocabulary(self._words, None, fill_cache=False, rng=random.Random(f"{task} {seed}"))
        return self._rules.WordleGame(self._rules.WordleState.initial_state(), words, [])
