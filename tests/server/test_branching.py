import asyncio
import collections
import os
import time

import psutil
import pytest

from envwire import AsyncClient, Client, EnvironmentFailed, State, StateLost, Unavailable
from tests import environments
from tests.environments import walk_alone
from tests.support import catalogue_of, eventually, is_gone, serve

SNAPSHOTTED = {
    "deepcopy": ("Walk", "copy"),
    "saved": ("SavedWalk", "copy"),
    "fork": ("Walk", "fork"),
    "async_copy": ("AsyncWalk", "copy"),
    "async_fork": ("AsyncWalk", "fork"),
}
WALKS = SNAPSHOTTED | {"replay": ("Walk", "replay"), "async_replay": ("AsyncWalk", "replay")}


class Journal:
    def __init__(self, path):
        self.path = path
        path.touch()

    def counts(self):
        return collections.Counter(line.split()[0] for line in self.path.read_text().splitlines())

    def clear(self):
        self.path.write_text("")


@pytest.fixture(scope="module")
def journal(tmp_path_factory):
    return Journal(tmp_path_factory.mktemp("branching") / "journal")


@pytest.fixture(scope="module")
def server(journal):
    walks = {name: (kind, {"branching": way, "journal": str(journal.path)}) for name, (kind, way) in WALKS.items()}
    others = {f"unrepeatable_{where}": ("Unrepeatable", {"where": where}) for where in ("observation", "reward")}
    others |= {"unrepeatable_digest": ("Unrepeatable", {"where": "digest"}), "noisy": ("Unrepeatable", {"where": ""})}
    others |= {"uncopyable": ("Reader", {"branching": "copy"}), "reader": ("Reader", {"branching": "fork"})}
    others |= {"threaded": ("Reader", {"branching": "fork", "thread": True})}
    others |= {"scratch": ("Scratch", {})}
    with serve(catalogue=catalogue_of(**walks, **others), workers=2) as server:
        yield server


@pytest.fixture
def client(server):
    with Client(server.address) as client:
        yield client


def walk(env, actions, seed=0):
    states = [env.reset(seed=seed)]
    for action in actions:
        states.append(env.step(states[-1], action).next_state)
    return states


@pytest.mark.parametrize("name", WALKS)
def test_any_earlier_state_steps_as_a_solo_run_would(client, name):
    env = client.env(name)
    states = walk(env, "abcde", seed=3)
    for depth in (2, 2, 0, 4, 3, 5, 2):
        branch = env.step(env.step(states[depth], "xx").next_state, "yyy").next_state
        assert branch.observation.text == walk_alone(3, [*"abcde"[:depth], "xx", "yyy"])[-1]


@pytest.mark.parametrize("name", WALKS)
def test_a_failed_action_enters_no_history(client, name):
    env = client.env(name)
    state = walk(env, "a")[-1]
    with pytest.raises(EnvironmentFailed, match="ValueError"):
        env.step(state, "raise")
    assert env.step(state, "b").next_state.observation.text == walk_alone(0, "ab")[-1]


@pytest.mark.parametrize("at_once", [False, True])
@pytest.mark.parametrize("name", SNAPSHOTTED)
def test_sixty_four_branches_share_one_replay(client, journal, name, at_once):
    env, history = client.env(name), ["sleep 0.001"] * 50
    state, actions = walk(env, history)[-1], ["x" * length for length in range(64)]
    journal.clear()
    results = env.step_many([(state, a) for a in actions]) if at_once else [env.step(state, a) for a in actions]
    assert journal.counts()["step"] == 50 + 64
    same_lengths = ["x" * len(action) for action in history]
    assert [r.next_state.observation.text for r in results] == [walk_alone(0, [*same_lengths, a])[-1] for a in actions]


@pytest.mark.parametrize("name", SNAPSHOTTED)
def test_a_checkpoint_saves_the_replay_until_it_is_released(client, journal, name):
    env = client.env(name)
    state = walk(env, "abc")[-1]
    env.checkpoint(state)
    journal.clear()
    child = env.step(state, "d").next_state
    for parent in (state, child, child):  # The last one is rebuilt from the snapshot above it.
        env.step(parent, "e")
    assert journal.counts()["step"] == 4 + 1
    env.release(state)
    env.step(state, "f")
    assert journal.counts()["step"] == 5 + 3 + 1


@pytest.mark.parametrize("where", ["observation", "reward", "digest"])
def test_a_replay_that_diverges_is_state_lost(client, where):
    env = client.env(f"unrepeatable_{where}")
    state = walk(env, "ab")[1]
    with pytest.raises(StateLost, match=f"'unrepeatable_{where}' did not repeat itself"):
        env.step(state, "b")


def test_info_may_differ_in_a_replay(client):
    env = client.env("noisy")
    *_, state, after = walk(env, "ab")
    assert env.step(state, "b").info != after.metadata.info


@pytest.mark.parametrize("name", ["uncopyable", "reader", "threaded"])
def test_files_and_threads_do_not_make_branches_wrong(client, name):
    env = client.env(name)
    state = walk(env, "a")[-1]
    env.checkpoint(state)
    with open(environments.__file__) as source:
        assert {env.step(state, action).next_state.observation.text for action in "abc"} == {source.read(15)[10:]}


def test_forks_close_their_environment_once_when_the_last_one_goes(client):
    env = client.env("scratch")
    state = env.reset()
    env.checkpoint(state)
    child = env.step(state, "").next_state
    env.release(state)
    time.sleep(0.3)
    child = env.step(child, "").next_state
    assert child.observation.text == "True"
    env.release(child)
    eventually(lambda: not os.path.exists(state.observation.text))


def test_a_killed_fork_costs_nothing_and_ended_forks_are_reaped(client, server):
    env = client.env("fork")
    state = walk(env, "a")[-1]
    psutil.Process(state.metadata.info["pid"]).kill()
    results = [env.step(state, "b") for _ in range(4)]
    assert {result.next_state.observation.text for result in results} == {walk_alone(0, "ab")[-1]}
    for done in (state, *(result.next_state for result in results)):
        env.release(done)
    eventually(lambda: not any(psutil.pid_exists(result.info["pid"]) for result in results))
    eventually(lambda: not any(map(is_gone, server.process.children(recursive=True))))


def test_a_deep_state_continues_elsewhere_though_its_replay_outlasts_the_timeout():
    catalogue = catalogue_of(counter=("Counter", {}))
    with serve(catalogue=catalogue, workers=1) as first, Client(first.address) as client:
        stored = walk(client.env("counter"), ["sleep 0.1"] * 25 + [""] * 1075)[-1].to_bytes()
    with serve(catalogue=catalogue, workers=1, timeout=2) as second, Client(second.address) as client:
        assert client.env("counter").step(State.from_bytes(stored), "").next_state.observation.text == "1101"


async def test_other_calls_run_during_a_replay():
    with serve(catalogue=catalogue_of(counter=("Counter", {})), workers=1) as server:
        async with AsyncClient(server.address) as client:
            env = await client.env("counter")
            state = await env.reset()
            for _ in range(20):
                state = (await env.step(state, "sleep 0.05")).next_state
            await env.release(state)
            replay, others = asyncio.create_task(env.step(state, "")), 0
            while not replay.done():
                await env.reset()
                others += 1
            assert (replay.result().next_state.observation.text, others > 5) == ("21", True)


@pytest.mark.parametrize("way", ["replay", "copy", "fork", "none"])
def test_every_instance_is_closed_when_it_ends_or_idles(tmp_path, way):
    journal = Journal(tmp_path / "journal")
    options = {"branching": way, "journal": str(journal.path), "length": 2}
    catalogue = catalogue_of(walk=("Walk", options)) + "pools.python.idle_timeout = 2"
    with serve(catalogue=catalogue, workers=1) as server, Client(server.address) as client:
        env = client.env("walk")
        for actions in ("", "a", "ab"):
            walk(env, actions)
        eventually(lambda: journal.counts()["close"] == journal.counts()["reset"] == 3)


def test_instances_are_reused_where_that_is_safe(tmp_path):
    journal = Journal(tmp_path / "journal")
    catalogue = catalogue_of(walk=("Walk", {"journal": str(journal.path), "length": 1, "reusable": True}))
    with serve(catalogue=catalogue, workers=1) as server, Client(server.address) as client:
        env = client.env("walk")
        assert [walk(env, "a", seed)[-1].observation.text for seed in range(5)] == [
            walk_alone(seed, "a")[-1] for seed in range(5)
        ]
    assert journal.counts() == {"reset": 5, "step": 5, "close": 2}  # The one instance, and the prototype.


@pytest.mark.parametrize("kind", ["Walk", "AsyncWalk"])
def test_a_lease_has_one_newest_state(kind):
    catalogue = catalogue_of(walk=(kind, {"branching": "none"})) + "pools.python.max_episodes = 2"
    with serve(catalogue=catalogue, workers=1) as server, Client(server.address, retry_seconds=0.1) as client:
        env = client.env("walk")
        (old, newest), other = walk(env, "a"), env.reset()
        with pytest.raises(Unavailable, match="max_episodes"):
            env.reset()
        with pytest.raises(StateLost, match="cannot branch"):
            env.step(old, "a")
        assert env.step(newest, "b").next_state.observation.text == walk_alone(0, "ab")[-1]
        env.release(other)
        state = env.reset()
        server.workers()[0].kill()
        eventually(lambda: "restarted" in server.log())
        with pytest.raises(StateLost):
            env.step(state, "a")


def test_an_abandoned_lease_runs_out():
    catalogue = catalogue_of(walk=("Walk", {"branching": "none"})) + "pools.python = {max_episodes=1, idle_timeout=0.3}"
    with serve(catalogue=catalogue, workers=1) as server, Client(server.address) as client:
        env = client.env("walk")
        began, abandoned = time.monotonic(), env.reset()
        env.reset()
        assert time.monotonic() - began >= 0.3
        with pytest.raises(StateLost):
            env.step(abandoned, "")
