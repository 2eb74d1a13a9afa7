"""The client's core against simulated balancers and replicas, where a second is one call of `tick`."""

import collections
import dataclasses
import itertools
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from envwire import EnvironmentSpec, InvalidRequest, State, Unauthenticated, Unavailable, frames
from envwire.transport.dispatcher import Dispatcher
from envwire.transport.requests import Countdown, Reset, Step
from envwire.transport.settings import NO_CREDENTIALS, Settings
from envwire.v1 import envwire_pb2 as pb

LIVE, LEASED = (EnvironmentSpec("e", "1", None, None, (), (), branching, True) for branching in ("replay", "none"))


class World:
    """A balancer gives each new stream to `pick(names)`. An address that is a replica's name leads to that one."""

    def __init__(self, names, pick=None, addresses=("balancer:1",), retry_seconds=1000):
        turns = itertools.count()
        self.names, self._pick = list(names), pick or (lambda names: names[next(turns) % len(names)])
        self.streams, self.silent, self.broken, self.ran = {}, set(), set(), []
        self._dialled, self._timers, self.dials = [], [], 0
        settings = Settings(tuple(addresses), NO_CREDENTIALS, retry_seconds)
        self.dispatcher = Dispatcher(settings, self._dialled.append, lambda _, function: self._timers.append(function))
        self.dispatcher.fleet.start()
        self.refusal = Unavailable("connection refused")

    def submit(self, requests):
        for request in requests:
            self.dispatcher.submit(request, Countdown(1, lambda: None))
        return requests

    def reset(self, count, spec=LIVE):
        requests = self.submit([Reset(spec) for _ in range(count)])
        self.settle()
        return [request.outcome for request in requests]

    def wait(self, seconds):
        for _ in range(seconds):
            for lane in list(self.streams):
                self._say(lane, b"")
            self.dispatcher.tick()
            self.settle()

    def settle(self):
        for _ in range(10):
            for pending, handle in ((self._dialled, self._connect), (self._timers, lambda function: function())):
                for item in [pending.pop(0) for _ in list(pending)]:
                    handle(item)
            for lane in list(self.streams):
                self._serve(lane)

    def drain(self, name):
        for lane in self.lanes_to(name):
            self._say(lane, _greeting(name, draining=True))

    def end(self, name, with_farewell=False):
        for lane in self.lanes_to(name):
            if with_farewell:
                self.dispatcher.received(lane, _greeting("", draining=True))
            self._close(lane)

    def lanes_to(self, name):
        return [lane for lane, its in self.streams.items() if its == name]

    def _connect(self, lane):
        self.dials += 1
        name = self._pick(self.names) if self.names and lane.address == "balancer:1" else lane.address
        if name not in self.names:
            return self.dispatcher.closed(lane, self.refusal)
        self.streams[lane] = name
        lane.attach(lambda: None, lambda: self._close(lane))
        return self._say(lane, _greeting(name))

    def _serve(self, lane):
        name = self.streams[lane]
        while not lane.is_finished and (frame := self.dispatcher.next_frame(lane)):
            calls, _ = frames.read_calls(frame)
            self.ran += [(name, pb.CallDetails.FromString(call[-1]).resent) for call in calls]
            for id, *_ in calls:
                reply = (id, 0, b"\x01key1", "", b"", 0, "", b"")
                reply = frames.error_reply(id, Unavailable("no worker")) if name in self.broken else reply
                self._say(lane, next(frames.write_replies([reply], 1000)))
        if lane.is_finished and name not in self.silent:
            self._close(lane)

    def _say(self, lane, message):
        if self.streams[lane] not in self.silent:
            self.dispatcher.received(lane, message)

    def _close(self, lane):
        del self.streams[lane]
        self.dispatcher.closed(lane, Unavailable("the stream ended"))


def _greeting(name, draining=False):
    replica = pb.Replica(name=name, draining=draining, key_ids=[b"key1"], fingerprints={"e": ""})
    return pb.StreamResponse(replica=replica).SerializeToString()


def shares(states):
    return collections.Counter(state.replica for state in states)


def test_an_env_that_outlived_its_version_is_not_given_the_new_ones_tasks():
    """As when a pickled env is first used after the server has come back with other data."""
    (outcome,) = World("a").reset(1, dataclasses.replace(LIVE, fingerprint="older"))
    assert type(outcome) is InvalidRequest
    assert "serves another version of 'e'" in str(outcome)


@pytest.mark.parametrize("count", [1, 3, 40])
def test_the_first_calls_are_shared_evenly_over_one_stream_to_each_replica(count):
    world = World(map(str, range(count)))
    assert shares(world.reset(10 * count)) == dict.fromkeys(world.names, 10)
    world.wait(40)
    assert sorted(world.streams.values()) == sorted(world.names)


@pytest.mark.parametrize("seed", range(10))
def test_a_replica_that_joins_a_random_balancer_has_its_share_within_a_minute(seed):
    world = World("abcdefg", pick=random.Random(seed).choice)
    world.wait(60)
    world.names.append("h")
    world.wait(60)
    assert shares(world.reset(80))["h"] == 10


def test_streams_are_renewed_and_episodes_finish_where_they_are():
    world = World("ab")
    states, first_lanes = world.reset(2), set(world.streams)
    world.names.remove("b")
    world.wait(620)
    assert shares(world.reset(4)) == {"a": 4}
    assert first_lanes & set(world.streams) == set(world.lanes_to("b"))
    steps = world.submit([Step(LIVE, state, "") for state in states])
    world.settle()
    assert [step.outcome.next_state.replica for step in steps] == [state.replica for state in states]


def test_a_silent_replica_is_left_after_eleven_seconds_and_no_sooner():
    world = World("ab")
    world.wait(1)
    world.silent.add("a")
    requests = world.submit([Reset(LIVE), Reset(LIVE)])
    world.wait(9)
    assert [request.outcome is None for request in requests].count(True) == 1
    world.wait(2)
    assert shares(request.outcome for request in requests) == {"b": 2}


def test_a_large_message_is_given_time():
    world = World("a")
    world.wait(1)
    (lane,) = world.streams
    world.silent.add("a")
    world.dispatcher.received(lane, pb.StreamResponse(coming_bytes=50_000_000).SerializeToString())
    world.wait(100)
    assert lane in world.streams


def test_a_replica_that_fails_every_call_does_not_attract_their_retries():
    world = World("ab")
    world.broken.add("a")
    assert shares(world.reset(100)) == {"b": 100}
    assert len(world.ran) == 150


def test_a_lease_finds_its_replica_again_behind_the_balancer():
    world = World("abcde", pick=random.Random(0).choice)
    (state,) = world.reset(1, LEASED)
    world.end(state.replica)
    (step,) = world.submit([Step(LEASED, state, "")])
    world.wait(3)
    assert step.outcome.next_state.replica == state.replica


@pytest.mark.parametrize("may_have_run", [False, True])
def test_a_call_is_marked_as_resent_only_where_it_may_have_run(may_have_run):
    world = World("a")
    world.wait(1)
    world.silent.add("a")
    world.reset(1, LEASED)
    world.names = ["b"]
    world.end("a", with_farewell=not may_have_run)
    world.wait(6)
    assert world.ran == [("a", False), ("b", may_have_run)]


def test_a_refusal_needs_no_wait():
    world = World("")
    world.refusal = Unauthenticated("wrong token")
    assert [type(outcome) for outcome in world.reset(1)] == [Unauthenticated]


def test_hundreds_of_replicas_behind_a_balancer_are_all_found_and_kept():
    world = World(map(str, range(200)), pick=random.Random(0).choice)
    world.wait(90)
    assert len(shares(world.reset(400))) == 200


@pytest.mark.parametrize("seed", range(5))
def test_a_lease_finds_its_replica_again_among_a_hundred(seed):
    world = World(map(str, range(100)), pick=random.Random(seed).choice)
    world.wait(10)
    (state,) = world.reset(1, LEASED)
    world.end(state.replica)
    (step,) = world.submit([Step(LEASED, state, "")])
    world.wait(6)
    assert step.outcome.next_state.replica == state.replica


def test_the_search_for_a_dead_lease_leaves_the_other_addresses_alone():
    names = [f"node{number}:1" for number in range(150)]
    world = World(names, addresses=names)
    (state,) = world.reset(1, LEASED)
    world.names.remove(state.replica)
    world.end(state.replica)
    world.dials = 0
    (step,) = world.submit([Step(LEASED, state, "")])
    world.wait(6)
    assert step.outcome is not None
    assert world.dials < len(names)


def test_waiting_calls_are_not_gone_through_for_each_address(monkeypatch):
    names, placed, place = [f"node{number}:1" for number in range(100)], [], Dispatcher._place
    monkeypatch.setattr(Dispatcher, "_place", lambda *arguments: placed.append(place(*arguments)))
    assert len(shares(World(names, addresses=names).reset(100))) == 100
    World("", addresses=names).reset(100)
    assert len(placed) == 300


def test_a_sockets_file_keeps_its_share_beside_other_addresses():
    world = World(["unix:a", "b:1"], addresses=["unix:a", "b:1"])
    world.wait(620)
    assert shares(world.reset(4)) == {"unix:a": 2, "b:1": 2}


def test_a_dead_address_fails_no_call_while_another_is_being_dialled():
    world = World(["live:1"], addresses=["dead:1", "live:1"], retry_seconds=0)
    assert shares(world.reset(1)) == {"live:1": 1}


def test_a_client_with_no_server_dials_only_while_somebody_calls():
    world = World("a")
    world.reset(1)
    world.names, world.dials = [], 0
    world.end("a")
    world.wait(100)
    assert world.dials == 2
    world.names = ["b"]
    assert shares(world.reset(1)) == {"b": 1}


def test_a_server_that_hangs_up_after_its_greeting_causes_no_storm():
    world, connect = World("a"), World._connect
    world._connect = lambda lane: (connect(world, lane), world.end("a"))
    world.settle()
    assert world.dials <= 40


@given(st.lists(st.tuples(st.sampled_from(["call", "wait", "cut", "drain", "mute", "die", "join"]), st.integers(0, 5))))
def test_every_call_is_answered_whatever_happens_and_no_stream_is_left_over(events):
    world, requests, newcomers = World("abc"), [], map(str, itertools.count())
    for event, number in events:
        name = world.names[number % len(world.names)] if world.names else ""
        if event == "call":
            requests += world.submit([Reset(LEASED if number % 2 else LIVE) for _ in range(number)])
        elif event == "wait":
            world.wait(number)
        elif event == "join":
            world.names.append(next(newcomers))
        elif event == "mute":
            world.silent.add(name)
        elif event == "drain":
            world.drain(name)
        else:
            world.end(name)
        if name and event in ("drain", "mute", "die"):
            world.names.remove(name)
            if event == "drain":
                world.end(name, with_farewell=True)
    world.names.append("last")
    requests += world.submit([Reset(LIVE)])
    world.wait(45)
    assert all(isinstance(request.outcome, State) for request in requests)
    assert sorted(world.streams.values()) == sorted(world.names)
