import pytest

import envwire
from envwire import Action, EnvironmentFailed, InvalidRequest, StepTimeout, ToolCall
from envwire.testing import assert_passes
from tests.chats import calls, said
from tests.oracle import assert_same_as_library
from tests.suites.verifiers import guessing, library, reversal, tally
from tests.support import ROOT, serve

REVERSAL, GUESSING, TALLY, AWKWARD = (
    f"verifiers/tests.suites.verifiers.{name}" for name in ("reversal", "guessing", "tally", "awkward")
)


@pytest.fixture(scope="module")
def client():
    with serve(REVERSAL, GUESSING, TALLY, workers=1, timeout=120) as server, envwire.Client(server.address) as client:
        yield client


def observed(observation):
    tools = [(tool.name, tool.description, tool.parameters) for tool in observation.tools]
    return (said(observation), tools) if said(observation) else None


def earned(rewards):
    return {signal.name: (signal.reward, signal.weight) for signal in rewards.signals}


def compare(env, taskset, actions, role="agent"):
    with library.player_of(taskset, role) as directly:
        transcripts = assert_same_as_library(env, directly, actions, observed=observed, earned=earned)
    return [transcript.turns[-1] for transcript in transcripts]


def test_one_turn_equals_the_library(client):
    env = client.env(REVERSAL)
    endings = compare(env, reversal, [Action(text) for text in ("maerts", " kni\n", "tenalp", "no")])
    assert {ending.reward["exact"] for ending in endings} == {(0, 0.75), (1, 0.75)}
    assert (env.spec.num_tasks, env.spec.signals) == (4, ("exact", "same_length", "length"))


def test_a_conversation_that_the_env_leads_equals_the_library(client):
    env = client.env(GUESSING)
    endings = compare(env, guessing, [Action(digit) for digit in "123"], role="player")
    assert {(ending.reward["guessed"], ending.truncated) for ending in endings} == {((1, 2), False), ((0, 2), True)}
    assert (env.spec.num_tasks, env.spec.max_steps) == (1000, 4)


def test_tools_with_state_equal_the_library(client, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))  # For the library's tool server.
    amounts = [calls(("counter_add", {"amount": amount})) for amount in (1, 7, "many")]
    endings = compare(client.env(TALLY), tally, [*amounts, Action("Done."), Action("Done.")])
    assert len({ending.reward["added"] for ending in endings}) > 3


@pytest.mark.parametrize("id", [GUESSING, TALLY])
def test_it_passes_the_check(id):
    assert assert_passes(id, check_timeout=120)["interleaving"].status == "pass"


def test_each_episode_has_its_tasks_own_toolset():
    with envwire.make(AWKWARD, runtime="inline", kind="OwnTools") as env:
        states = [env.reset(0), env.reset(1)]
        action = Action(tool_calls=[ToolCall("1", "read"), ToolCall("2", "write"), ToolCall("3", error="cut off")])
        results = [env.step(state, action).next_state.observation.tool_results for state in states]
    assert [one[0].content for one in results] == ["Note 0.", "Note 1."]
    assert [one.content for one in results[0][1:]] == [
        "error: unknown tool 'write'",
        "error: the call could not be read: cut off",
    ]


def test_a_failing_reward_is_an_error_for_its_call_alone():
    with serve(AWKWARD, workers=1, timeout=5) as server, envwire.Client(server.address) as client:
        env = client.env(AWKWARD)
        state = env.reset()
        with pytest.raises(EnvironmentFailed, match=r"KeyError \(at awkward.py") as caught:
            env.step(state, "raise")
        assert "ZQ-7741" not in str(caught.value) + server.log()
        with pytest.raises(EnvironmentFailed, match="uses its runtime"):
            env.step(state, "run")
        with pytest.raises(StepTimeout):
            env.step(env.reset(), "hang")
        assert env.step(state, "fine").rewards.total == 1


def test_states_move_only_between_equal_tasks():
    with (
        envwire.make(REVERSAL, runtime="inline", words=["ab"]) as first,
        envwire.make(REVERSAL, runtime="inline", words=["ab"]) as same,
        envwire.make(REVERSAL, runtime="inline", words=["ba"]) as other,
    ):
        assert same.step(first.reset(), "ba").rewards.total == 1
        with pytest.raises(envwire.InvalidState):
            other.step(first.reset(), "ba")


@pytest.mark.parametrize(
    ("id", "options", "message"),
    [
        (AWKWARD, {"kind": "NeedsRuntime"}, "its score 'tests_pass' needs a runtime"),
        (AWKWARD, {"kind": "NeedsContainer"}, "need a container"),
        (AWKWARD, {"kind": "NeedsSandbox"}, "tools run in a sandbox"),
        (AWKWARD, {"kind": "Intercepts"}, "intercepts"),
        (REVERSAL, {"env": {"agent": {"harness": {"id": "bash"}}}}, "needs the harness 'bash'"),
        (REVERSAL, {"env": {"agent": {"max_total_tokens": 9}}}, "limit on tokens"),
        (REVERSAL, {"env": {"id": "user_sim"}}, "an episode has one policy"),
        (REVERSAL, {"wrds": []}, "taskset.wrds: Extra inputs"),
        (REVERSAL, {"words": []}, "has no tasks"),
        (REVERSAL, {"branching": "copy"}, "cannot be copied"),
        ("verifiers/owner/not-installed", {}, "no module 'not_installed'"),
        ("verifiers/json", {}, "exports no Taskset"),
        ("verifiers/tests.suites.verifiers_legacy.environments", {}, "verifiers==0.3.1"),
    ],
)
def test_what_cannot_be_played_rightly_is_refused(id, options, message):
    with pytest.raises(InvalidRequest, match=message):
        envwire.make(id, runtime="inline", **options)
