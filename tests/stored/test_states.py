"""States from `to_bytes`, as a release wrote them. They must open, and go on, in every later release."""

from pathlib import Path

import numpy as np
import pytest

from envwire import Action, Client, Image, InvalidState, State, StateMetadata, ToolCall
from tests.stored.states.environments import KEY, ODDITIES, Hoard, Hoarder
from tests.support import serve

SAMPLES = Path(__file__).with_name("states")


@pytest.fixture(scope="module")
def client():
    with serve(config=SAMPLES / "catalogue.toml", env={"ENVWIRE_KEY": KEY}, workers=1) as server:
        with Client(server.address) as client:
            yield client


def sample(name):
    return State.from_bytes((SAMPLES / f"{name}.state").read_bytes())


def test_a_pure_state_has_its_conversation_and_hidden_value(client):
    env, state = client.env("pure"), sample("pure")
    assert state.metadata == StateMetadata(1, state.metadata.episode_id, 5, False, {"coins": 12})
    seen = state.observation
    assert (seen.prompt, seen.text, seen.tools, seen.images) == (
        "Begin.",
        "12 coins",
        Hoarder.tools,
        (Image(b"\x89PNG"),),
    )
    assert [message["role"] for message in seen.messages] == ["system", "user", "assistant", "tool", "user"]
    assert seen.action == Action("Voilà", [ToolCall("c1", "add", {"coins": 7})])
    hoard, array = env.reveal(state)
    assert (hoard, array.dtype, array.tolist()) == (Hoard(12, ODDITIES), np.int16, [0, 1, 2])
    more = Action(tool_calls=[ToolCall("c2", "add", {"coins": 1})])
    assert env.step(state, more).next_state.observation.text == "13 coins"


def test_a_live_state_replays_with_the_same_randomness(client):
    result = client.env("live").step(sample("live"), "c")
    assert result.next_state.observation.text == "[('a', 11, 15), ('b', 31, 18), ('c', 35, 90)]"


def test_a_state_between_attempts_keeps_what_added_signals_need(client):
    result = client.env("added").step(sample("added"), "piano")
    assert (result.success, result.next_state.metadata.step) == (True, 2)
    assert result.rewards.total == 2 + len("What has keys?")


def test_a_later_format_is_refused():
    with pytest.raises(InvalidState, match="newer envwire"):
        State.from_bytes((SAMPLES / "pure.state").read_bytes().replace(b"state 1", b"state 9"))
