import copy
import pickle

import pytest

import envwire
from envwire import InvalidState, State
from tests.support import sample


@pytest.fixture(scope="module")
def states():
    with envwire.make(sample("Counter"), runtime="inline") as env:
        states = [env.reset()]
        for step in range(5000):
            states.append(env.step(states[-1], f"action {step}").next_state)
    return states


def test_a_long_episode_copies_compares_and_prints_without_recursion(states):
    last = states[-1]
    for twin in (pickle.loads(pickle.dumps(last)), State.from_bytes(last.to_bytes()), copy.deepcopy(last)):
        assert twin == last != states[-2]
        assert hash(twin) == hash(last)
        assert twin.metadata == last.metadata
    assert len(last.observation.messages) == 10_001
    assert len(repr(last)) < 400


def test_an_episodes_states_share_their_history_in_a_pickle(states):
    assert len(pickle.dumps(states)) < 20 * len(pickle.dumps(states[-1]))
    assert pickle.loads(pickle.dumps(states))[1234] == states[1234]


def test_changing_the_messages_changes_no_state(states):
    states[1].observation.messages[0]["content"] = "changed"
    assert states[1].observation.messages[0] == {"role": "user", "content": "0"}


def test_every_changed_or_cut_stored_state_is_refused(states):
    data = states[2].to_bytes()
    for index in range(len(data)):
        for damaged in (data[:index], data[:index] + bytes([data[index] ^ 1]) + data[index + 1 :]):
            with pytest.raises(InvalidState):
                State.from_bytes(damaged)
