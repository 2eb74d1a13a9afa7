"""Plays for a long time, with cancelled calls and cut connections, and fails if client or server memory grows."""

from __future__ import annotations

import argparse
import asyncio
import collections
import contextlib
import gc
import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks.environments import Endless, env_id
from benchmarks.processes import Server, family_of, total
from benchmarks.systems import ENVWIRE
from envwire import AsyncClient, AsyncEnv, Client

PLAYERS, EPISODE_STEPS, THINK_SECONDS, CANCELLED_SHARE = 32, 20, 0.1, 0.1
CUT_SECONDS, SAMPLES = 2.0, 60
MOST_GROWTH = 0.03
WARM_UP_BATCHES = 400  # Of abandoned episodes, which take the worker's caches to their bounds.
_NAME = env_id(Endless)
_CATALOGUE = "pools.python = { workers = 1, max_episodes = 256 }"


class Link:
    """A TCP relay to the server whose connections can be cut."""

    def __init__(self, target: str) -> None:
        self._port, self._ends = int(target.rpartition(":")[2]), set[asyncio.StreamWriter]()

    async def open(self) -> str:
        self._listener = await asyncio.start_server(self._relay, "127.0.0.1")
        return f"127.0.0.1:{self._listener.sockets[0].getsockname()[1]}"

    def cut(self) -> None:
        for end in self._ends:
            end.transport.abort()

    async def _relay(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        their_reader, their_writer = await asyncio.open_connection("127.0.0.1", self._port)
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.gather(self._copy(reader, their_writer), self._copy(their_reader, writer))

    async def _copy(self, source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
        self._ends.add(sink)
        with contextlib.suppress(ConnectionError), contextlib.closing(sink):
            while (data := await source.read(65_536)) and not sink.is_closing():
                sink.write(data)
        self._ends.remove(sink)


async def _play(env: AsyncEnv, rng: random.Random, counts: collections.Counter[str]) -> None:
    while True:
        state = await env.reset()
        for turn in range(1, EPISODE_STEPS + 1):
            await asyncio.sleep(rng.expovariate(1 / THINK_SECONDS))
            if rng.random() < CANCELLED_SHARE:
                unwanted = asyncio.create_task(env.step(state, "unwanted"))
                try:
                    await asyncio.sleep(rng.choice([0, 0.001]))
                finally:
                    counts["cancelled calls"] += unwanted.cancel()
            state = (await env.step(state, "on")).next_state
            if state.observation.text != f"{turn} on":
                raise AssertionError(f"step {turn} says {state.observation.text!r}")
            counts["steps"] += 1
        await env.release(state)


async def _disturb(link: Link, address: str, counts: collections.Counter[str]) -> None:
    """Cuts the lasting clients' connections, and makes a short-lived client."""

    def visit() -> None:
        blocking.release(blocking.reset())
        with Client(address) as visitor:
            visitor.environments()

    with Client(address) as lasting:
        blocking = await asyncio.to_thread(lasting.env, _NAME)
        while True:
            await asyncio.sleep(CUT_SECONDS)
            link.cut()
            counts["cuts"] += 1
            await asyncio.to_thread(visit)


async def _soak(server: Server, seconds: float) -> dict[str, list[float]]:
    gateway, *workers = family_of(server.process)
    parts = {"client": [psutil.Process()], "gateway": [gateway], "workers": workers}
    megabytes: dict[str, list[float]] = {part: [] for part in parts}
    address, counts, began = await (link := Link(server.address)).open(), collections.Counter[str](), time.monotonic()
    async with AsyncClient(address) as client:
        env = await client.env(_NAME)
        for _ in range(WARM_UP_BATCHES):
            await env.reset_many([(0, 0)] * 50)
        players = (_play(env, random.Random(seed), counts) for seed in range(PLAYERS))
        load = [asyncio.create_task(work) for work in (_disturb(link, address, counts), *players)]
        for _ in range(SAMPLES):
            failed, _ = await asyncio.wait(load, timeout=seconds / SAMPLES, return_when=asyncio.FIRST_COMPLETED)
            for task in failed:
                task.result()
            gc.collect()
            for part, processes in parts.items():
                megabytes[part].append(total(processes, lambda process: process.memory_info().rss) / 1e6)
            now = ", ".join(f"{part} {sizes[-1]:.1f} MB" for part, sizes in megabytes.items())
            print(f"{time.monotonic() - began:5.0f} s  {now}  {dict(counts)}", file=sys.stderr)
        for task in load:
            task.cancel()
        await asyncio.wait(load)
    return megabytes


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.soak", description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    seconds = 60 * parser.parse_args().minutes
    with tempfile.NamedTemporaryFile("w") as catalogue:
        print(_CATALOGUE, file=catalogue, flush=True)
        arguments = [*ENVWIRE.server, _NAME, "--config", catalogue.name]
        with contextlib.closing(Server(Path(sys.executable), arguments)) as server:
            server.wait_until_ready(ENVWIRE.announcement)
            megabytes = asyncio.run(_soak(server, seconds))
    grown = []
    for part, sizes in megabytes.items():
        early, late = statistics.median(sizes[SAMPLES // 4 : SAMPLES // 2]), statistics.median(sizes[-SAMPLES // 4 :])
        print(f"{part}: {early:.1f} MB in the second quarter, {late:.1f} MB in the last")
        if late > early * (1 + MOST_GROWTH):
            grown.append(part)
    if grown:
        sys.exit(f"memory grew by more than {MOST_GROWTH:.0%}: {', '.join(grown)}")


if __name__ == "__main__":
    main()
