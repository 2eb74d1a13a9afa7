"""Runs the systems one after the other, and all of them once before any runs again, so that drift hits all alike."""

from __future__ import annotations

import resource
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from itertools import chain, product
from pathlib import Path

from benchmarks.measuring import Measurement, measure
from benchmarks.processes import Client, Failed, Server
from benchmarks.systems import ENVWIRE, System
from benchmarks.trial import Serving, Trial

Results = dict[tuple[System, Trial], list[Measurement]]


def run(plan: Sequence[tuple[System, Trial]], *, runs: int, seconds: float, peers_python: Path) -> Results:
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))  # OpenEnv needs a socket for each episode.
    groups: dict[System, dict[Serving | None, list[Trial]]] = {}
    for system, trial in plan:
        groups.setdefault(system, {}).setdefault(trial.serving, []).append(trial)

    results: Results = {key: [] for key in plan}
    began = time.monotonic()
    with ExitStack() as stack:
        rigs = {system: stack.enter_context(closing(_Rig(system, peers_python, seconds))) for system in groups}
        for number, system in product(range(1, runs + 1), groups):
            for trial in chain.from_iterable(groups[system].values()):
                results[system, trial].append(measurement := rigs[system].measure(trial))
                progress = f"{time.monotonic() - began:4.0f} s  run {number}/{runs}  {system.label}: {trial.name}"
                print(progress, *measurement.errors[:1], sep="\n", file=sys.stderr)
            rigs[system].end_run()
    return results


class _Rig:
    """One system's processes, kept from trial to trial as far as they suit the next."""

    def __init__(self, system: System, peers_python: Path, seconds: float) -> None:
        self._system, self._seconds = system, seconds
        self._python = peers_python if system.in_peers_environment else Path(sys.executable)
        self._clients: list[Client] = []
        self._server: Server | None = None
        self._serving: Serving | None = None

    def measure(self, trial: Trial) -> Measurement:
        try:
            self._clients += [Client(self._python) for _ in range(trial.clients - len(self._clients))]
            if trial.serving != self._serving:
                self._serve(trial.serving)
            return measure(trial, self._system, self._server, self._clients[: trial.clients], self._seconds)
        except Failed as failure:
            self.close()  # The next trial starts afresh.
            return Measurement(errors=[str(failure)])

    def end_run(self) -> None:
        """Every run has new servers. Only the peers' clients stay, idle, as they take seconds to import."""
        if self._system.in_peers_environment:
            self._serve(None)
        else:
            self.close()

    def close(self) -> None:
        while self._clients:
            self._clients.pop().close()
        self._serve(None)

    def _serve(self, serving: Serving | None) -> None:
        if self._server:
            self._server.close()
        self._server, self._serving = None, serving
        if serving:
            arguments = serving.arguments if self._system is ENVWIRE else ()
            self._server = Server(self._python, [*self._system.server, *arguments])
            self._server.wait_until_ready(self._system.announcement)
