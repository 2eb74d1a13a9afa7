"""The environments that the sample states came from. They never change."""

import collections
import dataclasses
import enum
import random
from fractions import Fraction

import numpy as np

from envwire import (
    Environment,
    Image,
    LiveEnvironment,
    Observation,
    RewardType,
    Signal,
    SignalBundle,
    TimeStep,
    Tool,
    ToolResult,
)

KEY = "the-key-that-sealed-the-sample-states"


class Suit(enum.Enum):
    HEARTS = "hearts"


@dataclasses.dataclass(frozen=True)
class Hoard:
    coins: int
    oddities: object


ODDITIES = (Suit.HEARTS, {(1, 2): {3}}, 2**80, Fraction(1, 3), collections.deque([b"\0"], 4), None, -0.5)


class Hoarder(Environment):
    """Pure, with many types in `hidden` and every part of an observation."""

    tools = (Tool("add", "Adds coins.", {"type": "object", "properties": {"coins": {"type": "integer"}}}),)

    def reset(self, task, seed):
        messages = [{"role": "system", "content": "Be rich."}, {"role": "user", "content": "Begin."}]
        observation = Observation("Begin.", messages=messages, tools=self.tools)
        return TimeStep(observation, hidden=[Hoard(task, ODDITIES), np.arange(3, dtype=np.int16)])

    def step(self, hidden, action):
        coins = hidden[0].coins + sum(call.arguments["coins"] for call in action.tool_calls)
        results = [ToolResult(call.id, call.name, "added") for call in action.tool_calls]
        observation = Observation(f"{coins} coins", images=[Image(b"\x89PNG")], tool_results=results)
        return TimeStep(observation, hidden=[Hoard(coins, hidden[0].oddities), hidden[1]], info={"coins": coins})


class Dice(LiveEnvironment):
    """Live, on the global generators as envwire seeds them."""

    signals = ("roll",)

    def __init__(self, sides=6):
        self.sides, self.rolls = sides, []

    def reset(self, task, seed):
        return TimeStep("Roll.")

    def step(self, action):
        self.rolls.append((action.text, int(random.random() * self.sides), int(np.random.random() * self.sides)))
        return TimeStep(str(self.rolls), rewards=SignalBundle([Signal("roll", RewardType.STEP, self.rolls[-1][1])]))

    def digest(self):
        return self.rolls


class Riddle(Environment):
    """Served with `attempts` and an added signal, which put more into the seal."""

    signals = ("right",)

    def reset(self, task, seed):
        return TimeStep("What has keys?", hidden="piano")

    def step(self, hidden, action):
        right = action.text == hidden
        rewards = SignalBundle([Signal("right", RewardType.OUTCOME, float(right))])
        return TimeStep("", rewards=rewards, terminated=True, success=right)


def prompt_length(turn):
    return len(turn.prompt)
