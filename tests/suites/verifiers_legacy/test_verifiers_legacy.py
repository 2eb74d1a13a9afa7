import asyncio
import json
import random
import signal

import pytest
import verifiers as vf
from hypothesis import given
from hypothesis import strategies as st
from verifiers.types import Response, ResponseMessage

import envwire
from envwire import Action, EnvironmentFailed, InvalidRequest
from envwire.testing import assert_passes
from envwire_adapters.verifiers import xml_fields
from tests.chats import calls, said
from tests.oracle import Turn, assert_same_as_library
from tests.suites.verifiers_legacy import environments
from tests.support import eventually, serve

ID = "verifiers/tests.suites.verifiers_legacy.environments"
LIBRARYS_PARSE = vf.XMLParser.parse
ACTIONS = {
    "reversal": [Action(text) for text in ("<answer>maerts</answer>", "<answer>kni</answer>", "surlaw")],
    "guessing": [Action(digit) for digit in "123"],
    "tools": [calls(("flip", {"word": "ink"})), calls(("flip", {"wrd": 1}), ("flop", {})), Action("kni")],
}
ACTIONS["group"] = [action for actions in ACTIONS.values() for action in actions]


@vf.Client.register
class Model:
    def __init__(self):
        self.requests, self.actions = asyncio.Queue(), asyncio.Queue()

    async def get_response(self, prompt, **_):
        self.requests.put_nowait(prompt)
        action = await self.actions.get()
        asked = [
            vf.ToolCall(id=one.id, name=one.name, arguments=json.dumps(one.arguments)) for one in action.tool_calls
        ]
        message = ResponseMessage(
            content=action.text, tool_calls=asked or None, finish_reason="stop", is_truncated=False
        )
        return Response(id="1", created=0, model="m", message=message)


def player_of(env):
    def directly(task, seed):
        async def play():
            model.requests.put_nowait(await env.run_rollout(env.get_dataset()[task], model, "m", {}))

        random.seed(task << 64 | seed)
        with asyncio.Runner() as runner:
            model, seen = Model(), 0
            runner.get_loop().create_task(play())
            while isinstance(event := runner.run(model.requests.get()), list):
                model.actions.put_nowait((yield Turn([(one.role, one.content) for one in event[seen:]])))
                seen = len(event) + 1
        yield Turn([], event["reward"], True)

    return directly


def inline(kind, **options):
    return envwire.make(ID, runtime="inline", kind=kind, **options)


@pytest.fixture(scope="module")
def client():
    catalogue = "".join(f'envs.{kind} = {{ id = "{ID}", options.kind = "{kind}" }}\n' for kind in ACTIONS)
    with serve(catalogue=catalogue, workers=1, timeout=120) as server, envwire.Client(server.address) as client:
        yield client


@pytest.mark.parametrize("kind", ACTIONS)
def test_it_equals_the_library(client, kind):
    directly = player_of(environments.load_environment(kind))
    transcripts = assert_same_as_library(client.env(kind), directly, ACTIONS[kind], observed=said)
    assert len({transcript.turns[-1].reward for transcript in transcripts}) > 1


@pytest.mark.parametrize("kind", ["group", "tools"])
def test_it_passes_the_check(kind):
    assert assert_passes(ID, check_timeout=120, kind=kind)["declared signals"].status == "pass"


@given(
    st.lists(st.sampled_from(["<a>", "</a>", "<b>", "</b>", "<", "x", " ", "\n", "\x1c"])), st.booleans(), st.booleans()
)
def test_fields_are_parsed_as_the_library_does(pieces, strip, last):
    arguments = vf.XMLParser(["a", ("b", "c")]), "".join(pieces), strip, last
    assert xml_fields.parse(*arguments) == LIBRARYS_PARSE(*arguments)


def test_an_open_tag_and_spaces_do_not_stall_the_parser(client):
    assert client.env("reversal").score(0, "<answer>" + " " * 10**6).total == 0.25


def test_each_reward_is_a_signal_with_its_weight(client):
    signals = client.env("reversal").score(1, "<answer>no</answer>").signals
    assert [(one.name, one.reward, one.weight) for one in signals] == [
        ("exact", 0, 1),
        ("tagged", 1, 0.25),
        ("num_turns", 1, 0),
    ]
    assert client.env("guessing").spec.signals == ("<lambda>", "<lambda>_2", "num_turns")


def test_a_rubric_that_is_no_sum_keeps_its_own_total():
    with inline("product") as env:
        rewards = env.score(0, "")
    assert (rewards.total, rewards.by_name("two").reward) == (6, 2)


def test_a_reward_that_raises_is_an_error_and_not_zero(caplog):
    with inline("raising") as env, pytest.raises(EnvironmentFailed, match="KeyError"):
        env.score(0, "")
    assert "Error calling reward function" not in caplog.text


def test_an_outage_is_an_error_and_a_bad_call_that_stops_the_episode_is_not(client):
    env = client.env("guessing")
    with pytest.raises(EnvironmentFailed, match="InfraError"):
        env.step(env.reset(), "outage")
    with inline("strict_tools") as env:
        result = env.step(env.reset(), calls(("flip", {})))
    assert (result.terminated, result.info) == (True, {"stop_condition": "has_error"})


def test_a_tools_outage_is_an_error():
    with inline("tools") as env, pytest.raises(EnvironmentFailed):
        env.step(env.reset(), calls(("flip", {"word": "outage"})))


def test_a_rubric_that_is_consulted_between_turns_scores_and_fails_as_at_the_end():
    with inline("coach") as env:
        state = env.step(first := env.reset(), "3").next_state
        assert state.observation.text == "That earns 3.0."
        assert env.step(state, "5").rewards.total == 5
        with pytest.raises(EnvironmentFailed, match="ValueError"):
            env.step(first, "three")


def test_the_rubric_for_mathematics_needs_no_process_pool_and_no_clock():
    with inline("mathematics") as env:
        totals = [env.score(0, rf"\boxed{{{answer}}}").total for answer in ("0.5", "2", "9^{9^{9^9}}", r"\frac12")]
    assert totals == [1, 0, 0, 1]


def test_a_task_set_is_sent_to_the_newer_release():
    with pytest.raises(InvalidRequest, match=r"verifiers>=0\.4"):
        envwire.make("verifiers/tests.suites.verifiers.reversal", runtime="inline")


def test_a_rewritten_conversation_is_an_error():
    with inline("forgetful") as env, pytest.raises(EnvironmentFailed, match="rewrites its conversation"):
        env.step(env.reset(), "1")


def test_a_released_episode_is_cleaned_up():
    environments.CLEANED.clear()
    with inline("guessing") as env:
        env.release(env.reset(task=2))
        assert eventually(lambda: environments.CLEANED) == [2]


def test_it_serves_the_evaluation_tasks_and_leaves_signal_handlers_alone():
    before = signal.getsignal(signal.SIGTERM)
    with inline("reversal", eval_dataset=True) as env:
        assert env.reset().observation.text == "Reverse it.\n\nheld"
    assert signal.getsignal(signal.SIGTERM) is before


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("ranking", {}, "its reward 'rank' compares a group"),
        ("tools", {"eval_dataset": True}, "no evaluation tasks"),
        ("tools", {"knd": 1}, "Did you mean 'kind'"),
        ("words", {}, "must return a verifiers Environment"),
    ],
)
def test_what_cannot_be_played_rightly_is_refused(kind, options, message):
    with pytest.raises(InvalidRequest, match=message):
        inline(kind, **options)
