"""A worker's live instances and snapshots, bounded by count, memory and idle time.

It is only a cache: whatever it drops is rebuilt by replay. Leases are the exception, and only expire.
"""

from __future__ import annotations

import time
from collections import OrderedDict, deque
from collections.abc import Iterator

import psutil

from envwire_server.worker import failures
from envwire_server.worker.assignment import Bounds
from envwire_server.worker.pace import Pace

_WEIGH_SECONDS = 0.02
_PROCESSES_WEIGHED_AT_ONCE = 2


class Kept:
    """Something that stands at one state of an episode."""

    __slots__ = ("last_used", "needs_closing", "pace", "private_bytes", "results")

    def __init__(self, pace: Pace, results: bytes = b"", *, needs_closing: bool = True) -> None:
        self.pace, self.results, self.needs_closing = pace, results, needs_closing
        self.last_used = 0.0
        self.private_bytes = 0  # Outside the worker's own process.

    def weigh(self) -> None:
        """Bring `private_bytes` up to date."""

    async def close(self) -> None:
        pass


class Shelf:
    """Holds up to `capacity` things, and drops those that were used longest ago."""

    def __init__(self, cache: Cache, capacity: int) -> None:
        self._cache, self._items = cache, OrderedDict[bytes, Kept]()
        self.capacity = self.full_capacity = capacity

    def __len__(self) -> int:
        return len(self._items)

    def __iter__(self) -> Iterator[Kept]:
        return iter(self._items.values())

    def take(self, key: bytes) -> Kept | None:
        return self._items.pop(key, None)

    def touch(self, key: bytes) -> Kept | None:
        """Use something without taking it."""
        if kept := self._items.get(key):
            self._items.move_to_end(key)
            kept.last_used = time.monotonic()
        return kept

    def take_newest(self) -> Kept | None:
        return self._items.popitem()[1] if self._items else None

    def put(self, key: bytes, kept: Kept) -> None:
        if key in self._items:
            self._cache.discard(self._items.pop(key))
        self._items[key] = kept
        kept.last_used = now = time.monotonic()
        if len(self._items) > self.capacity:
            self.trim(self.capacity)
        if now > self._cache.next_weighing:
            self._cache.weigh()

    def trim(self, count: int) -> None:
        while len(self._items) > count:
            self._cache.discard(self._items.popitem(last=False)[1])

    def drop_unused_since(self, moment: float) -> None:
        while self._items and next(iter(self)).last_used < moment:
            self.trim(len(self) - 1)


class Cache:
    def __init__(self, bounds: Bounds) -> None:
        self._bounds, self._process = bounds, psutil.Process()
        self._shelves: list[Shelf] = []
        self.instances = self.shelf(bounds.instances)
        self.snapshots = self.shelf(bounds.instances)
        self.processes = self.shelf(bounds.processes)
        self.leases = Shelf(self, capacity=2**62)
        self.discarded: deque[Kept] = deque()
        """Closed between calls, so that a slow `close` is not held against whichever call displaced it."""
        self.next_weighing = float("inf")
        self._baseline = self._high_water = self._weighings = 0

    def shelf(self, capacity: int) -> Shelf:
        self._shelves.append(Shelf(self, capacity))
        return self._shelves[-1]

    def discard(self, kept: Kept) -> None:
        if kept.needs_closing:
            self.discarded.append(kept)

    def watch_memory(self) -> None:
        """From here on, what the process gains counts against its memory."""
        self._baseline, self.next_weighing = private_memory(self._process), 0.0

    def weigh(self) -> None:
        """Keep within half of the worker's memory, which leaves the other half to the running call."""
        self.next_weighing = time.monotonic() + _WEIGH_SECONDS
        own, allowed = private_memory(self._process) - self._baseline, self._bounds.memory_bytes // 2
        self._weigh_processes(max(allowed - own, allowed // 4))
        if own < allowed:
            self._high_water = 0
            for shelf in self._shelves:
                shelf.capacity = shelf.full_capacity
        elif own > self._high_water:
            # Python keeps freed memory, and one jump may be a lazy load: shrink only while the process goes on growing.
            if self._high_water:
                self._shrink()
            self._high_water = own + allowed // 20

    def _shrink(self) -> None:
        if self.instances.capacity == self.instances.full_capacity:
            failures.log.warning("episodes are evicted for lack of memory and will be replayed; raise `memory_mb`")
        for shelf in self._shelves:
            if shelf is not self.processes:
                shelf.capacity = max(len(shelf) * 3 // 4, 1)
                shelf.trim(shelf.capacity)

    def drop_idle(self) -> None:
        for shelf in (*self._shelves, self.leases):
            shelf.drop_unused_since(time.monotonic() - self._bounds.idle_seconds)

    def clear(self) -> None:
        for shelf in (*self._shelves, self.leases):
            shelf.trim(0)

    def _weigh_processes(self, allowed: int) -> None:
        processes = list(self.processes)
        for _ in processes[:_PROCESSES_WEIGHED_AT_ONCE]:  # Weighing one takes about a millisecond.
            self._weighings += 1
            processes[self._weighings % len(processes)].weigh()
        while len(self.processes) > 1 and sum(kept.private_bytes for kept in self.processes) > allowed:
            self.processes.trim(len(self.processes) - 1)


def private_memory(process: psutil.Process) -> int:
    """Resident bytes, less mapped files: a memory-mapped data set is no growth."""
    memory = process.memory_info()
    return int(memory.rss - getattr(memory, "shared", 0))
