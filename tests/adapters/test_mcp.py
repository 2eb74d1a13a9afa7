import contextlib
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

import envwire
from envwire import EnvironmentFailed, EnvwireError, InvalidRequest, StateLost, StepTimeout, Unavailable
from envwire.mcp.episodes import Episodes
from tests.adapters.test_toolbox import assert_valid, hermes, results
from tests.support import ROOT, eventually, is_gone, serve
from tests.tool_environments import calls

STDIO = f"mcp/{sys.executable} {ROOT}/tests/mcp_server.py"
TASKS = [{"prompt": "What is 2 + 3?", "answer": 5}]


@contextlib.contextmanager
def http_server(folder):
    command = [sys.executable, ROOT / "tests/mcp_server.py", "http"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=folder) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.kill()


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with http_server(tmp_path_factory.mktemp("http")) as url:
        yield url


@pytest.fixture(scope="module")
def over_stdio():
    catalogue = f"""
        envs.notes.id = "{STDIO}"
        envs.notes.options.tasks = [{{ prompt = "What is 2 + 3?", answer = 5 }}]
    """
    with serve(catalogue=catalogue, workers=1) as server, envwire.Client(server.address) as client:
        yield client.env("notes")


@pytest.fixture(scope="module")
def over_http(url):
    with shared(url, tasks=TASKS, tools=["add", "note", "photo"]) as env:
        yield env


def shared(url, **options):
    return envwire.make("mcp/notes", runtime="inline", url=url, shared=True, **options)


def whereabouts(env):
    step = env.step(env.reset(), calls(("whereabouts", {})))
    found = json.loads(results(step)[0][0])
    return step.next_state, [psutil.Process(pid) for pid in found["pids"]], Path(found["folder"]), found["variables"]


def assert_nothing_is_left(processes, folder):
    assert eventually(lambda: all(map(is_gone, processes)))
    assert not folder.exists()


@pytest.mark.parametrize("transport", ["over_stdio", "over_http"])
def test_an_episode(request, transport):
    env = request.getfixturevalue(transport)
    assert (env.spec.branching, env.spec.deterministic, env.spec.tools[0].description) == (
        "none",
        False,
        "Add two numbers.",
    )
    start = env.reset()
    nested = json.loads("[" * 300 + "]" * 300)
    bad = [("sum", {}), ("add", {"a": "2", "b": 3}), ("note", {"text": ""}), ("note", {"text": "\ud800"})]
    step = env.step(start, calls(*bad, ("photo", {"x": nested}), ("add", {"a": 2, "b": 3})))
    assert [is_error for _, is_error in results(step)] == [True] * 5 + [False]
    assert "a: '2' is not of type 'integer'" in results(step)[1][0]
    assert results(step)[2][0] == "Error: a note cannot be empty"
    with pytest.raises(StateLost):
        env.step(start, "5")
    step = env.step(step.next_state, hermes(("add", {"a": 2, "b": 3}), ("photo", {})))
    assert results(step) == [("5", False), ("[image]", False)]
    assert step.next_state.observation.images == (envwire.Image(b"picture"),)
    end = env.step(step.next_state, calls(("submit", {"answer": "5"})))
    assert (end.success, end.rewards.total) == (True, 1)
    assert_valid(end.next_state.observation.messages)


def test_episodes_share_nothing_and_close_in_any_order(over_stdio):
    first, processes, folder, variables = whereabouts(over_stdio)
    assert "PYTEST_VERSION" not in variables
    second = over_stdio.reset()
    first = over_stdio.step(first, calls(("note", {"text": "a"}))).next_state
    second = over_stdio.step(second, calls(("note", {"text": "b"})))
    assert results(second) == [("b b", False)]
    assert over_stdio.step(first, "4").success is False
    assert_nothing_is_left(processes, folder)
    assert over_stdio.step(second.next_state, calls(("add", {"a": 1, "b": 1}), ("submit", {"answer": 5}))).success


@pytest.mark.parametrize(("name", "message"), [("broken", "crashed"), ("die", "failed or cannot be reached")])
def test_a_servers_fault_is_an_error(over_stdio, name, message):
    state, processes, folder, _ = whereabouts(over_stdio)
    with pytest.raises(EnvironmentFailed, match=message):
        over_stdio.step(state, calls((name, {})))
    assert_nothing_is_left(processes, folder)


def test_an_http_servers_death_is_an_error(tmp_path):
    with http_server(tmp_path) as url, shared(f"{url}?key=ZQ-7741") as env:
        dying, waiting = env.reset(), env.reset()
        for state in (dying, waiting):
            with pytest.raises(EnvironmentFailed, match="cannot be reached") as raised:
                env.step(state, calls(("die", {})))
            assert "ZQ-7741" not in str(raised.value)
        with pytest.raises(EnvironmentFailed, match="cannot be reached"):
            env.reset()


def test_a_frozen_server_does_not_outlive_a_killed_envwire():
    with serve(STDIO, workers=1) as server, envwire.Client(server.address, retry_seconds=0.1) as client:
        env = client.env(STDIO)
        state, processes, folder, _ = whereabouts(env)
        with ThreadPoolExecutor() as threads:
            stepping = threads.submit(env.step, state, calls(("freeze", {})))
            eventually((folder / "frozen").exists)
            server.kill()
            assert isinstance(stepping.exception(), EnvwireError)
    assert_nothing_is_left(processes, folder)


@pytest.mark.integration
def test_a_frozen_server_times_out_alone():
    with serve(STDIO, workers=1, timeout=15) as server, envwire.Client(server.address) as client:
        env = client.env(STDIO)
        other = env.reset()
        state, processes, folder, _ = whereabouts(env)
        with pytest.raises(StepTimeout):
            env.step(state, calls(("freeze", {})))
        assert_nothing_is_left(processes, folder)
        assert results(env.step(other, calls(("add", {"a": 1, "b": 1})))) == [("2", False)]


def test_a_grader_asks_the_server(url, tmp_path):
    (tmp_path / "tasks.jsonl").write_text('{"prompt": "Note milk.", "wanted": "milk"}\n')
    with shared(url, tasks=str(tmp_path / "tasks.jsonl"), grader="tests.mcp_server:has_noted") as env:
        assert env.step(env.reset(), "Done.").success is False
        noted = env.step(env.reset(), calls(("note", {"text": "milk"})))
        assert env.step(noted.next_state, "Done.").success


def test_closing_leaves_nothing():
    with envwire.make("mcp/notes", runtime="inline", command=[sys.executable, "tests/mcp_server.py"]) as env:
        _, processes, folder, _ = whereabouts(env)
    assert_nothing_is_left(processes, folder)


def test_a_server_that_all_episodes_share_must_be_read_only_or_meant(url):
    with pytest.raises(InvalidRequest, match="shared=True"):
        envwire.make(f"mcp/{url}", runtime="inline")
    with envwire.make(f"mcp/{url}", runtime="inline", tools=["add"], max_connections=1) as env:
        assert [tool.name for tool in env.spec.tools] == ["add"]
        step = env.step(env.reset(), calls(("note", {"text": "a"})))
        assert "unknown tool" in results(step)[0][0]
        with pytest.raises(Unavailable, match="max_connections"):
            env.reset()
        end = env.step(step.next_state, "Done.")
        assert (end.terminated, end.success, end.rewards.total) == (True, None, 0)
        assert env.reset().observation.tools


@pytest.mark.parametrize(
    ("id", "options", "message"),
    [
        ("mcp/no-such-program", {}, "there is no program"),
        ("mcp/true", {}, "check its command"),
        ("mcp/true", {"comand": "x"}, "Did you mean 'command'"),
        ("mcp/true", {"headers": {"a": "b"}}, "either a command"),
        ("mcp/true", {"url": "localhost"}, "must start with http"),
        ("mcp/true", {"shared": "no"}, "Expected `bool`"),
        ("mcp/true", {"tasks": "missing.jsonl"}, "JSON lines"),
        ("mcp/true", {"tasks": [*TASKS, "No answer."]}, "task 1 needs"),
    ],
)
def test_bad_options_are_refused(id, options, message):
    with pytest.raises(EnvwireError, match=message):
        envwire.make(id, runtime="inline", **options)


def test_a_servers_own_submit_is_an_ordinary_tool(url):
    with shared(url, tasks=TASKS, tools=["submit"]) as env:
        offered = Episodes(env, 0, 0, named=False).tools
        assert [tool.name for tool in offered] == ["reset", "submit", "envwire_submit", "act"]
        step = env.step(env.reset(), calls(("submit", {"a": 2, "b": 3})))
        assert (results(step), step.done) == ([("5", False)], False)
        assert env.step(step.next_state, calls(("envwire_submit", {"answer": 5}))).success
