"""Runs a solution against a problem's tests, and says what came of it without giving the tests away."""

import marshal
from collections import defaultdict
from dataclasses import dataclass

from envwire import EnvironmentFailed
from envwire_adapters.code.guest import channel, examiner, solution
from envwire_adapters.code.problems import Problem
from envwire_adapters.code.responses import readings, solution_in
from envwire_adapters.sandbox import Run, Sandbox, bundle

_EXAMINER = bundle(channel, solution, examiner)
_LONGEST_SOLUTION = 200_000
_MARSHAL_VERSION = 2  # Any Python reads it, and equal values give equal bytes.


@dataclass(frozen=True)
class Verdict:
    correct: bool
    passed: int
    feedback: str
    timed_out: bool = False


def examine(response: str, problem: Problem, sandbox: Sandbox) -> Verdict:
    suite = problem.suite
    code = solution_in(response, suite.names)
    if not code.strip():
        return Verdict(False, 0, "The response has no code. Put it in a ```python block.")
    if len(code) > _LONGEST_SOLUTION:
        return Verdict(False, 0, f"The solution is longer than {_LONGEST_SOLUTION:,} characters.")
    job = (
        suite.source,
        suite.prelude + _seeding(suite.prelude + suite.source, seed=suite.source),
        problem.stub + _seeding(problem.stub + code, seed="solution"),
        readings(code, problem.stub, suite.names),
        suite.names,
        suite.checks_arguments,
    )
    return _verdict(sandbox.run_python(_EXAMINER, marshal.dumps(job, _MARSHAL_VERSION).hex()), suite.size)


def _seeding(code: str, seed: str) -> str:
    """The import takes milliseconds, which code that leaves chance alone is spared."""
    return f"__import__('random').seed({seed!r})\n" if "random" in code else ""


def _verdict(run: Run, size: int) -> Verdict:
    events: defaultdict[str, list[str]] = defaultdict(list)
    for line in run.stdout.splitlines():
        event, _, detail = line.partition(" ")
        events[event].append(detail)
    if not events["started"]:
        cause = "raise the options timeout and memory_mb" if run.exit_code < 0 else "the prompt's own code raises"
        raise EnvironmentFailed(f"the tests did not start, before any of the solution ran: {cause}")
    if events["unsendable"]:
        raise EnvironmentFailed(
            f"a test hands the solution a {events['unsendable'][0]}; rewrite it to pass plain data, "
            "such as numbers, strings, lists and dicts"
        )
    passed = len(set(events["passed"]))
    if events["finished"] and not events["failed"] and passed == size:
        return Verdict(True, size, "All tests passed.")
    if events["unloadable"]:  # It has seen no test yet, so its own words are safe to repeat.
        return Verdict(False, 0, f"The solution did not load: {events['unloadable'][0]}")
    if run.timed_out:
        cause = "The solution ran out of time."
    elif run.out_of_memory:
        cause = "The solution ran out of memory."
    elif events["stopped"] or run.exit_code:
        cause = "The solution exited or crashed before it gave a result."
    elif raised := next(filter(None, events["failed"]), None):
        cause = f"The solution raised {raised}."
    else:
        cause = "The solution gave a wrong result."
    passed = min(passed, size - 1)  # It may have failed outside any test.
    return Verdict(False, passed, f"Passed {passed} of {size} tests. {cause}", run.timed_out)
