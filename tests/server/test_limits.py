import pytest

import envwire
from envwire import Action, Client, EnvironmentFailed, InvalidRequest, ToolCall, frames, limits
from envwire.transport.requests import Step
from tests.support import catalogue_of, eventually, sample, serve

MIB = 2**20
CATALOGUE = catalogue_of(
    counter=("Counter", {}), echo=("Echo", {}), evaluates=("Evaluates", {}), heavy=("Counter", {"ballast": MIB})
)


@pytest.fixture(scope="module")
def client():
    with serve(catalogue=CATALOGUE, workers=1) as server, Client(server.address) as client:
        yield client


def footprint(server):
    family = [server.process, *server.process.children(recursive=True)]
    return sum(p.memory_info().rss for p in family) / MIB, len(family), sum(p.num_fds() for p in family)


def test_an_action_past_the_limit_is_refused_alone(client):
    env = client.env("echo")
    state, full = env.reset(), "x" * 16 * MIB
    actions = [full, full + "x" * 100, "é" * 9 * MIB, Action(tool_calls=[ToolCall("", "", {"a": full * 2})]), "small"]
    largest, *refused, small = env.step_many([(state, action) for action in actions])
    assert (largest.next_state.observation.text == full, small.next_state.observation.text) == (True, "small")
    assert [(type(error), "limit is 16 MiB" in str(error)) for error in refused] == [(InvalidRequest, True)] * 3


@pytest.mark.parametrize("answer", ["TimeStep('x' * 65 * 2**20)", "TimeStep('', hidden='x' * 17 * 2**20)"])
def test_a_result_past_the_limit_fails_its_call(client, answer):
    env = client.env("evaluates")
    with pytest.raises(EnvironmentFailed, match="the limit is"):
        env.step(env.reset(), answer)


@pytest.mark.integration
def test_a_full_history_replays_and_grows_no_further(client):
    env, action = client.env("counter"), "x" * (16 * MIB - 16)
    state = env.reset()
    for _ in range(16):
        state = env.step(state, action).next_state
    with pytest.raises(InvalidRequest, match="at most 256 MiB"):
        env.step(state, action)
    env.release(state)
    assert env.step(state, "").next_state.observation.text == "17"


def test_an_episodes_actions_have_a_limit_together(monkeypatch):
    monkeypatch.setattr(limits, "ACTION_BYTES", MIB)
    monkeypatch.setattr(limits, "HISTORY_BYTES", 2 * MIB)
    with envwire.make(sample("Counter"), runtime="inline") as env:
        state = env.step(env.step(env.reset(), "x" * MIB).next_state, "x" * MIB).next_state
        with pytest.raises(InvalidRequest, match="at most 2 MiB"):
            env.step(state, "x")


@pytest.mark.parametrize("most", [2000, pytest.param(limits.EPISODE_STEPS, marks=pytest.mark.integration)])
def test_an_episode_has_a_most_steps_and_a_step_does_not_grow(most, monkeypatch):
    def wire_bytes(state):
        return len(frames.write_calls([Step(env.spec, state, "").write()]))

    monkeypatch.setattr(limits, "EPISODE_STEPS", most)
    with envwire.make(sample("Counter"), runtime="inline") as env:
        state = start = env.reset()
        for _ in range(most):
            state = env.step(state, "").next_state
        assert wire_bytes(state) - wire_bytes(start) < 8
        with pytest.raises(InvalidRequest, match=f"at most {most:,} steps"):
            env.step(state, "")


def test_abandoned_episodes_leave_memory_processes_and_descriptors_flat():
    with serve(catalogue=CATALOGUE, workers=2) as server, Client(server.address) as client:
        env = client.env("counter")
        first = env.step(env.reset(), "").next_state

        def abandon(count):
            for _ in range(count // 5000):
                assert {type(state) for state in env.reset_many([(0, 0)] * 5000)} == {envwire.State}
            return footprint(server)

        (memory, *counts), (later_memory, *later_counts) = abandon(30_000), abandon(100_000)
        assert (later_memory - memory < 10, later_counts) == (True, counts)
        assert env.step(first, "").next_state.observation.text == "2"


def test_heavy_instances_are_evicted_before_they_cost_the_worker():
    catalogue = CATALOGUE + "pools.python.memory_mb = 300"
    with serve(catalogue=catalogue, workers=1) as server, Client(server.address) as client:
        env, workers, (before, *_) = client.env("heavy"), server.workers(), footprint(server)
        states = env.reset_many([(0, 0)] * 2000)
        assert {result.next_state.observation.text for result in env.step_many([(s, "") for s in states])} == {"1"}
        assert (footprint(server)[0] - before < 300, server.workers()) == (True, workers)


def test_a_lazy_load_evicts_nothing(tmp_path):
    catalogue = catalogue_of(walk=("Walk", {"journal": str(tmp_path / "journal")})) + "pools.python.memory_mb = 200"
    with serve(catalogue=catalogue, workers=1) as server, Client(server.address) as client:
        env = client.env("walk")
        states = env.reset_many([(0, 0)] * 8)
        env.step(env.reset(), "load 120")
        for _ in range(10):
            states = [result.next_state for result in env.step_many([(state, "sleep 0.005") for state in states])]
    assert (tmp_path / "journal").read_text().count("reset") == 9


def test_abandoned_forks_are_bounded():
    catalogue = catalogue_of(walk=("Walk", {"branching": "fork"})) + "pools.python.max_processes = 8"
    with serve(catalogue=catalogue, workers=1) as server, Client(server.address) as client:
        env = client.env("walk")
        states = env.reset_many([(0, 0)] * 200)
        eventually(lambda: len(server.process.children(recursive=True)) == 2 + 8)
        assert env.step(states[0], "").next_state.metadata.step == 1
