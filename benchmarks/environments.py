"""What envwire serves: the shared workloads, and environments for what no peer can do."""

import asyncio
import time
from collections.abc import Awaitable

from benchmarks.workloads import SLOW_ACTION, AnyWorkload, Echo, Seen
from envwire import Action, Environment, Image, LiveEnvironment, Observation, RewardType, Signal, SignalBundle, TimeStep


class Shared(LiveEnvironment):
    """The same mutable objects that the peers serve."""

    global_random = False  # No workload draws from it, and no peer keeps it apart for each episode.

    def reset(self, task: int, seed: int) -> TimeStep[None]:
        self.workload = AnyWorkload()
        return TimeStep(_observation(self.workload.reset(seed)))

    def step(self, action: Action) -> TimeStep[None]:
        seen, reward, done = self.workload.step(action.text)
        return TimeStep(_observation(seen), rewards=_rewards(reward), terminated=done)


class PureEcho(Environment[int]):
    """The echo workload, with its turn in `hidden`."""

    def reset(self, task: int, seed: int) -> TimeStep[int]:
        return _echo(0)

    def step(self, hidden: int, action: Action) -> TimeStep[int] | Awaitable[TimeStep[int]]:
        return _echo(hidden + 1)


class SometimesSlow(PureEcho):
    def step(self, hidden: int, action: Action) -> TimeStep[int]:
        if action.text == SLOW_ACTION:
            time.sleep(0.2)
        return _echo(hidden + 1)


class Waiting(PureEcho):
    async def step(self, hidden: int, action: Action) -> TimeStep[int]:
        await asyncio.sleep(0.1)
        return _echo(hidden + 1)


class Endless(LiveEnvironment):
    """Says its turn and the action, so that a branch from the wrong state shows."""

    def reset(self, task: int, seed: int) -> TimeStep[None]:
        self.turn = 0
        return TimeStep("0")

    def step(self, action: Action) -> TimeStep[None]:
        self.turn += 1
        return TimeStep(f"{self.turn} {action.text}")


class Replayed(Endless):
    def step(self, action: Action) -> TimeStep[None]:
        time.sleep(0.02)
        return super().step(action)


class Copied(Replayed):
    branching = "copy"


class Forked(Replayed):
    branching = "fork"


def env_id(environment: type) -> str:
    return f"python/{environment.__module__}:{environment.__name__}"


def _echo(turn: int) -> TimeStep[int]:
    rewards = _rewards(0.0) if turn else SignalBundle()
    return TimeStep(_observation(Echo.observation), hidden=turn, rewards=rewards, terminated=turn >= Echo.steps)


def _observation(seen: Seen) -> str | Observation:
    return seen if isinstance(seen, str) else Observation(images=(Image(seen),))


def _rewards(reward: float) -> SignalBundle:
    return SignalBundle((Signal("reward", RewardType.OUTCOME, reward),))
