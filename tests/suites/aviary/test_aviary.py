import asyncio
import json
import random

import pytest
from aviary import core as aviary
from aviary.envs.gsm8k.env import CalculatorEnv, GSM8kDataset
from hypothesis import given
from hypothesis import strategies as st

import envwire
from envwire import Action, EnvironmentFailed, Image, InvalidRequest
from envwire.testing import assert_passes
from envwire_adapters import aviary as adapter
from envwire_adapters.aviary.gsm8k import BoundedCalculator
from tests.chats import calls, said
from tests.oracle import Turn, assert_same_as_library
from tests.suites.aviary.environments import Dice, Tables

TABLES = "aviary/tests.suites.aviary.environments:Tables"


def player_of(new_env):
    def directly(task, seed):
        def read(messages):
            return [(message.role, message.deserialized_content) for message in messages]

        random.seed(task << 64 | seed)
        env = new_env(task)
        with asyncio.Runner() as loop:
            action = yield Turn(read(loop.run(env.reset())[0]))
            while True:
                asked = [aviary.ToolCall.from_name(one.name, one.id, **one.arguments) for one in action.tool_calls]
                request = aviary.ToolRequestMessage(tool_calls=asked) if asked else aviary.Message(content=action.text)
                messages, *rest = loop.run(env.step(request))
                action = yield Turn(read(messages), *rest)

    return directly


@pytest.fixture(scope="module")
def problems(tmp_path_factory):
    folder = tmp_path_factory.mktemp("problems")
    rows = [{"question": f"What is {n} times 1,001?", "answer": f"So.\n#### {n * 1001:,}"} for n in range(2, 10)]
    (folder / "test.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return {"split": "test", "hf_source": str(folder)}


@pytest.fixture(scope="module")
def gsm8k(problems):
    with envwire.make("aviary/gsm8k", **problems) as env:
        yield env


@pytest.fixture(scope="module")
def tables():
    with envwire.make(TABLES) as env:
        yield env


def test_gsm8k_equals_the_library(gsm8k, problems):
    sums = [calls(("calculator", {"expr": expr})) for expr in ["2 * 1001", "1 / 3", "2 ** 100", "max(1, 2)", "1 / 0"]]
    answers = [calls(("submit_answer", {"answer": answer})) for answer in ["2002", 3003, "many"]]
    others = [Action("Hm."), calls(("abacus", {}), ("calculator", {"expr": "1"})), calls(("abacus", {}))]
    directly = player_of(GSM8kDataset(**problems).get_new_env_by_idx)
    transcripts = assert_same_as_library(gsm8k, directly, sums + answers + others, observed=said)
    assert {transcript.turns[-1].reward for transcript in transcripts} == {-1, 0, 1}


def test_a_dataset_of_shared_random_environments_equals_the_library(tables):
    actions = [calls(("roll", {"sides": 6})), calls(("roll", {"sides": 8}), ("roll", {"sides": 20}))] * 2
    directly = player_of(lambda task: Tables().get_new_env_by_idx(task))
    transcripts = assert_same_as_library(tables, directly, [*actions, calls(("stop", {}))], observed=said)
    assert {transcript.turns[-1][2:] for transcript in transcripts} >= {(True, False), (False, True)}


def test_they_pass_the_check(problems):
    report = assert_passes("aviary/gsm8k", check_timeout=120, **problems)
    assert {report[rule].status for rule in ("snapshots", "reference answer", "no ground truth")} == {"pass"}
    assert_passes("aviary/tests.suites.aviary.environments:Dice", check_timeout=120, goal=5)


def test_the_opening_has_the_tools_and_pictures(tables):
    seen = tables.reset().observation
    assert (seen.text, seen.images) == ("You roll dice.\n\nGet near 10.", (Image(b"dies"),))
    assert [(tool.name, tool.parameters["required"]) for tool in seen.tools] == [("roll", ["sides"]), ("stop", [])]


def test_a_call_in_text_is_answered_by_the_user(gsm8k):
    text = '<tool_call>{"name": "calculator", "arguments": {"expr": "6 * 7"}}</tool_call>'
    seen = gsm8k.step(gsm8k.reset(), text).next_state.observation
    assert seen.messages[-1] == {"role": "user", "content": "<tool_response>\n42\n</tool_response>"}


@pytest.mark.parametrize("guesses", [["2002"], ["1"], ["1", "2002"], ["2002", "1"], ["2002"] * 64])
def test_only_a_turns_first_answer_counts(gsm8k, guesses):
    result = gsm8k.step(gsm8k.reset(), calls(*(("submit_answer", {"answer": guess}) for guess in guesses)))
    is_right = guesses[0] == "2002"
    assert (result.rewards.total, result.success, result.terminated) == (is_right, is_right, True)
    refused = [one.is_error for one in result.next_state.observation.tool_results]
    assert refused == [False] + [True] * len(guesses[1:])


def test_every_call_past_the_limit_gets_a_refusal(gsm8k):
    result = gsm8k.step(gsm8k.reset(), calls(*[("calculator", {"expr": "1"})] * 70))
    assert [one.is_error for one in result.next_state.observation.tool_results] == [False] * 64 + [True] * 6


@pytest.mark.parametrize(
    "expr", ["9**9**9", "round(1, -10**9)", "2**9999 * 2**9999", "-" * 999 + "1", "1+" * 10**6], ids=range(5)
)
def test_a_huge_sum_is_the_librarys_tool_failure(gsm8k, expr):
    result = gsm8k.step(gsm8k.reset(), calls(("calculator", {"expr": expr})))
    assert (result.rewards.total, result.terminated) == (-1, True)


@given(st.text("0123456789+-*/%(). ", max_size=12))
def test_the_bounded_calculator_answers_as_the_librarys_does(expr):
    calculator = CalculatorEnv("id", "problem", 1).calculator
    answer = BoundedCalculator(calculator)(expr)
    json.dumps(answer)
    assert answer == calculator(expr) if answer[0] != "Error using calculator: that is too large." else "**" in expr


def test_wrong_arguments_are_a_result_and_a_crash_is_an_error(tables):
    state = tables.reset()
    [answer] = tables.step(state, calls(("roll", {"sides": "six"}))).next_state.observation.tool_results
    assert answer.is_error
    assert "sides: 'six' is not of type 'integer'" in answer.content
    with pytest.raises(EnvironmentFailed, match="RuntimeError"):
        tables.step(state, calls(("roll", {"sides": 13})))


@pytest.mark.parametrize(
    ("id", "options", "message"),
    [
        ("aviary/gsm8", {}, "Did you mean 'gsm8k'"),
        ("aviary/gsm8k", {}, "'split' is required"),
        ("aviary/gsm8k", {"splt": "test"}, "Did you mean 'split'"),
        ("aviary/json:loads", {}, "must be a subclass"),
        ("aviary/nowhere:Env", {}, "no module 'nowhere'"),
    ],
)
def test_bad_ids_and_options_name_their_fix(id, options, message):
    with pytest.raises(InvalidRequest, match=message):
        envwire.make(id, runtime="inline", **options)


def test_a_data_file_counts_by_its_content(tmp_path):
    def fingerprint(name, content):
        (tmp_path / name).write_text(content)
        with envwire.make(f"aviary/{Dice.__module__}:Dice", runtime="inline", rules=str(tmp_path / name)) as env:
            return env.spec.fingerprint

    assert fingerprint("here.json", "1") == fingerprint("there.json", "1") != fingerprint("here.json", "2")


def test_it_lists_the_registered_datasets():
    assert "gsm8k" in adapter.names()
