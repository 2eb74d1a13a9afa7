"""Keeps one of a pool's workers running, and decides which call pays for a fault."""

from __future__ import annotations

import asyncio
import time
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, Protocol

from envwire import EnvironmentFailed, EnvwireError, wire
from envwire.v1 import envwire_pb2 as pb
from envwire_server.config import PoolConfig
from envwire_server.pool.counters import PoolCounters
from envwire_server.pool.job import Job, Traits
from envwire_server.pool.output import Output
from envwire_server.pool.process import WorkerProcess
from envwire_server.worker import failures

BATCH_CALLS = 128
_BATCH_BYTES = 2**20
_MOST_JOBS = 4096
_INSPECT_SECONDS = 0.05
_LONGEST_BACKOFF_SECONDS = 10.0
_CLOSE_SECONDS = 2.0
_SHARED_BLAME = 0.2


class _Changed(EnvironmentFailed):
    """The one reason for a failed restart that is sure to hold no ground truth."""


class _Verdict(NamedTuple):
    """Why a worker ended, and which call had its thread."""

    ticket: int
    error_for: Callable[[str], EnvwireError]
    is_certain: bool = False


class Owner(Protocol):
    counters: PoolCounters

    def dispatch(self) -> None:
        """A worker may have room."""

    def place(self, jobs: Iterable[Job]) -> None: ...

    def health_changed(self) -> None: ...


class Supervisor:
    def __init__(self, config: PoolConfig, output: Output, owner: Owner) -> None:
        self._config, self._output, self._owner = config, output, owner
        self._bounds = config.assignment.bounds
        self.process: WorkerProcess | None = None
        """Set while it can take calls."""
        self.failure: EnvwireError | None = None
        """Why its last start failed."""
        self.traits: list[Traits] = []
        self.waiting: deque[Job] = deque()
        self._suspects: deque[Job] = deque()
        self._is_on_trial = False
        self._verdict: _Verdict | None = None
        self._pulse, self._pulse_time, self._next_inspection, self._baseline = (0, 0), 0.0, 0.0, 0

    @property
    def has_room(self) -> bool:
        """Not while the suspects of a crash are tried, as each of them runs alone."""
        if self.process is None or self._suspects or (self._is_on_trial and self.process.jobs):
            return False
        return len(self.process.jobs) < _MOST_JOBS

    @property
    def queued_calls(self) -> int:
        process = self.process
        return len(self.waiting) + len(self._suspects) + (len(process.jobs) if process else 0)

    @property
    def is_free(self) -> bool:
        return self.process is not None and not self.process.is_occupied and self.has_room

    async def run(self, started: asyncio.Future[None]) -> None:
        """Until cancelled. If the first start fails, `started` gets the reason and there is no second."""
        backoff = 0.1
        while True:
            try:
                await self._live_once(started)
                backoff = 0.1
            except EnvwireError as error:
                if not started.done():
                    return started.set_exception(error)
                if not self._config.assignment.reveal and not isinstance(error, _Changed):
                    error = EnvironmentFailed("its environments did not load again; --reveal shows why")
                complaint = f"a worker failed to start, and is tried again in {backoff:g} s: {error}"
                self._output.logged("worker_start_failed", complaint)
                self.failure = error
                self._owner.health_changed()
                self._hand_back_waiting()
                await asyncio.sleep(backoff)
                backoff = min(backoff * 2, _LONGEST_BACKOFF_SECONDS)

    def feed(self) -> None:
        """Send the calls that wait for this worker."""
        process = self.process
        if process is None:
            return
        while self._suspects and not process.jobs:
            self._is_on_trial = self.send_from(self._suspects, 1)
        while self.waiting and self.has_room:
            self.send_from(self.waiting, BATCH_CALLS)

    def send_from(self, queue: deque[Job], count: int) -> bool:
        assert self.process is not None
        batch: list[Job] = []
        size = 0
        while queue and len(batch) < count and size < _BATCH_BYTES:
            job = queue.popleft()
            if job.caller is not None:
                batch.append(job)
                size += job.size
        if batch:
            if not self.process.jobs:
                self._is_on_trial = False
                self._pulse_time = time.monotonic()
            self.process.send(batch)
        return bool(batch)

    def inspect(self, now: float) -> None:
        """Called often while the worker has calls: pass on finished replies, and look for faults."""
        process = self.process
        if process is None:
            return
        if process.collect() or process.pulse != self._pulse:
            self._pulse, self._pulse_time = process.pulse, now
        if now < self._next_inspection:
            return
        self._next_inspection = now + _INSPECT_SECONDS
        process.check_alive()
        running, stalled = process.running, now - self._pulse_time
        bounds = self._bounds
        if process.jobs and stalled > bounds.timeout:
            self._condemn(_Verdict(running, lambda name: failures.timed_out(name, bounds.timeout), is_certain=True))
        elif process.child.memory() - self._baseline > bounds.memory_bytes:
            has_run_a_while = stalled > _INSPECT_SECONDS / 5  # One that has only just begun may be a bystander.
            self._condemn(
                _Verdict(running, lambda name: failures.out_of_memory(name, bounds.memory_bytes), has_run_a_while)
            )

    def _condemn(self, verdict: _Verdict) -> None:
        assert self.process is not None
        process, self.process, self._verdict = self.process, None, verdict
        process.child.kill()
        process.connection_lost(None)

    async def _live_once(self, started: asyncio.Future[None]) -> None:
        try:
            process = WorkerProcess(self._config, self._output, self._owner.counters, self._owner.dispatch)
        except OSError as error:
            raise EnvironmentFailed(f"cannot start a worker: {error}") from None
        try:
            await process.connect()
            await self._await(process, self._config.start_timeout, process.loaded)
            if process.loaded.done():
                self._admit(process)
                if not started.done():
                    started.set_result(None)
                await self._await(process, float("inf"))
        except asyncio.CancelledError:
            if process.loaded.done():
                process.hang_up()
                await self._await(process, _CLOSE_SECONDS)
            raise
        finally:
            self.process, died = None, process.gone.done()
            ending = await process.dispose()
        if not process.loaded.done():
            raise process.child.refusal() or self._silent_failure(process, ending if died else None)
        self._settle(process, ending)

    async def _await(self, process: WorkerProcess, seconds: float, *others: asyncio.Future[Any]) -> None:
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            done, _ = await asyncio.wait([process.gone, *others], timeout=0.25, return_when="FIRST_COMPLETED")
            if done:
                process.collect()
                return
            process.check_alive()

    def _admit(self, process: WorkerProcess) -> None:
        error, environments = process.loaded.result()
        if error:
            raise self._config.place.locate(wire.read_error(pb.Error.FromString(error)))
        traits = []
        for encoded, overlaps in environments:
            spec = pb.EnvironmentSpec.FromString(encoded)
            traits.append(Traits(spec.name, spec, overlaps, spec.branching == pb.BRANCHING_NONE))
        for old, new in zip(self.traits, traits, strict=False):
            if old.spec.fingerprint != new.spec.fingerprint:
                raise _Changed(f"{new.name!r} has changed since the server started; restart the server")
        process.serves_overlapping = any(each.overlaps for each in traits)
        self.traits, self.process, self.failure, self._baseline = traits, process, None, process.child.memory()
        self._owner.health_changed()
        self._owner.dispatch()

    def _silent_failure(self, process: WorkerProcess, ending: str | None) -> EnvwireError:
        ids = ", ".join(entry.id for entry in self._config.assignment.entries)
        if ending is None:
            seconds = self._config.start_timeout
            return EnvironmentFailed(f"cannot load {ids} in {seconds:g} s; raise the pool's `start_timeout`")
        last_words = process.tail.decode(errors="replace").strip().rpartition("\n")[2]
        error = EnvironmentFailed(f"cannot load {ids}: the worker ended ({ending}). {last_words}".strip())
        return self._config.place.locate(error)

    def _settle(self, process: WorkerProcess, ending: str) -> None:
        """Fail the call that is known to be guilty, and send the others again."""
        verdict = self._verdict or _Verdict(process.running, lambda name: failures.crashed(name, ending))
        self._verdict, self._is_on_trial = None, False
        running = process.jobs.get(verdict.ticket)
        cause = verdict.error_for(running.traits.name) if running else ending
        self._output.logged("worker_restarted", f"a worker is restarted: {cause}")
        self._owner.counters.restarts += 1
        for job in process.jobs.values():
            # With no call on the thread, a task that one of the overlapping calls began may be the cause.
            is_suspect = job is running or (running is None and job.traits.overlaps)
            # Where no call is to blame, each takes a little, so that none is sent again for ever.
            job.blame += 1 if is_suspect else _SHARED_BLAME * (running is None)
            if job.blame >= 2 or (is_suspect and job.traits.runs_once) or (job is running and verdict.is_certain):
                job.fail(verdict.error_for(job.traits.name))
            elif is_suspect:
                self._suspects.append(job)
            else:
                may_have_begun = job.traits.overlaps or job.call[1] == pb.CALL_KIND_SCORE
                if job.traits.runs_once and may_have_begun:
                    job.mark_resent()
                self._owner.place([job])
        self._owner.dispatch()

    def _hand_back_waiting(self) -> None:
        jobs, self._suspects, self.waiting = [*self._suspects, *self.waiting], deque(), deque()
        self._owner.place(jobs)
        self._owner.dispatch()
