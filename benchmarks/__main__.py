"""Measure envwire beside its peers, on loopback. Linux only. Fails on errors, but not on a missed target."""

import argparse
import math
import signal
import sys
from pathlib import Path

from benchmarks import conditions, plot, report, runner
from benchmarks.processes import ROOT
from benchmarks.scenarios import SCENARIOS
from benchmarks.systems import SYSTEMS


def main() -> int:
    parser = _parser()
    arguments = parser.parse_intermixed_args()
    if unknown := [name for name in arguments.scenarios if name not in SCENARIOS]:
        parser.error(f"there is no scenario {unknown[0]!r}: choose from {', '.join(SCENARIOS)}")
    if arguments.runs < 1 or not 0 < arguments.seconds < math.inf:
        parser.error("--runs and --seconds must be above 0")

    scenarios = [SCENARIOS[name] for name in dict.fromkeys(arguments.scenarios or SCENARIOS)]
    rows = [row for scenario in scenarios for row in scenario.rows]
    wanted = dict.fromkeys((reading.system, reading.trial) for row in rows for reading in row.readings)
    plan = [(system, trial) for system, trial in wanted if not arguments.only or system.name in arguments.only]
    peers_python = arguments.peers.absolute() / "bin/python"
    has_peers = any(system.in_peers_environment for system, _ in plan)
    if has_peers and not peers_python.exists():
        parser.error(f"no peers in {arguments.peers}: run `make bench`, or pass --peers or --only envwire")

    arguments.out.mkdir(parents=True, exist_ok=True)
    method = f"medians; runs: {arguments.runs}; window: {arguments.seconds:g} s; client and server share the machine"
    setting = {"Figures": method} | conditions.describe(peers_python if has_peers else None)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the servers end with the harness.
    results = runner.run(plan, runs=arguments.runs, seconds=arguments.seconds, peers_python=peers_python)

    print(markdown := report.as_markdown(scenarios, results, setting))
    (arguments.out / "results.md").write_text(markdown, "utf-8")
    (arguments.out / "results.json").write_text(report.as_json(scenarios, results, setting), "utf-8")
    caption = f"Each ratio is envwire over the best other bar. {method.capitalize()}: {setting['Machine']}."
    plot.draw(rows, results, caption, arguments.out / "results.png")
    print(f"The results are in {arguments.out}", file=sys.stderr)
    return int(any(run.errors for runs in results.values() for run in runs))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("scenarios", metavar="SCENARIO", nargs="*", help=f"by default all: {', '.join(SCENARIOS)}")
    parser.add_argument("--runs", type=int, default=3, help="figures are medians of this many (default 3)")
    parser.add_argument("--seconds", type=float, default=3, help="of each timed window (default 3)")
    parser.add_argument("--only", action="append", choices=[system.name for system in SYSTEMS], help="may be repeated")
    parser.add_argument("--out", type=Path, default=ROOT / ".tools/bench", help="a folder (default .tools/bench)")
    parser.add_argument(
        "--peers", type=Path, default=ROOT / ".tools/peers", help="their virtual environment (default .tools/peers)"
    )
    return parser


if __name__ == "__main__":
    sys.exit(main())
