"""Closed-loop load on any system: so many episodes at once, each followed at its end by a new one."""

from __future__ import annotations

import asyncio
import importlib
import random
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import uvloop

from benchmarks.systems import Connect, Session
from benchmarks.trial import Stage, Tally
from benchmarks.workloads import SLOW_ACTION, Workload, seed_for

WARM_UP_SHARE = 0.1
_OPENED_AT_ONCE = 128


@dataclass(frozen=True)
class Episodes:
    workload: type[Workload]
    count: int
    """In each client process."""
    think: float = 0.0
    """Mean seconds before each step. Pauses are exponential, so calls arrive scattered, as in training."""
    slow_share: float = 0.0
    """The share of actions that ask for a slow step. Their latencies are left out."""
    windows: int = 1
    """Runs this many times as long, for rare events."""
    connect: Connect | None = None
    """By default the system's own."""
    threads: bool = False

    def __call__(self, stage: Stage) -> Tally:
        return uvloop.run(self._drive(stage))

    async def _drive(self, stage: Stage) -> Tally:
        connect = self.connect or importlib.import_module(stage.system.module).connect
        async with connect(stage.address) as open_session:
            sessions: list[Session] = []
            while missing := min(self.count - len(sessions), _OPENED_AT_ONCE):
                sessions += await asyncio.gather(*(open_session() for _ in range(missing)))
            players = [_Player(self, session, seed) for seed, session in enumerate(sessions, stage.client * self.count)]

            warm_up = Tally()
            await self._play(players[:1], 0, warm_up)  # The server imports the workload's library.
            await self._play(players, 0, warm_up)  # Every episode is open.
            await self._play(players, stage.seconds * WARM_UP_SHARE, warm_up)
            tally = Tally(errors=warm_up.errors)
            with stage.window():
                slow_steps = await self._play(players, stage.seconds * self.windows, tally)
        tally.steps = len(tally.latencies) + slow_steps
        if not tally.steps:
            tally.errors.append("no step ended in the window: try more --seconds")
        if self.slow_share:
            tally.figures["slow_steps"] = slow_steps
        return tally

    async def _play(self, players: Sequence[_Player], seconds: float, tally: Tally) -> int:
        deadline = time.perf_counter() + seconds
        plays = [player.play(deadline, tally) for player in players]
        if not self.threads:
            return sum(await asyncio.gather(*plays))
        with ThreadPoolExecutor(len(plays)) as threads:
            return sum(threads.map(uvloop.run, plays))


class _Player:
    def __init__(self, load: Episodes, session: Session, seed: int) -> None:
        self._load, self._session, self._rng, self._done = load, session, random.Random(seed), True

    async def play(self, deadline: float, tally: Tally) -> int:
        """Play until the deadline or the first error, and give the number of slow steps."""
        load, rng, slow_steps = self._load, self._rng, 0
        try:
            while True:
                if self._done:
                    await self._session.reset(seed_for(load.workload, rng))
                    self._done = False
                if load.think:
                    pause = rng.expovariate(1 / load.think)
                    if time.perf_counter() + pause >= deadline:
                        break
                    await asyncio.sleep(pause)
                slow = load.slow_share and rng.random() < load.slow_share
                action = SLOW_ACTION if slow else rng.choice(load.workload.actions)
                began = time.perf_counter()
                seen, _, self._done = await self._session.step(action)
                now = time.perf_counter()
                if not seen:
                    raise ValueError("the observation is empty")
                if slow:
                    slow_steps += 1
                else:
                    tally.latencies.append(now - began)
                if now >= deadline:
                    break
        except Exception as error:
            self._done = True
            tally.errors.append(repr(error))
        return slow_steps
