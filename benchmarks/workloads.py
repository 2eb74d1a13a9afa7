"""The environments and policies that every system serves, so that only the transport differs.

Constructors are cheap on purpose: some protocols build one object for each episode.
"""

from __future__ import annotations

import functools
import random
from collections.abc import Sequence
from typing import Any, ClassVar, Protocol

Seen = str | bytes
"""An observation: text, or an encoded image."""

SLOW_ACTION = "slow"
_SENTENCE = "the agent looks at a file runs tests and then reports what it found"


class Workload(Protocol):
    actions: ClassVar[Sequence[str]]
    """The policy picks one of these at random."""

    def reset(self, seed: int) -> Seen: ...

    def step(self, action: str) -> tuple[Seen, float, bool]:
        """The observation, the reward and whether the episode is over."""


def prose(size: int, seed: int = 0) -> str:
    return " ".join(random.Random(seed).choices(_SENTENCE.split(), k=size))[:size]


class Echo:
    steps = 20
    observation: Seen = prose(200, 1)
    actions: ClassVar[Sequence[str]] = (prose(200),)

    def reset(self, seed: int) -> Seen:
        self.turn = 0
        return self.observation

    def step(self, action: str) -> tuple[Seen, float, bool]:
        self.turn += 1
        return self.observation, 0.0, self.turn >= self.steps


class Long(Echo):
    steps = 100
    observation = prose(2000, 1)
    actions: ClassVar[Sequence[str]] = (prose(1000),)


class Large(Echo):
    observation = prose(100_000, 1)


class Images(Echo):
    observation = random.Random(1).randbytes(50_000)  # Noise, as a PNG compresses no further either.


class FrozenLake:
    actions: ClassVar[Sequence[str]] = ("left", "down", "right", "up")
    spare: ClassVar[list[Any]] = []  # Finished lakes are reused, so that making one is not what is timed.

    def reset(self, seed: int) -> Seen:
        import gymnasium

        try:
            self.lake = self.spare.pop()
        except IndexError:
            self.lake = gymnasium.make("FrozenLake-v1", render_mode="ansi", max_episode_steps=20)
        self.lake.reset(seed=seed)
        return str(self.lake.render())

    def step(self, action: str) -> tuple[Seen, float, bool]:
        _, reward, terminated, truncated, _ = self.lake.step(self.actions.index(action))
        text, done = self.lake.render(), bool(terminated or truncated)
        if done:
            self.spare.append(self.lake)
        return text, float(reward), done


@functools.cache
def _chain_sum() -> Any:
    import reasoning_gym

    return reasoning_gym.create_dataset("chain_sum", size=2**31, seed=0)


class Score:
    actions: ClassVar[Sequence[str]] = (prose(1981) + "<answer>42</answer>",)

    def reset(self, seed: int) -> Seen:
        self.entry = _chain_sum()[seed]
        return str(self.entry["question"])

    def step(self, action: str) -> tuple[Seen, float, bool]:
        answer = action.rpartition("<answer>")[2].partition("</answer>")[0]
        return "scored", float(_chain_sum().score_answer(answer, self.entry)), True


class ToolCalls(Echo):
    actions: ClassVar[Sequence[str]] = (
        '<tool_call>{"name": "calculator", "arguments": {"expression": "(16 - 3 - 4) * 2"}}</tool_call>',
    )


_WORKLOADS: tuple[type[Workload], ...] = (Echo, FrozenLake, Score, Long, Large, Images, ToolCalls)


class AnyWorkload:
    """The workload that the seed names, so that one server covers them all."""

    def reset(self, seed: int) -> Seen:
        self.workload = _WORKLOADS[seed % len(_WORKLOADS)]()
        return self.workload.reset(seed)

    def step(self, action: str) -> tuple[Seen, float, bool]:
        return self.workload.step(action)


def seed_for(workload: type[Workload], rng: random.Random) -> int:
    return rng.randrange(2**28) * len(_WORKLOADS) + _WORKLOADS.index(workload)
