"""A trainer's loop on envwire's blocking client: `step_many` over all episodes, and `reset_many` for those that end."""

import random
import time
from collections.abc import Sequence
from typing import TypeVar

from benchmarks.drivers.episodes import WARM_UP_SHARE
from benchmarks.systems.envwire import only_env, read
from benchmarks.trial import Stage, Tally
from benchmarks.workloads import Workload, seed_for
from envwire import EnvwireError, State

Result = TypeVar("Result")


def step_many(workload: type[Workload], episodes: int, stage: Stage) -> Tally:
    tally, rng = Tally(), random.Random(0)
    states: list[State] = []

    def play(seconds: float) -> int:
        steps, deadline = 0, time.perf_counter() + seconds
        while time.perf_counter() < deadline:
            seeds = [(0, seed_for(workload, rng)) for _ in range(episodes - len(states))]
            states.extend(successes(env.reset_many(seeds), tally))
            results = successes(env.step_many([(state, rng.choice(workload.actions)) for state in states]), tally)
            # Results are read as the other drivers read them, so that all do the same work.
            states[:] = [result.next_state for result in results if not read(result)[2]]
            steps += len(results)
        return steps

    with only_env(stage.address) as env:
        play(stage.seconds * WARM_UP_SHARE)
        with stage.window():
            tally.steps = play(stage.seconds)
    return tally


def successes(outcomes: Sequence[Result | EnvwireError], tally: Tally) -> list[Result]:
    """The results of a `_many` call. Its errors go to the tally."""
    tally.errors += [repr(outcome) for outcome in outcomes if isinstance(outcome, EnvwireError)]
    return [outcome for outcome in outcomes if not isinstance(outcome, EnvwireError)]
