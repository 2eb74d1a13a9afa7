"""It has the two faults that docs/checking.md shows, one of them in the line that is named there."""

from envwire import Environment, RewardType, Signal, SignalBundle, TimeStep


class Riddle(Environment[str]):
    def __init__(self, level: int = 1):
        self.signals = ("solved",)

    def reset(self, task, seed):
        return TimeStep("Which animal am I?", hidden=("walrus", "heron")[task % 2])

    def step(self, hidden, action):
        solved = action.text[0] == hidden[0] and action.text == hidden
        rewards = SignalBundle([Signal("solved", RewardType.OUTCOME, float(solved))])
        return TimeStep("", rewards=rewards, terminated=True, success=solved, info={"gold": hidden})
