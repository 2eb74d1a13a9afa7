"""One run of one trial: what its clients saw, and what the processes used meanwhile."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import psutil

from benchmarks.processes import Client, Server, family_of, total
from benchmarks.systems import System
from benchmarks.trial import IN_DOCKER, Tally, Trial


@dataclass
class Measurement:
    figures: dict[str, float] = field(default_factory=dict)
    errors: list[str] = field(default_factory=list)


class _Clocks(NamedTuple):
    """Seconds so far: on the wall, then of CPU."""

    wall: float
    gateway: float
    server: float
    others: float


def measure(
    trial: Trial, system: System, server: Server | None, clients: Sequence[Client], seconds: float
) -> Measurement:
    def release_clients() -> None:
        for client in clients:
            client.send(None)

    for number, client in enumerate(clients):
        client.send((trial.drive, system, server.address if server else "", seconds, number))
    for client in clients:
        client.receive()
    before = _read_clocks(server)
    release_clients()
    walls, client_cpus = zip(*(client.receive(10 * seconds) for client in clients), strict=True)
    spent = _Clocks(*(end - start for start, end in zip(before, _read_clocks(server), strict=True)))
    figures = {"seconds": max(walls)} | _memory(server)
    if not (trial.serving and IN_DOCKER in trial.serving.arguments):  # Those workers would count as other load.
        figures["other_load_cores"] = max(spent.others, 0) / spent.wall
    release_clients()
    tallies: list[Tally] = [client.receive() for client in clients]

    if steps := sum(tally.steps for tally in tallies):
        figures |= {"steps": steps, "steps_per_s": steps / max(walls)} | _cpu(spent, sum(client_cpus), steps)
    if latencies := sorted(latency for tally in tallies for latency in tally.latencies):
        figures |= {f"p{rank}_ms": latencies[len(latencies) * rank // 100] * 1e3 for rank in (50, 80, 99)}
    return Measurement(figures | tallies[0].figures, [error for tally in tallies for error in tally.errors])


def _read_clocks(server: Server | None) -> _Clocks:
    def own(process: psutil.Process) -> float:
        return sum(process.cpu_times()[:2])

    def with_ended_children(process: psutil.Process) -> float:
        return sum(process.cpu_times()[:4])

    servers = family_of(server.process) if server else []
    ours, machine = total(family_of(psutil.Process()), with_ended_children), psutil.cpu_times()
    busy = sum(machine) - machine.idle - machine.iowait - machine.guest - machine.guest_nice
    return _Clocks(time.perf_counter(), total(servers[:1], own), total(servers, with_ended_children), busy - ours)


def _cpu(spent: _Clocks, client: float, steps: int) -> dict[str, float]:
    workers = max(spent.server - spent.gateway, 0)
    parts = {"cpu": client + spent.server, "client_cpu": client, "gateway_cpu": spent.gateway, "workers_cpu": workers}
    figures = {f"{part}_us": cpu * 1e6 / steps for part, cpu in parts.items()}
    if spent.gateway:
        figures["workers_per_gateway"] = workers / spent.gateway
    return figures


def _memory(server: Server | None) -> dict[str, float]:
    if server is None:
        return {}
    family = family_of(server.process)
    return {
        "rss_mb": total(family, lambda process: process.memory_info().rss) / 1e6,
        "pss_mb": total(family, lambda process: process.memory_full_info().pss) / 1e6,
    }
