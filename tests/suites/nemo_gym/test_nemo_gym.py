import json
from importlib.resources import files

import pytest

import envwire
from envwire import Action, EnvironmentFailed, InvalidRequest, StateLost
from envwire.testing import assert_passes
from tests.chats import WebServer, calls, said
from tests.oracle import assert_same_as_library
from tests.suites.nemo_gym import library, servers
from tests.support import serve

COUNTER, WEATHER = "example_session_state_mgmt", "example_tool_call_multireward"
STEPS = 4
GAMES = {
    COUNTER: (
        library.SIMPLE,
        [calls(("increment_counter", {"count": count}), ("get_counter_value", {})) for count in (3, 9, 15, "x")]
        + [calls(("guess", {})), Action("Done."), Action("Done.")],
    ),
    WEATHER: (library.SIMPLE, [calls(("get_weather", {"city": "San Francisco"})), Action("Sunny.")]),
    "mcqa": (library.SIMPLE, [Action(f"\\boxed{{{letter}}}") for letter in "ABCDE"]),
    "example_multi_turn_gymnasium": (library.GYMNASIUM, [Action("The Eiffel tower."), Action("No idea.")]),
    "wordle": (library.GYMNASIUM, [calls(("submit_guess", {"guess": word})) for word in ("chump", "crane", "x")]),
}


def tasks_of(name):
    return files(f"resources_servers.{name}") / "data/example.jsonl"


@pytest.fixture(scope="module")
def web():
    with WebServer(servers.__name__) as web:
        yield web


@pytest.fixture(scope="module")
def client(web):
    catalogue = "".join(
        f'[envs.{name}]\nid = "nemo_gym/{web.url}/{name}"\n'
        f'options = {{ tasks = "{tasks_of(name)}", max_steps = {STEPS} }}\n'
        for name in servers.NAMES
    )
    with serve(catalogue=catalogue, workers=1, timeout=120) as server, envwire.Client(server.address) as client:
        yield client


@pytest.mark.parametrize("name", GAMES)
def test_it_equals_the_librarys_agent(client, web, name):
    def observed(observation):
        return said(observation) or None if observation.depth < STEPS else None

    kind, actions = GAMES[name]
    rows = list(map(json.loads, tasks_of(name).read_text().splitlines()))
    directly = library.player_of(kind, f"{web.url}/{name}", rows, STEPS)
    transcripts = assert_same_as_library(client.env(name), directly, actions, observed=observed)
    assert len({transcript.turns[-1].reward for transcript in transcripts}) > 1


@pytest.mark.parametrize("name", [COUNTER, "wordle"])
def test_it_passes_the_check(web, name):
    options = {"tasks": str(tasks_of(name)), "deterministic": True}
    assert assert_passes(f"nemo_gym/{web.url}/{name}", check_timeout=120, **options)["replay"].status == "pass"


def test_a_rewards_parts_are_signals_with_no_weight(client):
    signals = client.env(WEATHER).score(0, "Sunny.").signals
    assert {one.name: one.weight for one in signals} == {"reward": 1, "correctness": 0, "schema_valid": 0, "format": 0}


def test_the_policy_reaches_only_its_tasks_tools(client):
    env = client.env(COUNTER)
    result = env.step(
        env.reset(), calls(("verify", {}), ("../mcqa/verify", {}), ("seed_session", {"initial_count": 6}))
    )
    assert {one.content for one in result.next_state.observation.tool_results} == {'{"detail":"Not Found"}'}


def test_a_server_that_deals_at_random_loses_a_state_that_is_stepped_again(client):
    env = client.env("blackjack")
    states = env.reset_many([(0, 0)] * 8)
    assert all(result.terminated and not result.info for result in env.step_many((one, "stand") for one in states))
    again = env.step_many((one, "stand") for one in states)
    assert any(isinstance(result, StateLost) for result in again)  # All eight hands come again once in 10**26 runs.


def test_a_session_that_a_restart_wiped_is_rebuilt(client, web):
    env = client.env(COUNTER)
    state = env.step(env.reset(), calls(("increment_counter", {"count": 3}))).next_state
    web.restart()
    assert env.step(state, "Done.").rewards.total == 1


def test_a_task_that_the_server_refuses_is_an_error(web):
    with envwire.make(f"nemo_gym/{web.url}/{COUNTER}", runtime="inline", tasks=str(tasks_of("mcqa"))) as env:
        with pytest.raises(EnvironmentFailed, match="POST /seed_session with HTTP status 422"):
            env.reset()


def test_a_wrong_url_or_file_names_its_fix(web, tmp_path):
    with pytest.raises(InvalidRequest, match="neither /verify nor /step"):
        envwire.make(f"nemo_gym/{web.url}/nothing", runtime="inline", tasks=str(tasks_of("mcqa")))
    (tasks := tmp_path / "tasks.jsonl").write_text('{"question": "Why?"}')
    with pytest.raises(InvalidRequest, match=r"task 0 of .* is not JSON with responses_create_params"):
        envwire.make(f"nemo_gym/{web.url}/mcqa", runtime="inline", tasks=str(tasks))
