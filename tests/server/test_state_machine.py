"""Any order of calls and mishaps gives what the plain library gives."""

import dataclasses

import gymnasium
import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import Bundle, RuleBasedStateMachine, precondition, rule, run_state_machine_as_test

from envwire import Client
from tests.environments import walk_alone
from tests.support import catalogue_of, serve

WALKS = {way: ("Walk", {"branching": way}) for way in ("replay", "copy", "fork")}
CATALOGUE = f"""{catalogue_of(**WALKS, saved=("SavedWalk", {"branching": "copy"}))}
envs.taxi = {{ id = "gymnasium/Taxi-v4", pool = "python", options = {{ is_rainy = true }} }}
pools.python = {{ max_episodes = 4, max_processes = 4 }}
"""


def taxi_alone(seed, actions):
    taxi = gymnasium.make("Taxi-v4", is_rainy=True)
    taxi.reset(seed=seed)
    return [taxi.step(int(action)) for action in actions][-1][1:4]


@dataclasses.dataclass(frozen=True)
class Point:
    name: str
    seed: int
    actions: tuple
    state: object = dataclasses.field(repr=False)


@pytest.fixture
def replicas():
    with serve(catalogue=CATALOGUE, workers=1) as first, serve(catalogue=CATALOGUE, workers=1) as second:
        with Client(first.address) as one, Client(second.address) as other:
            yield [
                (server, {spec.name: client.env(spec.name) for spec in client.environments()})
                for server, client in ((first, one), (second, other))
            ]


@pytest.mark.parametrize("runs", [5, pytest.param(30, marks=pytest.mark.integration)])
def test_against_the_plain_library(replicas, runs):
    class Episodes(RuleBasedStateMachine):
        points = Bundle("points")

        def __init__(self):
            super().__init__()
            (self.server, self.envs), self.may_kill = replicas[0], True

        @rule(target=points, name=st.sampled_from([*WALKS, "saved", "taxi"]), seed=st.integers(0, 99))
        def reset(self, name, seed):
            return Point(name, seed, (), self.envs[name].reset(seed=seed))

        @rule(target=points, point=points, actions=st.lists(st.sampled_from("012345"), min_size=1, max_size=3))
        def step(self, point, actions):
            for action in actions:
                if point.state.metadata.is_terminal:
                    break
                result = self.envs[point.name].step(point.state, action)
                point = Point(point.name, point.seed, (*point.actions, action), result.next_state)
                if point.name == "taxi":
                    expected = taxi_alone(point.seed, point.actions)
                    assert (result.rewards.total, result.terminated, result.truncated) == expected
                else:
                    assert point.state.observation.text == walk_alone(point.seed, point.actions)[-1]
            return point

        @rule(point=points, hint=st.sampled_from(["checkpoint", "release"]))
        def hint(self, point, hint):
            getattr(self.envs[point.name], hint)(point.state)

        @rule(name=st.sampled_from(["copy", "fork"]))
        def evict(self, name):
            self.envs[name].reset_many([(0, 0)] * 4)

        @precondition(lambda self: self.may_kill)
        @rule(point=points)
        def kill_a_worker(self, point):
            self.may_kill = False  # Once in each run, as a restart takes a second.
            self.envs["replay"].reset()
            self.server.workers()[0].kill()

        @rule(index=st.integers(0, 1))
        def switch_replica(self, index):
            self.server, self.envs = replicas[index]

    run_state_machine_as_test(
        Episodes, settings=settings(max_examples=runs, stateful_step_count=60, suppress_health_check=list(HealthCheck))
    )
