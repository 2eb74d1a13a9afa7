"""Higher or lower: find a number from 1 to 7 in three guesses. A player who ignores the hints wins at most 3 in 7."""

import random

from envwire import Action, LiveEnvironment, RewardType, Signal, SignalBundle, TimeStep

NUMBERS = [str(number) for number in range(1, 8)]


class HigherLower(LiveEnvironment):
    """It is mutable, as most games are, so an episode that loses its replica has to be replayed on another."""

    max_steps = 3
    signals = ("win",)
    global_random = False

    def reset(self, task: int, seed: int) -> TimeStep[None]:
        self.secret = random.Random(f"{task} {seed}").choice(NUMBERS)
        return TimeStep("guess")

    def step(self, action: Action) -> TimeStep[None]:
        guess = action.text.strip()
        if guess == self.secret:
            win = SignalBundle([Signal("win", RewardType.OUTCOME, 1.0)])
            return TimeStep("right", rewards=win, terminated=True, success=True)
        if guess not in NUMBERS:
            return TimeStep("guess")
        return TimeStep("higher" if guess < self.secret else "lower")
