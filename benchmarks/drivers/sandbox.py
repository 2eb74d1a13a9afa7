"""What a sandbox costs, one run at a time: an empty program, and HumanEval's reference solutions through a server."""

import itertools
import time
from collections.abc import Callable

from benchmarks.drivers.episodes import WARM_UP_SHARE
from benchmarks.systems.envwire import only_env
from benchmarks.trial import Stage, Tally


def empty_program(stage: Stage) -> Tally:
    from envwire_adapters.sandbox import Sandbox

    sandbox = Sandbox()
    return _one_at_a_time(stage, lambda: sandbox.run_python("pass").exit_code == 0)


def humaneval(stage: Stage) -> Tally:
    from human_eval.data import read_problems

    solutions = itertools.cycle(enumerate(problem["canonical_solution"] for problem in read_problems().values()))
    with only_env(stage.address) as env:
        return _one_at_a_time(stage, lambda: env.score(*next(solutions)).total == 1)


def _one_at_a_time(stage: Stage, succeeds: Callable[[], bool]) -> Tally:
    def repeat(seconds: float) -> Tally:
        tally, deadline = Tally(), time.perf_counter() + seconds
        while (began := time.perf_counter()) < deadline:
            if succeeds():
                tally.steps += 1
                tally.latencies.append(time.perf_counter() - began)
            else:
                tally.errors.append("correct code failed in the sandbox")
        return tally

    repeat(stage.seconds * WARM_UP_SHARE)
    with stage.window():
        return repeat(stage.seconds)
