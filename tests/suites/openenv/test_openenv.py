import asyncio
import json
import random
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from openenv.core import GenericEnvClient

import envwire
from envwire import EnvironmentFailed, InvalidRequest, StateLost, Unavailable
from envwire.testing import assert_passes
from envwire_adapters import openenv as adapter
from envwire_adapters.openenv.actions import ActionFormat, BadAction
from envwire_adapters.openenv.remote import RemoteEnvironment
from tests.chats import WebServer, calls
from tests.oracle import Turn, assert_same_as_library
from tests.suites.openenv import environments
from tests.support import serve

MODULE = environments.__name__
CLASSES = ("Walk", "GlobalWalk", "AsyncWalk", "Jar")
SEEDS = [(0, seed) for seed in range(64)]
DEPOSITS = [calls(("add", {"coins": coins})) for coins in (1, 2, 3, "some")]


@pytest.fixture(scope="module")
def web():
    with WebServer(MODULE) as web:
        yield web


@pytest.fixture(scope="module")
def client(web):
    catalogue = "".join(f'envs.{kind}.id = "openenv/{MODULE}:{kind}"\n' for kind in CLASSES)
    for kind in ("Walk", "Jar", "Unseeded", "Broken"):
        catalogue += f'envs.Remote{kind} = {{ id = "openenv/remote", options.url = "{web.url}/{kind}" }}\n'
    with serve(catalogue=catalogue, workers=1, timeout=120) as server, envwire.Client(server.address) as client:
        yield client


def inline(kind, **options):
    return envwire.make(f"openenv/{MODULE}:{kind}", runtime="inline", **options)


def position(observation):
    return json.loads(observation.text.partition("\n")[0])["position"]


@pytest.mark.parametrize("kind", ["Walk", "GlobalWalk", "AsyncWalk"])
def test_a_class_equals_the_library(client, kind):
    def directly(task, seed):
        random.seed(seed)
        env = getattr(environments, kind)()
        view = env.reset() if kind == "GlobalWalk" else env.reset(seed)
        while True:
            view = env.step(environments.Move(direction=(yield Turn(view.position, view.reward or 0, view.done))))

    transcripts = assert_same_as_library(client.env(kind), directly, ["left", "right"], starts=SEEDS, observed=position)
    assert {transcript.turns[-1].reward for transcript in transcripts} >= {0, 1}


def player_of(url, write, read):
    def directly(task, seed):
        with asyncio.Runner() as loop:
            remote = GenericEnvClient(base_url=url)

            async def wait(method, *arguments, **options):
                return await method(*arguments, **options)

            try:
                result = loop.run(wait(remote.reset, seed=seed))
                while True:
                    action = yield Turn(read(result.observation), result.reward or 0, result.done)
                    result = loop.run(wait(remote.step, write(action)))
            finally:
                loop.run(wait(remote.close))

    return directly


def test_a_server_equals_the_librarys_client(client, web):
    directly = player_of(f"{web.url}/Walk", lambda text: {"direction": text}, lambda seen: seen["position"])
    assert_same_as_library(client.env("RemoteWalk"), directly, ["left", "right"], starts=SEEDS, observed=position)


@pytest.mark.parametrize("name", ["Jar", "RemoteJar"])
def test_mcp_tools_equal_the_librarys_client(client, web, name):
    def write(action):
        return {"type": "call_tool", "tool_name": "add", "arguments": action.tool_calls[0].arguments}

    def read(seen):
        if "result" not in seen:
            return []
        return [f"Error: {seen['error']['message']}" if seen["error"] else seen["result"]["content"][0]["text"]]

    def observed(observation):
        return [result.content for result in observation.tool_results]

    env, directly = client.env(name), player_of(f"{web.url}/Jar", write, read)
    transcripts = assert_same_as_library(env, directly, DEPOSITS, steps=3, starts=SEEDS, observed=observed)
    assert {transcript.turns[-1].reward for transcript in transcripts} == {0, 1}
    opening = env.reset().observation
    assert (opening.text, opening.tools[0].description) == ('{"task":"Save five coins."}', "Put coins in.")


def test_calls_after_the_end_are_not_run(client):
    env = client.env("Jar")
    result = env.step(env.reset(), calls(("add", {"coins": 5}), ("add", {"coins": 1})))
    assert (result.rewards.total, result.terminated) == (1, True)
    assert [one.is_error for one in result.next_state.observation.tool_results] == [False, True]


@pytest.mark.parametrize("kind", ["GlobalWalk", "Jar"])
def test_a_class_passes_the_check(kind):
    assert assert_passes(f"openenv/{MODULE}:{kind}", check_timeout=120)["interleaving"].status == "pass"


def test_a_server_passes_the_check(web):
    assert assert_passes(f"openenv/{web.url}/Walk", check_timeout=120, deterministic=True)["replay"].status == "pass"


def test_after_a_restart_an_episode_is_replayed_or_lost_but_never_begun_again(client, web):
    walk, unseeded = client.env("RemoteWalk"), client.env("RemoteUnseeded")
    first, twin, lost = (env.step(env.reset(), "right").next_state for env in (walk, walk, unseeded))
    expected = walk.step(twin, "right").next_state.observation.text
    web.restart()
    assert walk.step(first, "right").next_state.observation.text == expected
    with pytest.raises(StateLost):
        unseeded.step(lost, "right")


@pytest.mark.parametrize("name", ["Walk", "RemoteWalk"])
def test_an_invalid_action_is_a_result_that_moves_nothing(client, name):
    env = client.env(name)
    state = env.reset(seed=1)
    refused = env.step(state, "up").next_state
    assert refused.observation.text.startswith("Invalid action: direction: ")
    assert env.step(refused, "left").next_state.observation.text == env.step(state, "left").next_state.observation.text


async def test_an_action_too_long_for_a_server_is_a_result(web):
    remote = RemoteEnvironment(f"{web.url}/Walk")
    await remote.setup()
    await remote.reset(0, 0)
    result = await remote.step(envwire.Action(json.dumps({"direction": "x" * 2**24})))
    assert result.observation.startswith("Invalid action: it is too long.")
    await remote.close()


@pytest.mark.parametrize("action", ["left", "right"])
def test_a_servers_fault_is_an_error_without_its_message(client, action):
    env = client.env("RemoteBroken")
    with pytest.raises(EnvironmentFailed, match="_ERROR") as caught:
        env.step(env.reset(), action)
    assert "ZQ" not in str(caught.value)


async def test_a_full_server_is_unavailable(web):
    first, second = RemoteEnvironment(f"{web.url}/Single"), RemoteEnvironment(f"{web.url}/Single")
    await first.setup()
    await first.reset(0, 0)
    with pytest.raises(Unavailable, match="max_concurrent_envs"):
        await second.reset(0, 0)
    await first.close()


def test_answers_and_metadata_are_shown_only_when_asked_for():
    with inline("Walk") as env:
        assert env.reset().observation.text.startswith('{"position":0}\n\nReply with a JSON object')
    with inline("Walk", fields=["gold", "position"], task_argument="start", num_tasks=3) as env:
        assert env.reset(task=2).observation.text.startswith('{"gold":"ZQ-7741","position":2}')


def test_secrets_are_left_out_at_any_depth_and_in_any_case():
    chores = [[{"name": "sweep", "done": True, "correctAnswer": 1, "Expected output": 2}], 3]
    fields = {"done": False, "reward": None, "Solution": 4, "task": {"chores": chores, "ground_truth": 5}}
    shown = adapter.find(f"{MODULE}:Walk")().text_of(fields)
    assert json.loads(shown) == {"task": {"chores": [[{"name": "sweep", "done": True}], 3]}}


def test_a_data_file_counts_by_its_content(tmp_path):
    def fingerprint(name, content):
        (tmp_path / name).write_text(content)
        with inline("Walk", reset={"start": str(tmp_path / name)}) as env:
            return env.spec.fingerprint

    assert fingerprint("here.json", "1") == fingerprint("there.json", "1") != fingerprint("here.json", "2")


def test_a_package_is_found_by_its_name_and_listed(tmp_path, monkeypatch):
    (tmp_path / "walk_env/server").mkdir(parents=True)
    source = f"from {MODULE} import Walk\nclass WalkEnvironment(Walk): ..."
    (tmp_path / "walk_env/server/walk_environment.py").write_text(source)
    (about := tmp_path / "walk_env-1.dist-info").mkdir()
    (about / "METADATA").write_text("Name: walk-env\nVersion: 1\nRequires-Dist: openenv-core[core]>=0.2\n")
    (about / "top_level.txt").write_text("walk_env")
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    assert adapter.names() == ["walk_env"]
    with envwire.make("openenv/walk_env", runtime="inline", width=1) as env:
        assert env.score(0, "right").total == 1


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("Interpreter", {}, "may run with no sandbox"),
        ("Walk", {"widht": 1}, "Did you mean 'width'"),
        ("Walk", {"reset": {"strat": 1}}, "Did you mean 'start'"),
        ("Move", {}, "must name one subclass"),
        ("Walk", {"url": "http://127.0.0.1:1", "width": 1}, "unknown option 'width'"),
    ],
)
def test_bad_ids_and_options_name_their_fix(kind, options, message):
    with pytest.raises(InvalidRequest, match=message):
        inline(kind, **options)


def format_of(**types):
    return ActionFormat({"properties": {name: {"type": kind} for name, kind in types.items()}, "required": [*types]})


@pytest.mark.parametrize(
    ("types", "text", "fields"),
    [
        ({"n": "integer"}, "<think>4?</think> 3\n", {"n": 3}),
        ({"n": "integer"}, 'Of {1, 2} I take ```json\n{"n": 2}\n```', {"n": 2}),
        ({"n": "integer"}, "I take <answer>3</answer>", {"n": 3}),
        ({"word": "string"}, "3", {"word": "3"}),
        ({"word": "string"}, 'print({"a": 1})', {"word": 'print({"a": 1})'}),
        ({"a": "object", "b": "integer"}, 'So: {"a": {"x": 1}, "b": 2}.', {"a": {"x": 1}, "b": 2}),
    ],
)
def test_an_action_is_read_from_text(types, text, fields):
    assert format_of(**types).read(text) == fields


@given(st.text('{}[]":,ab1 \\ud8', max_size=20))
def test_any_text_gives_fields_that_can_be_sent_or_a_refusal(text):
    try:
        fields = format_of(a="string", b="integer").read(text)
    except BadAction:
        return
    assert json.loads(json.dumps(fields, ensure_ascii=False, allow_nan=False).encode()) == fields
