"""`python -m benchmarks.adapters [NAME ...]` prints the figures as Markdown."""

from __future__ import annotations

import argparse
import json
import sys
import tempfile
import timeit
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import Path

from benchmarks import adapters
from benchmarks.adapters import drivers
from benchmarks.adapters.cases import CASES, FILES, Case
from benchmarks.measuring import measure
from benchmarks.processes import ROOT, Client, Failed, Server
from benchmarks.report import number
from benchmarks.systems import ENVWIRE
from benchmarks.trial import Trial
from envwire_server.worker.randomness import EpisodeRandom, twisters_for

_AIM_MICROSECONDS, _AIM_SHARE = 60, 0.15
_OWN_PYTHON = Path(sys.executable)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.adapters", description=adapters.__doc__)
    parser.add_argument("names", nargs="*", default=list(CASES), metavar="NAME", help=", ".join(CASES))
    names = parser.parse_args().names
    for name in names:
        if name not in CASES:
            parser.error(f"{name!r} is none of {', '.join(CASES)}")
        if not _python_for(name).exists():
            parser.error(f"{name} has an environment of its own: run `make .tools/suites/{name}/.installed` first")

    print(f"CPU-µs for a step, at {drivers.EPISODES} episodes. envwire is the client, the gateway and one worker.\n")
    _print_row(["", "workload", "library", "envwire", "added", f"under {_AIM_MICROSECONDS} µs or {_AIM_SHARE:.0%}"])
    _print_row(["---", "---", *["--:"] * 4])
    for name in names:
        try:
            own, served = _compare(CASES[name], _python_for(name))
        except Failed as failure:
            sys.exit(f"{name}: {failure}")
        verdict = "yes" if served - own < max(_AIM_MICROSECONDS, _AIM_SHARE * own) else "**no**"
        _print_row([name, CASES[name].about, number(own), number(served), f"{served - own:,.0f}", verdict])
    standard, numpy = map(number, map(_swap_microseconds, ("random", "numpy")))
    print(f"\nOf that, swapping a global generator's state takes {standard} µs for `random` and {numpy} for NumPy's.")


def _python_for(name: str) -> Path:
    return ROOT / ".tools/suites" / name / "bin/python" if (ROOT / "tests/suites" / name).exists() else _OWN_PYTHON


def _compare(case: Case, python: Path) -> tuple[float, float]:
    """The library's CPU-µs for a step, and envwire's. Neither counts an outside server's."""
    with ExitStack() as stack:

        def start(python: Path, arguments: Sequence[str], announcement: str) -> Server:
            server = stack.enter_context(closing(Server(python, arguments)))
            server.wait_until_ready(announcement)
            return server

        folder = stack.enter_context(tempfile.TemporaryDirectory())
        for file, row in FILES.items():
            Path(folder, file).parent.mkdir(exist_ok=True)
            Path(folder, file).write_text(json.dumps(row))
        address = start(python, [case.outside_server], "").address if case.outside_server else ""
        options = {
            name: value.format(folder=folder, address=address) if isinstance(value, str) else value
            for name, value in case.options.items()
        }
        case = replace(case, options=options)
        own = _microseconds(Trial("library", partial(drivers.plain_loop, case), None), python, None)

        lines = [f'envs.it.id = "{case.id}"', *(f"envs.it.options.{k} = {json.dumps(v)}" for k, v in options.items())]
        (catalogue := Path(folder, "catalogue.toml")).write_text("\n".join(lines))
        flags = [f"--config={catalogue}", "--workers=1", "--timeout=120", f"--python={python}"]
        server = start(_OWN_PYTHON, [*ENVWIRE.server, *flags], ENVWIRE.announcement)
        return own, _microseconds(Trial("envwire", partial(drivers.served, case), None), _OWN_PYTHON, server)


def _microseconds(trial: Trial, python: Path, server: Server | None) -> float:
    with closing(Client(python)) as client:
        return measure(trial, ENVWIRE, server, [client], seconds=0).figures["cpu_us"]


def _swap_microseconds(generator: str) -> float:
    episodes = [EpisodeRandom(twisters_for(generator), 0, seed) for seed in range(drivers.EPISODES)]

    def visit_each() -> None:
        for episode in episodes:
            with episode:
                pass

    return min(timeit.repeat(visit_each, number=1, repeat=50)) * 1e6 / len(episodes)


def _print_row(cells: Sequence[str]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
