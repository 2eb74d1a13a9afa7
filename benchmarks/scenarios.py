"""What is measured, against what, and with which target."""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from benchmarks import environments as envs
from benchmarks.comparison import Metric, Reading, Row, Scenario, Target
from benchmarks.drivers import batches, fleet, grading, history, parsing, sandbox, startup, training
from benchmarks.drivers.episodes import Episodes
from benchmarks.drivers.rollouts import Rollouts
from benchmarks.systems import DM_ENV_RPC, ENVWIRE, MATH_VERIFY, OPENENV, OPENENV_PLAIN, System
from benchmarks.systems.envwire import connect_blocking, connect_unary
from benchmarks.trial import IN_DOCKER, Serving, Trial
from benchmarks.workloads import Echo, FrozenLake, Images, Large, Long, Score, ToolCalls
from envwire.tools import FORMATS

RATE = Metric("steps_per_s", "steps/s", higher_is_better=True)
CPU = Metric("cpu_us", "CPU-µs a step")
P50, P80, P99 = (Metric(f"p{rank}_ms", f"p{rank} ms") for rank in (50, 80, 99))
SECONDS = Metric("seconds", "s")

# OpenEnv's plain `step` adds a thread hop to `step_async`, so it runs only where a target names it, and on echo.
PEERS = (OPENENV, DM_ENV_RPC)


def _serving(environment: type, *arguments: str, only_for: str = "") -> Serving:
    return Serving((envs.env_id(environment), *arguments), only_for)


def _readings(systems: Sequence[System], trial: Trial, metric: Metric) -> list[Reading]:
    return [Reading(system.label, system, trial, metric) for system in systems]


def _versus(
    label: str,
    trial: Trial,
    metric: Metric,
    target: Target | None = None,
    *,
    peers: Sequence[System] = PEERS,
    theirs: Trial | None = None,
) -> Row:
    return Row(label, trial, metric, target, _readings(peers, theirs or trial, metric))


SHARED = _serving(envs.Shared)
ECHO = Trial("echo", Episodes(Echo, 256), SHARED)
LONG = Trial("long", Episodes(Long, 256), SHARED)
SCORE = Trial("score", Episodes(Score, 256), SHARED)
FROZENLAKE = Trial("frozenlake", Episodes(FrozenLake, 256), SHARED)
PURE_ECHO = Trial("pure echo", Episodes(Echo, 256), _serving(envs.PureEcho))
SCATTERED = Trial("scattered echo", Episodes(Echo, 2048, think=0.125), SHARED)


def _echo() -> Scenario:
    peers = (OPENENV, OPENENV_PLAIN, DM_ENV_RPC)
    return Scenario(
        "echo",
        "256 episodes of 20 steps, with 200 characters each way. CPU is that of client and server together.",
        [
            _versus("echo", ECHO, RATE, Target("≥", 5), peers=peers),
            _versus("echo", ECHO, CPU, Target("≤", 1 / 5), peers=peers),
            _versus("pure echo", PURE_ECHO, RATE, Target("≥", 6), peers=peers, theirs=ECHO),
        ],
    )


def _workloads() -> Scenario:
    return Scenario(
        "workloads",
        "256 episodes. long: 100 steps, 1 kB in and 2 kB out. score: a reset and one graded answer of 2 kB to "
        "Reasoning Gym's chain_sum. frozenlake: Gymnasium's, rendered as text.",
        [
            _versus(trial.name, trial, RATE, Target("≥", factor))
            for trial, factor in ((LONG, 4), (SCORE, 4), (FROZENLAKE, 3))
        ],
    )


def _scattered() -> Scenario:
    return Scenario(
        "scattered",
        "2,048 echo episodes that each think for 0.125 s on average before a step, which offers up to 16,384 steps/s.",
        [
            _versus("scattered calls", SCATTERED, RATE, Target("≥", 2.5)),
            _versus("scattered calls", SCATTERED, P99, Target("≤", 1 / 10)),
        ],
    )


def _alone() -> Scenario:
    alone = Trial("one episode", Episodes(Echo, 1), SHARED)
    return Scenario(
        "alone",
        "One echo episode at a time. The target is against OpenEnv's plain `step`; the second row is against the best.",
        [
            _versus("one episode, plain step", alone, P50, Target("≤", 1.4), peers=[OPENENV_PLAIN]),
            _versus("one episode", alone, P50),
        ],
    )


def _sync() -> Scenario:
    many = Trial("step_many", partial(batches.step_many, Echo, 256), SHARED)
    threads = Trial("64 threads", Episodes(Echo, 64, connect=connect_blocking, threads=True), SHARED)
    tasks = Trial("64 episodes", Episodes(Echo, 64), SHARED)
    return Scenario(
        "sync",
        "Echo on the blocking client: `step_many` over 256 episodes, and 64 threads that share one client. "
        "OpenEnv plays 64 episodes on its async client.",
        [
            Row("step_many", many, RATE, Target("≥", 1 / 1.3), [Reading("async client", ENVWIRE, ECHO, RATE)]),
            _versus("64 threads", threads, RATE, Target("≥", 2), peers=[OPENENV_PLAIN], theirs=tasks),
        ],
    )


_NO_GSM8K = f"$ENVWIRE_TEST_DATA/gsm8k must hold {grading.QUESTIONS} and {grading.SOLUTIONS}"


def _gsm8k_folder() -> Path | None:
    data = os.environ.get("ENVWIRE_TEST_DATA", "")
    folder = Path(data, "gsm8k").absolute()
    is_whole = data and all((folder / name).is_file() for name in (grading.QUESTIONS, grading.SOLUTIONS))
    return folder if is_whole else None


def _gsm8k() -> Scenario:
    method = "Labelled GSM8K solutions, each graded once: `score_many`, against `parse` and `verify` in a plain loop."
    if not (folder := _gsm8k_folder()):
        return Scenario("gsm8k", method, [], skipped_because=_NO_GSM8K)
    serving = Serving((f"huggingface/{folder / grading.QUESTIONS}",))
    ours = Trial("score_many", partial(grading.score_many, folder), serving)
    theirs = Trial("parse and verify", partial(grading.math_verify_loop, folder), None)
    rate, wrong = Metric(RATE.key, "solutions/s", higher_is_better=True), Metric("wrong_verdicts", "solutions")
    return Scenario(
        "gsm8k",
        method,
        [
            _versus("grading GSM8K", ours, rate, Target("≥", 10), peers=[MATH_VERIFY], theirs=theirs),
            Row(
                "verdict is not the label", ours, wrong, Target("≤", 0), beside=_readings([MATH_VERIFY], theirs, wrong)
            ),
        ],
    )


def _slow() -> Scenario:
    load = Episodes(Echo, 256, think=256 / 300, slow_share=0.01, windows=2)
    mixed = Trial("1% slow steps", load, _serving(envs.SometimesSlow, "--workers", "2"))
    waiting = Trial("async waits", Episodes(Echo, 256), _serving(envs.Waiting, "--workers", "1"))
    return Scenario(
        "slow",
        "Two workers take 300 scattered steps a second of a pure echo, of which a random 1% block for 200 ms. "
        "Then one worker takes 256 episodes of an `async` echo that waits 100 ms a step, which allows 2,560 steps/s.",
        [
            Row("quick steps among slow ones", mixed, P80, Target("<", 5)),
            Row("quick steps among slow ones", mixed, P99),
            Row("all steps", mixed, RATE),
            Row("slow steps", mixed, Metric("slow_steps", "in a run")),
            Row("async environment", waiting, RATE, Target("≥", 2000)),
        ],
    )


def _capacity() -> Scenario:
    few, many = (
        Trial(f"{count:,} episodes", Episodes(Echo, count), _serving(envs.Shared, only_for=f"{count} episodes"))
        for count in (2048, 16384)
    )
    return Scenario(
        "capacity",
        "Echo, on a new server for each count. Memory is that of the server's whole process tree, with the episodes "
        "open. RSS counts a page that processes share once for each of them, and PSS once in all.",
        [
            Row(many.name, many, RATE, Target("≥", 0.8), [Reading(few.name, ENVWIRE, few, RATE)]),
            Row(many.name, many, Metric("rss_mb", "MB RSS"), Target("<", 300)),
            Row(many.name, many, Metric("pss_mb", "MB PSS"), Target("<", 300)),
        ],
    )


def _startup() -> Scenario:
    trial = Trial("first step", partial(startup.first_step, envs.env_id(envs.PureEcho)), None)
    return Scenario(
        "startup",
        "In a new interpreter, with bytecode cached. The environment is the pure echo.",
        [
            Row("import envwire", trial, Metric("import_seconds", "s"), Target("<", 0.2)),
            Row("make, reset and step", trial, Metric("make_seconds", "s"), Target("<", 1)),
        ],
    )


def _traffic() -> Scenario:
    large = Trial("100 kB observations", Episodes(Large, 64), SHARED)
    images = Trial("50 kB images", Episodes(Images, 64), SHARED)
    processes = Trial("4 client processes", Episodes(Echo, 64), SHARED, clients=4)
    unary = Trial("unary calls", Episodes(Echo, 256, connect=connect_unary), SHARED)
    return Scenario(
        "traffic",
        "Echo with large observations at 64 episodes (OpenEnv carries images as base64), and from 4 processes of 64 "
        "episodes each. Unary calls use the generated stubs at 256 episodes, against the peers' streams.",
        [
            *(_versus(trial.name, trial, RATE) for trial in (large, images, processes)),
            _versus(unary.name, unary, RATE, theirs=ECHO),
        ],
    )


def _gateway() -> Scenario:
    columns = {
        "gateway": "gateway_cpu_us",
        "workers": "workers_cpu_us",
        "client": "client_cpu_us",
        "workers to saturate": "workers_per_gateway",
    }
    return Scenario(
        "gateway",
        "CPU for each step, in all and by process. The last column is the workers' CPU over the gateway's: "
        "an estimate of how many busy workers take one whole core of gateway.",
        [
            Row(
                trial.name,
                trial,
                CPU,
                beside=[Reading(heading, ENVWIRE, trial, Metric(key, "")) for heading, key in columns.items()],
            )
            for trial in (ECHO, PURE_ECHO, LONG, SCORE, FROZENLAKE, SCATTERED)
        ],
    )


def _branching() -> Scenario:
    replay = Reading("replaying each", ENVWIRE, Trial("replay", history.replay_each, _serving(envs.Replayed)), SECONDS)
    trials = [
        Trial(f"{way}, {order}", partial(history.branch, at_once=at_once), _serving(environment))
        for way, environment in (("copy", envs.Copied), ("fork", envs.Forked))
        for order, at_once in (("one at a time", False), ("all at once", True))
    ]
    return Scenario(
        "branching",
        f"{history.BRANCHES} branches from depth {history.BRANCH_DEPTH}, where a step blocks for 20 ms, with no "
        f"`checkpoint`. Replaying each is computed: {history.BRANCHES} times the quickest of "
        f"{history.TIMED_REPLAYS} timed replays, as if one followed the other.",
        [Row(trial.name, trial, SECONDS, Target("≤", 1 / 15), [replay]) for trial in trials],
    )


def _depth() -> Scenario:
    trial = Trial("long episode", history.early_and_late, _serving(envs.Endless))
    early = Reading(f"step {history.EARLY_STEP}", ENVWIRE, trial, Metric("early_step_ms", "ms"))
    return Scenario(
        "depth",
        f"A live environment. Each figure is the median of that step and the {history.NEIGHBOURS} on either side.",
        [Row(f"step {history.LATE_STEP:,}", trial, Metric("late_step_ms", "ms"), Target("≤", 1.5), [early])],
    )


def _parsing() -> Scenario:
    rate = Metric(RATE.key, "calls/s", higher_is_better=True)
    return Scenario(
        "parsing",
        "`parse_tool_calls` on a reply of 1 kB of reasoning and one call with three arguments. "
        "`auto` takes the replies of all formats in turn.",
        [Row(name, Trial(f"parse {name}", partial(parsing.parse, name), None), rate) for name in FORMATS],
    )


def _tools() -> Scenario:
    serving = Serving(("python/benchmarks.tool_environment:Calculating",))
    trial = Trial("tool step", Episodes(ToolCalls, 256), serving)
    method = "256 episodes whose every step is a Hermes call of the calculator, as text: parsed, validated and run."
    return Scenario("tools", method, [Row(trial.name, trial, RATE), Row(trial.name, trial, CPU)])


def _sandbox() -> Scenario:
    empty = Trial("empty program", sandbox.empty_program, None)
    graded = Trial("humaneval", sandbox.humaneval, Serving(("code/humaneval", "--workers", "1")))
    return Scenario(
        "sandbox",
        "One run at a time under bubblewrap: an empty program, then HumanEval's reference solutions through a server.",
        [Row("sandboxed run", empty, P50, Target("<", 50)), Row("HumanEval solution, graded", graded, P50)],
    )


def _containers() -> Scenario:
    method = "Echo at 256 episodes, with the pool's workers in Docker containers."
    if not os.environ.get("ENVWIRE_IMAGE"):
        return Scenario("containers", method, [], skipped_because="$ENVWIRE_IMAGE must name a worker image")
    rows = []
    for plain, environment in ((ECHO, envs.Shared), (PURE_ECHO, envs.PureEcho)):
        contained = Trial(f"{plain.name} in Docker", plain.drive, _serving(environment, IN_DOCKER))
        rows.append(
            Row(contained.name, contained, RATE, Target("≥", 0.8), [Reading("processes", ENVWIRE, plain, RATE)])
        )
    return Scenario("containers", method, rows)


def _rollouts() -> Scenario:
    echo, endless = _serving(envs.PureEcho), _serving(envs.Endless)
    thinking = Trial("policy of 1 s", Rollouts(2048, think=1.0), echo)
    return Scenario(
        "rollouts",
        "2,048 rollouts of 20 pure echo steps through `AgentExecutionEngine`, on the blocking client.",
        [
            Row("async policy", Trial("async policy", Rollouts(2048), echo), RATE, Target("≥", 5000)),
            Row("plain function", Trial("plain function", Rollouts(2048, blocking=True), echo), RATE),
            Row(thinking.name, thinking, Metric("of_ideal", "wall time over the ideal"), Target("≤", 1.1)),
            Row("32 rollouts of 1,000 steps", Trial("deep rollouts", Rollouts(32, 1000), endless), CPU),
        ],
    )


def _training() -> Scenario:
    method = (
        f"{training.RESPONSES:,} GSM8K responses through all of TRL's reward functions. Then token masks for "
        "conversations with 200 characters each way, with a small vocabulary."
    )
    if not (folder := _gsm8k_folder()):
        return Scenario("training", method, [], skipped_because=_NO_GSM8K)
    bare, rewards = (
        Trial(name, partial(drive, folder), Serving((f"huggingface/{folder / grading.QUESTIONS}",), only_for=name))
        for name, drive in (("score_many", training.score_many), ("reward functions", training.reward_funcs))
    )
    few, many = (Trial(f"{turns} turns", partial(training.masking, turns), None) for turns in (10, 200))
    turn = Metric(CPU.key, "CPU-µs a turn")
    return Scenario(
        "training",
        method,
        [
            Row(rewards.name, rewards, SECONDS, Target("≤", 1.3), [Reading("bare score_many", ENVWIRE, bare, SECONDS)]),
            Row(f"masking {many.name}", many, turn, Target("≤", 1.5), [Reading(few.name, ENVWIRE, few, turn)]),
        ],
    )


def _fleet() -> Scenario:
    one, eight = (
        Trial(name, partial(fleet.rate, count), None) for name, count in (("1 replica", 1), ("8 replicas", 8))
    )
    joining = Trial("a fourth replica gets its share", partial(fleet.join, 4), None)
    return Scenario(
        "fleet",
        f"Replicas of one worker, whose steps block for 20 ms, with {fleet.EPISODES_A_REPLICA} episodes each. "
        f"A replica that joins a DNS name has its share once it takes {fleet.FAIR_SHARE:.0%} of an even one.",
        [
            Row(eight.name, eight, RATE, Target("≥", 7), [Reading(one.name, ENVWIRE, one, RATE)]),
            Row(joining.name, joining, SECONDS, Target("≤", 60)),
        ],
    )


SCENARIOS = {
    scenario.name: scenario
    for scenario in (
        _echo(),
        _workloads(),
        _scattered(),
        _alone(),
        _sync(),
        _gsm8k(),
        _slow(),
        _capacity(),
        _startup(),
        _traffic(),
        _gateway(),
        _branching(),
        _depth(),
        _parsing(),
        _tools(),
        _sandbox(),
        _containers(),
        _rollouts(),
        _training(),
        _fleet(),
    )
}
