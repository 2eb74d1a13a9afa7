"""Keeps one stream to each replica that the addresses lead to. It does no I/O.

An address may be a balancer's, so it is dialled again and again, by "scouts". Each server greets with its name, and a
scout that meets a known replica is let go. That finds new replicas, and never splits one replica's frames.
"""

from __future__ import annotations

import logging
import random
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass

from envwire.errors import EnvwireError, Unavailable
from envwire.transport import likeness
from envwire.transport.lane import Lane
from envwire.transport.settings import Settings
from envwire.v1 import envwire_pb2 as pb

TICK_SECONDS = 1.0
_SCOUT_TICKS = 15  # How often a scout meets each replica.
_RENEW_TICKS = 300
_SETTLE_TICKS = 2
_SEARCH_TICKS = 5  # For a lease's replica, before the others are left to say that the episode is lost.
_REFUSALS = 3  # One could be a server that died in its handshake.

_log = logging.getLogger("envwire")
_jitter = random.Random()  # Not the global one, which the caller may have seeded.


def backoff(failures: int) -> float:
    return min(0.02 * 2.0 ** min(failures, 10), 1.0) * _jitter.uniform(0.5, 1.0)


@dataclass
class _Door:
    """An address, and how dialling it has gone."""

    authority: str
    failures: int = 0  # Since it last led to a replica.
    refusals: int = 0
    due: int = 0  # Towards its next scout.


class Fleet:
    """`dial(lane)` asks the driver for a stream."""

    def __init__(self, settings: Settings, dial: Callable[[Lane], object]) -> None:
        self.lanes: set[Lane] = set()
        self.homes: dict[str, Lane] = {}
        """By the replica's name."""
        self.draining: dict[str, Lane] = {}
        self.ready: deque[Lane] = deque()
        """Those for new episodes. After an outage it stays empty for a moment, or the first lane would get them all."""
        self.is_mixed = False
        """It has met replicas that differ."""
        self._dial, self._given = dial, [address for address in settings.addresses if address not in settings.names]
        self._resolved: dict[str, list[str] | None] = dict.fromkeys(settings.names)
        self._doors: dict[str, _Door] = {}
        self._last_met: pb.Replica | None = None
        self._warnings: set[str] = set()
        self._searches: dict[str, int] = {}
        self._now = self._searching_until = 0
        self._settled_by = _SETTLE_TICKS

    def start(self) -> None:
        self._update_doors()

    def stop(self) -> None:
        self._dial = self.lanes.remove

    def resolved(self, name: str, addresses: list[str]) -> None:
        """A lane whose address is gone takes no new episodes, and lasts as long as its server keeps it."""
        self._resolved[name] = addresses or self._resolved[name] or []
        self._update_doors()

    def tick(self) -> None:
        self._now += 1
        for lane in list(self.lanes):
            lane.tick()
        replicas_behind = Counter(lane.address for lane in self.homes.values())
        for address, door in self._doors.items():
            door.due += replicas_behind[address] or 1
            if door.due >= _SCOUT_TICKS and not door.failures:
                door.due = 0
                self._scout(address)
        self._update_ready()

    def greeted(self, lane: Lane) -> Lane | None:
        """The lane has learnt of its replica. Returns the lane that this takes out of use, if any."""
        is_scout, lane.home = not lane.home, lane.replica.name
        door = self._doors.get(lane.address, _Door(""))
        if is_scout and not lane.replica.draining:
            door.failures = door.refusals = 0
        if lane.replica.draining and self.homes.get(lane.home) is lane:
            self.draining[lane.home] = self.homes.pop(lane.home)
            self._scout_widely(lane.address)
            displaced: Lane | None = lane
        else:
            displaced = self._adopt(lane) if is_scout else None
        self._update_ready()
        return displaced

    def failed(self, lane: Lane, error: EnvwireError) -> bool:
        """A scout found no replica to use. Returns whether waiting is hopeless, as for a wrong token."""
        door = self._doors.get(lane.address)
        if door is None:
            return False
        door.failures += 1
        door.refusals += (is_refusal := not isinstance(error, Unavailable))
        if not any(other.address == lane.address and not other.home for other in self.lanes):
            self._scout(lane.address, backoff(door.failures))
        self._update_ready()
        if not is_refusal or door.refusals < _REFUSALS:
            return False
        if self.homes:
            self._warn(f"an address is passed over: {error}")
        return all(door.failures for door in self._doors.values())

    def closed(self, lane: Lane) -> None:
        self.lanes.remove(lane)
        for lanes in (self.homes, self.draining):
            if lanes.get(lane.home) is lane:
                del lanes[lane.home]
                self._scout_widely(lane.address, backoff(0))
        self._update_ready()

    def search_for(self, replica: str) -> bool:
        """Look for a replica that has no lane. Returns whether that is still worth waiting for."""
        if replica not in self._searches:
            self._searches[replica] = self._searching_until = self._now + _SEARCH_TICKS
            for address in self._doors:
                self._scout(address)
        return self._now < self._searches[replica]

    def _adopt(self, scout: Lane) -> Lane | None:
        lanes = self.draining if scout.replica.draining else self.homes
        known = lanes.get(scout.home)
        if known and known.age < _RENEW_TICKS and known.address in self._doors:
            scout.finish()
            if self._now < self._searching_until and not scout.replica.draining:
                self._scout(scout.address, backoff(2))
            return None
        lanes[scout.home] = scout
        self._searches.pop(scout.home, None)
        if not scout.replica.draining:
            self._compare(scout.replica)
            self._scout_widely(scout.address)
        if known:
            known.finish()
        return known

    def _compare(self, replica: pb.Replica) -> None:
        if self._last_met and (difference := likeness.difference(self._last_met, replica)):
            self.is_mixed = True
            self._warn(f"{difference}, so each gets only the calls that it can answer")
        self._last_met = replica

    def _scout_widely(self, address: str, pause: float = 0.0) -> None:
        """Two for each replica that is found or lost, which soon covers all that a balancer has."""
        self._scout(address, pause)
        self._scout(address, pause)

    def _scout(self, address: str, pause: float = 0.0) -> None:
        door = self._doors.get(address)
        # A socket's file leads to one server, so one lane there is enough.
        if door and not (address.startswith("unix:") and any(lane.address == address for lane in self.lanes)):
            self.lanes.add(lane := Lane(address, door.authority, pause))
            self._dial(lane)

    def _update_doors(self) -> None:
        authorities = dict.fromkeys(self._given, "")
        for name, addresses in self._resolved.items():
            authorities |= dict.fromkeys(addresses or (), name.rpartition("/")[2])
        known = self._doors
        self._doors = {address: known.get(address) or _Door(name) for address, name in authorities.items()}
        for address in self._doors.keys() - known.keys():
            self._scout(address)
        self._update_ready()

    def _update_ready(self) -> None:
        lanes = list(self.homes.values())
        if not lanes:
            self._settled_by = self._now + _SETTLE_TICKS
        elif self._now < self._settled_by and self._is_exploring:
            lanes = []
        else:
            self._settled_by = 0
        # No scout has renewed a lane that is twice as old as is due, so its balancer has dropped the replica.
        wanted = [lane for lane in lanes if lane.address in self._doors and lane.age < 2 * _RENEW_TICKS] or lanes
        if set(wanted) != set(self.ready):
            self.ready = deque(wanted)

    @property
    def _is_exploring(self) -> bool:
        doors = (self._doors.get(lane.address) for lane in self.lanes if not lane.home)
        return None in self._resolved.values() or any(door and not door.failures for door in doors)

    def _warn(self, message: str) -> None:
        if message not in self._warnings:
            self._warnings.add(message)
            _log.warning("%s", message)
