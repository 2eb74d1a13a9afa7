"""What an episode's past costs: branching from a deep state, and stepping far into a long episode."""

import statistics
import time

from benchmarks.drivers.batches import successes
from benchmarks.systems.envwire import only_env
from benchmarks.trial import Stage, Tally
from envwire import Env, State, StepResult

BRANCHES, BRANCH_DEPTH, TIMED_REPLAYS = 64, 50, 2
EARLY_STEP, LATE_STEP, NEIGHBOURS = 50, 5000, 45


def branch(stage: Stage, *, at_once: bool) -> Tally:
    tally = Tally()
    with only_env(stage.address) as env:
        state = _state_at(env, BRANCH_DEPTH)
        pairs = [(state, f"branch {number}") for number in range(BRANCHES)]
        with stage.window():
            results = successes(env.step_many(pairs), tally) if at_once else [env.step(*pair) for pair in pairs]
    if not tally.errors and list(map(_text, results)) != [f"{BRANCH_DEPTH + 1} {action}" for _, action in pairs]:
        tally.errors.append("a branch has the wrong observation")
    return tally


def replay_each(stage: Stage) -> Tally:
    """Times a few replays, and scales that to all branches."""
    with only_env(stage.address) as env:
        state = _state_at(env, BRANCH_DEPTH)
        env.step(state, "on")  # This takes the live instance, so every further step of the state replays.
        with stage.window():
            replays = [_timed_step(env, state, f"branch {number}")[1] for number in range(TIMED_REPLAYS)]
    return Tally(figures={"seconds": min(replays) * BRANCHES})


def early_and_late(stage: Stage) -> Tally:
    """Steps a young and an old episode in turn, so that both meet the same machine."""
    with only_env(stage.address) as env:
        late, early = (_state_at(env, step - NEIGHBOURS - 1) for step in (LATE_STEP, EARLY_STEP))
        states = {"late_step_ms": late, "early_step_ms": early}
        times: dict[str, list[float]] = {name: [] for name in states}
        with stage.window():
            for name in list(states) * (2 * NEIGHBOURS + 1):
                states[name], seconds = _timed_step(env, states[name], "on")
                times[name].append(seconds * 1e3)
    return Tally(figures={name: statistics.median(times[name]) for name in times})


def _state_at(env: Env, depth: int) -> State:
    state = env.reset()
    for _ in range(depth):
        state = env.step(state, "on").next_state
    return state


def _timed_step(env: Env, state: State, action: str) -> tuple[State, float]:
    began = time.perf_counter()
    return env.step(state, action).next_state, time.perf_counter() - began


def _text(result: StepResult) -> str:
    return result.next_state.observation.text
