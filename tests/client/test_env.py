"""What holds for an env in every runtime."""

import copy
import dataclasses
import json
import pickle
import random

import numpy as np
import pytest

import envwire
from envwire import Action, EnvironmentFailed, InvalidRequest, InvalidState, State, ToolCall, agents
from tests.environments import Board, walk_alone
from tests.support import sample


@pytest.fixture(scope="module", params=["process", "inline"])
def make(request):
    made = {}

    def make(name, **options):
        key = name, repr(options)
        if key not in made:
            made[key] = envwire.make(sample(name), runtime=request.param, **options)
        return made[key]

    yield make
    for env in made.values():
        env.close()


def test_an_episode_from_start_to_end(make):
    env = make("Countdown")
    with envwire.make(sample("Countdown"), runtime="inline") as same:
        fingerprint = same.spec.fingerprint
    assert len(fingerprint) == 32
    assert env.spec == envwire.EnvironmentSpec(
        sample("Countdown"), "1", 10, None, ("reward",), (), "pure", True, fingerprint
    )
    state = env.reset(task=np.int64(1), seed=2**64 - 1)
    for step, action in enumerate(["a", Action("b"), agents.Action("c"), agents.Action(Action("d"))], 1):
        result = env.step(state, action)
        assert result.next_state.metadata == envwire.StateMetadata(step, state.metadata.episode_id, 1, step == 4)
        assert (result.done, result.rewards.total, result.success) == (step == 4, step == 4, step == 4 or None)
        state = result.next_state
    assert (state.observation.prompt, state.observation.text, env.reveal(state)) == ("4 left", "0 left", 0)
    assert [message["content"] for message in state.observation.messages[:3]] == ["4 left", "a", "3 left"]
    with pytest.raises(InvalidState, match="has ended"):
        env.step(state, "e")


def test_stepping_changes_no_state(make):
    env = make("Countdown")
    state = env.reset()
    before = state.to_bytes()
    assert env.step(state, "a") == env.step(state, "a") != env.step(state, "b")
    assert state.to_bytes() == before
    assert env.reset().metadata.episode_id != state.metadata.episode_id
    with pytest.raises(dataclasses.FrozenInstanceError):
        state.hidden = b""


def test_max_steps_truncates(make):
    env = make("Countdown", max_steps=1)
    result = env.step(env.reset(), "")
    assert (result.terminated, result.truncated, result.next_state.metadata.is_terminal) == (False, True, True)
    assert env.score(0, "").total == 0


def test_score_needs_an_ending(make):
    assert make("Quiz").score(0, "ZQ-7741").total == 1
    with pytest.raises(InvalidRequest, match="did not end"):
        make("Countdown").score(0, "")


def test_a_failed_item_keeps_its_place(make):
    env = make("Countdown")
    states = env.reset_many([(0, 0), (10, 0), (-1, 0), ("1", 0), 3, (2, 0)])
    assert [type(state) for state in states] == [State, *[InvalidRequest] * 4, State]
    assert "tasks 0 to 9" in str(states[1])
    results = env.step_many([(states[0], "raise"), (states[1], ""), (states[0], None), (states[5], "")])
    assert [type(result) for result in results[:3]] == [EnvironmentFailed, InvalidRequest, InvalidRequest]
    assert results[3].next_state.observation.text == "4 left"
    assert env.step_many([]) == []


def test_the_conversation_is_in_chat_form(make):
    env = make("Echo")
    calls = [ToolCall("1", "add", {"terms": [1, 2]})]
    state = env.step(env.reset(), Action(tool_calls=calls)).next_state
    calls[0].arguments["terms"].append("a later change by the caller")
    state = env.step(state, "look").next_state
    function = {"name": "add", "arguments": '{"terms": [1, 2]}'}
    picture = {"type": "image_url", "image_url": {"url": "data:image/png;base64,iVBORw=="}}
    assert json.loads(json.dumps(state.observation.messages)) == [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "Hello"},
        {"role": "assistant", "content": "", "tool_calls": [{"id": "1", "type": "function", "function": function}]},
        {"role": "tool", "tool_call_id": "1", "content": "{'terms': [1, 2]}"},
        {"role": "assistant", "content": "look"},
        {"role": "user", "content": [{"type": "text", "text": "look"}, picture]},
    ]
    assert state.observation.tools == env.spec.tools
    assert state.observation.tools[0].parameters["items"] == {"type": "integer", "minimum": 1}
    assert State.from_bytes(state.to_bytes()) == pickle.loads(pickle.dumps(state)) == copy.deepcopy(state) == state


def test_signals_and_info_arrive_whole(make):
    env = make("Echo")
    result = env.step(env.reset(), "")
    assert (result.rewards.total, result.rewards.feedback_texts()) == (1.5, ("Fine.",))
    assert result.rewards.by_name("judge").reward is None
    assert repr(result.info).startswith("{'n': 3, 'big': 9007199254740993, 'x': None")


def test_nul_and_lone_surrogates_are_ordinary_input(make):
    env = make("Echo")
    state = env.step(env.reset(), "a\0b\ud800é").next_state
    assert state.observation.text == "a\0b\ufffdé"
    assert State.from_bytes(state.to_bytes()) == state


def test_hidden_keeps_its_types(make):
    env = make("Evaluates")
    hidden = "Board({(1, 2): {3}}, [2**80, np.float32(1), np.eye(1)])"
    state = env.step(env.reset(), f"TimeStep('', hidden={hidden})").next_state
    expected = Board({(1, 2): {3}}, [2**80, np.float32(1), np.eye(1)])
    assert env.step(state, "TimeStep(repr(hidden))").next_state.observation.text == repr(expected)
    assert repr(env.reveal(state)) == repr(expected)


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ("TimeStep('', hidden=Board({}, [open]))", r"hidden\.moves\[0\] is a builtin_function"),
        ("TimeStep('', info={'a': open})", "info must be JSON"),
        ("TimeStep('', rewards=outcome(float('nan')))", "'reward' is not finite"),
        ("TimeStep('', rewards=1.0)", "must be a SignalBundle, not float"),
        ("TimeStep(3)", "must be a str or an Observation, not int"),
        ("'text'", "must return a TimeStep"),
        ("1 / 0", "ZeroDivisionError: division by zero"),
        ("sys.exit(1)", "SystemExit"),
    ],
)
def test_an_unusable_answer_is_an_error(make, answer, message):
    env = make("Evaluates")
    with pytest.raises(EnvironmentFailed, match=message):
        env.step(env.reset(), answer)


@pytest.mark.parametrize("name", ["Walk", "AsyncWalk"])
def test_interleaved_episodes_equal_solo_ones_and_leave_the_callers_generators(make, name):
    env, before = make(name), (random.getstate(), np.random.get_state()[1].tolist())
    states = env.reset_many([(0, seed) for seed in range(8)])
    for action in "abc":
        states = [result.next_state for result in env.step_many([(state, action) for state in states])]
    assert (random.getstate(), np.random.get_state()[1].tolist()) == before
    assert [state.observation.text for state in states] == [walk_alone(seed, "abc")[-1] for seed in range(8)]


def test_generators_that_an_environment_does_not_seed_start_from_the_episodes_seed(make):
    env = make("Unseeded")
    states = env.reset_many([(0, 5), (0, 6), (1, 5)])
    states = [result.next_state for result in env.step_many([(state, "pass") for state in states])]
    texts = [result.next_state.observation.text for result in env.step_many([(state, "draw") for state in states])]
    assert texts[0] == repr((random.Random(5).random(), np.random.RandomState(5).random()))
    assert len(set(texts)) == 3


def test_what_setup_loads_is_shared_and_options_are_not(make):
    env = make("Shares", todo=["a", "b"])
    states = env.reset_many([(0, 0), (0, 0)])
    results = env.step_many([(state, "") for state in states * 3])
    assert {result.next_state.observation.text for result in results} == {"b, 1 setup, same data: True"}


def test_a_made_env_pickles_as_its_recipe(make):
    env = make("Walk")
    state = env.step(env.reset(seed=1), "a").next_state
    with pickle.loads(pickle.dumps(env)) as twin:
        assert twin.step(state, "b").next_state.observation.text == walk_alone(1, "ab")[-1]
    with pytest.raises(InvalidRequest, match="closed"):
        twin.reset()


def test_inline_shows_the_plain_value_and_the_cause():
    with envwire.make(sample("Countdown"), runtime="inline") as env:
        assert env.reset().hidden == 3
        with pytest.raises(EnvironmentFailed) as failure:
            env.step(env.reset(), "raise")
        assert isinstance(failure.value.__cause__, ValueError)


async def test_inline_works_inside_a_running_loop():
    with envwire.make(sample("AsyncWalk"), runtime="inline") as env:
        assert env.step(env.reset(seed=1), "a").next_state.observation.text == walk_alone(1, "a")[-1]


@pytest.mark.parametrize(
    ("id", "options", "message"),
    [
        ("Countdown", {}, "write adapter/name"),
        ("pyton/a:B", {}, "Did you mean 'python'"),
        ("python/nowhere:B", {}, "no module 'nowhere'"),
        ("python/tests/environments.py", {}, "a module and a class"),
        (sample("Missing"), {}, "unknown class or function 'Missing'"),
        (sample("Board"), {"cells": 1, "moves": 2}, "must subclass"),
        (sample("Countdown"), {"strat": 1}, "unknown option 'strat'. Did you mean 'start'"),
        (sample("Countdown"), {"start": "3"}, "must be of type int"),
        (sample("NeedsFile"), {}, "'path' is required"),
        (sample("Walk"), {"branching": "clone"}, "unknown branching"),
    ],
)
def test_what_cannot_load_says_why(id, options, message):
    with pytest.raises(InvalidRequest, match=message):
        envwire.make(id, runtime="inline", **options)


def test_a_private_server_reports_why_it_cannot_load():
    with pytest.raises(InvalidRequest, match="unknown option 'strat'"):
        envwire.make(sample("Countdown"), strat=1)
    with pytest.raises(EnvironmentFailed, match=r"FileNotFoundError.*nowhere"):
        envwire.make(sample("NeedsFile"), path="nowhere")
    with pytest.raises(InvalidRequest, match=r"options\['start'\] is a builtin.*inline"):
        envwire.make(sample("Countdown"), start=open)
    with pytest.raises(InvalidRequest, match="unknown runtime"):
        envwire.make(sample("Countdown"), runtime="thread")


def test_copies_and_subtasks_draw_from_their_own_episodes_generators(make):
    env = make("Dice")
    state, twin, other = env.reset_many([(0, 1), (0, 1), (0, 2)])
    results = env.step_many([(each, "") for each in (state, twin, other, state, other, state, state)])
    texts = [result.next_state.observation.text for result in results]
    assert (len({texts[index] for index in (0, 1, 3, 5, 6)}), texts[2] == texts[4] != texts[0]) == (1, True)


def test_episodes_share_no_array_from_their_options_and_get_what_setup_filled_in(make):
    states = make("Tally", counts=np.zeros(2, int)).reset_many([(0, 0)] * 6)
    assert {state.observation.text for state in states} == {"[1 1] {'train': ['loaded']}"}
