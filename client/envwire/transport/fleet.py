"""Keeps one stream to each replica that the addresses lead to. It does no I/O.

An address may be a balancer's, so it is dialled again and again, by "scouts". Each server greets with its name, and a
scout that meets a known replica is let go. That finds new replicas, and never splits one replica's frames.
"""

from __future__ import annotations

import logging
import random
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

from envwire.errors import EnvwireError, Unavailable
from envwire.transport import likeness
from envwire.transport.lane import Lane
from envwire.transport.settings import Settings
from envwire.v1 import envwire_pb2 as pb

TICK_SECONDS = 1.0
_SCOUT_TICKS = 15  # How often a scout meets each replica.
_SCOUTS_A_CHANGE = 2  # For each replica that is found or lost, which soon covers all that a balancer has.
_RENEW_TICKS = 300
_SETTLE_TICKS = 2
_SEARCH_TICKS = 5  # For a lease's replica, before the others are left to say that the episode is lost.
_REFUSALS = 3  # One could be a server that died in its handshake.

_log = logging.getLogger("envwire")
_jitter = random.Random()  # Not the global one, which the caller may have seeded.


def backoff(failures: int) -> float:
    return min(0.02 * 2.0 ** min(failures, 10), 1.0) * _jitter.uniform(0.5, 1.0)


@dataclass(eq=False)
class _Door:
    """An address, and how dialling it has gone."""

    address: str
    authority: str = ""
    due: int = 0  # Towards its next scout.
    failures: int = 0  # Since it last led to a replica.
    refusals: int = 0
    scouts: set[Lane] = field(default_factory=set)
    kept: set[Lane] = field(default_factory=set)
    lost: set[str] = field(default_factory=set)  # The replicas whose lanes ended here.

    @property
    def width(self) -> int:
        """About how many replicas are behind it."""
        return len(self.kept) or 1

    @property
    def room(self) -> int:
        """For more scouts. A socket's file leads to one server, so one lane there is enough."""
        most = 1 - len(self.kept) if self.address.startswith("unix:") else 2 * self.width + 2
        return most - len(self.scouts)


class Fleet:
    """`dial(lane)` asks the driver for a stream, and `on_ready()` says that `ready` has changed."""

    def __init__(self, settings: Settings, dial: Callable[[Lane], object], on_ready: Callable[[], None]) -> None:
        self.lanes: set[Lane] = set()
        self.homes: dict[str, Lane] = {}
        """By the replica's name."""
        self.draining: dict[str, Lane] = {}
        self.ready: deque[Lane] = deque()
        """Those for new episodes. After an outage it stays empty for a moment, or the first lane would get them all."""
        self.agreed: dict[str, str] = {}
        """Each environment's fingerprint. Empty once it has met replicas that differ."""
        self._dial, self._on_ready = dial, on_ready
        self._resolved: dict[str, list[str] | None] = dict.fromkeys(settings.names)
        self._given = [address for address in settings.addresses if address not in self._resolved]
        self._doors: dict[str, _Door] = {}
        self._left_alone: set[_Door] = set()
        self._last_met: pb.Replica | None = None
        self._warnings: set[str] = set()
        self._searches: dict[str, tuple[int, list[_Door]]] = {}  # Until when, and where.
        self._now = 0
        self._settled_by: int | None = None
        self._is_stopped = False

    @property
    def has_addresses(self) -> bool:
        return bool(self._doors)

    @property
    def is_out_of_reach(self) -> bool:
        """Every address has been tried, in vain."""
        is_known = None not in self._resolved.values()
        return is_known and not self.homes and all(door.failures for door in self._doors.values())

    def start(self) -> None:
        self._update_doors()

    def stop(self) -> None:
        self._is_stopped = True

    def resolved(self, name: str, addresses: list[str]) -> None:
        """A lane whose address is gone takes no new episodes, and lasts as long as its server keeps it."""
        self._resolved[name] = addresses or self._resolved[name] or []
        self._update_doors()

    def tick(self) -> None:
        self._now += 1
        for lane in list(self.lanes):
            lane.tick()
        for door in self._doors.values():
            count, door.due = divmod(door.due + door.width, _SCOUT_TICKS)
            if not door.failures:
                self._scout(door, count)
        for replica in self._searches:
            self._search(replica)
        self._update_ready()

    def greeted(self, lane: Lane) -> Lane | None:
        """The lane has learnt of its replica. Returns the lane that this takes out of use, if any."""
        is_scout, lane.home = not lane.home, lane.replica.name
        if is_scout:
            return self._adopt(lane)
        if not lane.replica.draining or self.homes.get(lane.home) is not lane:
            return None
        self.draining[lane.home] = self.homes.pop(lane.home)
        self._scout(self._door_of(lane), _SCOUTS_A_CHANGE)
        self._update_ready()
        return lane

    def failed(self, lane: Lane, error: EnvwireError, has_callers: bool) -> bool:
        """A scout found no replica to use. Returns whether that is a refusal that will last, as for a wrong token."""
        door = self._door_of(lane)
        door.failures += 1
        door.refusals += (is_refusal := not isinstance(error, Unavailable))
        if not (has_callers or self.homes):
            self._left_alone.add(door)  # Or an idle client would dial, and `make` start servers, for ever.
        elif not door.scouts:
            self._scout(door, pause=backoff(door.failures))
        self._settle()
        is_final = is_refusal and door.refusals >= _REFUSALS
        if is_final and self.homes:
            self._warn(f"an address is passed over: {error}")
        return is_final

    def closed(self, lane: Lane) -> None:
        door = self._door_of(lane)
        for lanes in (self.lanes, door.scouts, door.kept):
            lanes.discard(lane)
        for by_name in (self.homes, self.draining):
            if by_name.get(lane.home) is lane:
                del by_name[lane.home]
                door.lost.add(lane.home)
                self._scout(door, _SCOUTS_A_CHANGE, backoff(0))
                self._update_ready()

    def try_again(self) -> None:
        """Dial the addresses that were left alone while nobody called."""
        while self._left_alone:
            door = self._left_alone.pop()
            door.failures = 0
            self._scout(door)

    def search_for(self, replica: str) -> bool:
        """Look for a replica that has no lane. Returns whether that is still worth waiting for."""
        if replica not in self._searches:
            doors = list(self._doors.values())
            likely = [door for door in doors if replica in door.lost]
            self._searches[replica] = self._now + _SEARCH_TICKS, likely or doors
            self._search(replica)
        return self._now < self._searches[replica][0]

    def _search(self, replica: str) -> None:
        until, doors = self._searches[replica]
        for door in doors if self._now < until else ():
            self._scout(door, door.room)

    def _adopt(self, scout: Lane) -> Lane | None:
        door, is_draining = self._door_of(scout), scout.replica.draining
        door.scouts.discard(scout)
        if not is_draining:
            door.failures = door.refusals = 0
        by_name = self.draining if is_draining else self.homes
        known = by_name.get(scout.home)
        if known and known.age < _RENEW_TICKS and known.address in self._doors:
            scout.finish()
            self._settle()
            return None
        by_name[scout.home] = scout
        door.kept.add(scout)
        self._searches.pop(scout.home, None)
        if known:
            known.finish()
        elif not is_draining:
            self._compare(scout.replica)
            self._scout(door, _SCOUTS_A_CHANGE)
            self.try_again()
        self._update_ready()
        return known

    def _compare(self, replica: pb.Replica) -> None:
        if self._last_met is None:
            self.agreed = dict(replica.fingerprints)
        elif difference := likeness.difference(self._last_met, replica):
            self.agreed = {}
            self._warn(f"{difference}, so each gets only the calls that it can answer")
        self._last_met = replica

    def _door_of(self, lane: Lane) -> _Door:
        """One that leads nowhere, if the address has left its name."""
        return self._doors.get(lane.address) or _Door(lane.address)

    def _scout(self, door: _Door, count: int = 1, pause: float = 0.0) -> None:
        if self._is_stopped or self._doors.get(door.address) is not door:
            return
        for _ in range(min(count, door.room)):
            lane = Lane(door.address, door.authority, pause)
            self.lanes.add(lane)
            door.scouts.add(lane)
            self._dial(lane)

    def _update_doors(self) -> None:
        authorities = dict.fromkeys(self._given, "")
        for name, addresses in self._resolved.items():
            authorities |= dict.fromkeys(addresses or (), name.rpartition("/")[2])
        for address in self._doors.keys() - authorities.keys():
            del self._doors[address]
        for address, authority in authorities.items():
            if address not in self._doors:
                self._doors[address] = door = _Door(address, authority, due=len(self._doors) % _SCOUT_TICKS)
                self._scout(door)
        self._update_ready()

    def _settle(self) -> None:
        """A scout is back with nothing new, and may be the last that `ready` was waiting for."""
        if not self.ready:
            self._update_ready()

    def _update_ready(self) -> None:
        if self.homes and not self.ready:
            self._settled_by = self._settled_by or self._now + _SETTLE_TICKS
            if self._now < self._settled_by and self._is_exploring:
                return
            self._settled_by = None
        wanted = list(filter(self._is_offered, self.homes.values())) or list(self.homes.values())
        if set(wanted) != set(self.ready):
            self.ready = deque(wanted)
            self._on_ready()

    def _is_offered(self, lane: Lane) -> bool:
        """No scout has renewed a lane that is twice as old as is due, so its balancer has dropped the replica."""
        return lane.address in self._doors and (lane.is_local or lane.age < 2 * _RENEW_TICKS)

    @property
    def _is_exploring(self) -> bool:
        doors = self._doors.values()
        return None in self._resolved.values() or any(door.scouts and not door.failures for door in doors)

    def _warn(self, message: str) -> None:
        if message not in self._warnings:
            self._warnings.add(message)
            _log.warning("%s", message)
