"""Shares calls among a pool's workers: a live episode waits for its own, and any other call takes a free one."""

from __future__ import annotations

import asyncio
import time
from collections import deque
from collections.abc import Callable, Iterable

from envwire import EnvironmentFailed, Unavailable
from envwire.v1 import envwire_pb2 as pb
from envwire_server.config import PoolConfig
from envwire_server.pool.counters import PoolCounters
from envwire_server.pool.job import Job, Traits
from envwire_server.pool.output import Output
from envwire_server.pool.supervisor import BATCH_CALLS, Supervisor

_TICK_SECONDS = 0.003


class Pool:
    def __init__(self, config: PoolConfig, on_health: Callable[[], None]) -> None:
        self.name, self.health_changed = config.name, on_health
        self.counters = PoolCounters()
        output = Output(config.name, config.assignment.reveal)
        self._workers = [Supervisor(config, output, self) for _ in range(config.workers)]
        self._shared: deque[Job] = deque()
        self._loop = asyncio.get_running_loop()
        self._tasks: list[asyncio.Task[None]] = []
        self._tick: asyncio.TimerHandle | None = None
        self._has_cancelled = False
        self._seen_running: dict[Supervisor, int] = {}

    @property
    def is_healthy(self) -> bool:
        return not all(worker.failure for worker in self._workers)

    @property
    def may_hold_leases(self) -> bool:
        leasing = (worker for worker in self._workers if any(traits.runs_once for traits in worker.traits))
        return any(worker.waiting or (worker.process and worker.process.may_hold_leases) for worker in leasing)

    def status(self) -> pb.PoolStatus:
        return pb.PoolStatus(
            name=self.name,
            workers=len(self._workers),
            ready_workers=sum(worker.process is not None for worker in self._workers),
            queued_calls=len(self._shared) + sum(worker.queued_calls for worker in self._workers),
            restarts=self.counters.restarts,
            failure=next((str(failure) for worker in self._workers if (failure := worker.failure)), ""),
        )

    async def start(self) -> list[Traits]:
        """Returns once every worker is ready, or raises why one is not."""
        starts = [self._loop.create_future() for _ in self._workers]
        self._tasks = [self._loop.create_task(w.run(start)) for w, start in zip(self._workers, starts, strict=True)]
        await asyncio.gather(*starts)
        first, *others = (worker.traits for worker in self._workers)
        for traits in others:
            for one, other in zip(first, traits, strict=True):
                if one.spec.fingerprint != other.spec.fingerprint:
                    raise EnvironmentFailed(f"two workers loaded different versions of {one.name!r}")
        return first

    async def stop(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def place(self, jobs: Iterable[Job]) -> None:
        """Queue these. `dispatch` sends them."""
        sound = [worker.waiting for worker in self._workers if worker.failure is None] or [self._shared]
        queues = [
            worker.waiting if worker.failure is None else sound[index % len(sound)]
            for index, worker in enumerate(self._workers)
        ]
        count, shared = len(queues), self._shared
        for job in jobs:
            (shared if job.episode is None else queues[job.episode % count]).append(job)

    def dispatch(self) -> None:
        if self._shared:
            self._share_out()
        for worker in self._workers:
            worker.feed()
        if self._tick is None:
            self._tick = self._loop.call_later(_TICK_SECONDS, self._on_tick)

    def withdraw_cancelled(self) -> None:
        """Soon, and once for all the jobs that are cancelled together."""
        self._has_cancelled = True

    def _share_out(self) -> None:
        free = [worker for worker in self._workers if worker.is_free]
        while free and self._shared:
            share = -(-len(self._shared) // len(free))
            free.pop().send_from(self._shared, min(share, BATCH_CALLS))
        # A worker with steady live traffic is never free, so it takes its share beside each batch of that.
        for worker in self._workers:
            if worker.waiting and worker.has_room:
                worker.send_from(self._shared, min(-(-len(self._shared) // len(self._workers)), BATCH_CALLS))
        while self._shared and not self.is_healthy:
            self._shared.popleft().fail(Unavailable(f"pool {self.name!r} has no worker: {self._workers[0].failure}"))

    def _on_tick(self) -> None:
        self._tick, now = None, time.monotonic()
        busy = [worker for worker in self._workers if worker.process and worker.process.jobs]
        has_cancelled, self._has_cancelled = self._has_cancelled, False
        for worker in busy:
            if has_cancelled and worker.process:
                worker.process.withdraw_cancelled()
            worker.inspect(now)
        if busy:
            self._relieve_stalled(busy)
            self.dispatch()

    def _relieve_stalled(self, busy: list[Supervisor]) -> None:
        """Where a call has run for a whole tick, move half of the movable calls beside it to idle workers."""
        seen, self._seen_running = self._seen_running, {w: w.process.running for w in busy if w.process}
        if self._shared or not any(worker.is_free for worker in self._workers):
            return
        for worker, running in self._seen_running.items():
            process = worker.process
            if process is not None and running and running == seen.get(worker):
                movable = [ticket for ticket, job in process.jobs.items() if job.episode is None and ticket != running]
                self._shared.extend(map(process.take_back, movable[len(movable) // 2 :]))
