import io
import json
import os
import socket
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from envwire.cli import _MODULES, main
from envwire.cli.arguments import name_and_value
from tests.support import ROOT, catalogue_of, cli, sample, serve

COUNTDOWN = sample("Countdown")


@pytest.fixture(scope="module")
def server():
    catalogue = catalogue_of(countdown=("Countdown", {"start": 2}), echo=("Echo", {}))
    with serve(catalogue=catalogue + 'envs.shop.id = "python/tests.tool_environments:Shop"', workers=1) as server:
        yield server


@pytest.fixture
def run(monkeypatch, capsys):
    """Gives all that a command prints, with its refusal. It runs in this process, which is far quicker."""

    def run(*words, typed=""):
        monkeypatch.setattr(sys, "argv", ["envwire", *map(str, words)])
        monkeypatch.setattr(sys, "stdin", io.StringIO(typed))
        try:
            main()
        except SystemExit as exit:
            print(exit.code if isinstance(exit.code, str) else "", end="")
        return "".join(capsys.readouterr())

    return run


def test_alone_it_lists_its_commands(run):
    assert "Serve environments over gRPC." in run()
    assert run() == run("--help")
    assert run("--version").startswith("envwire 0.")


@pytest.mark.parametrize("verb", _MODULES)
def test_each_command_has_help(run, verb):
    assert run(verb, "--help").startswith(f"usage: envwire {verb} ")


def paste(server, **variables):
    lines = server.log().partition("another terminal:")[2]
    return subprocess.check_output(["bash", "-c", lines], text=True, env=os.environ | variables)


def test_the_lines_that_serve_prints_can_be_pasted(server):
    assert "1 left" in paste(server)


def test_those_lines_ask_for_the_token_and_stay_short():
    many = catalogue_of(**{f"game{number}": ("Countdown", {}) for number in range(50)})
    with serve(catalogue=many, workers=1, env={"ENVWIRE_TOKEN": "a-secret"}) as server:
        assert "2 left" in paste(server, ENVWIRE_TOKEN="a-secret")
        assert "game9 and 40 more. To step one, set ENVWIRE_TOKEN and paste" in server.log()
        assert "a-secret" not in server.log()


def test_list_shows_a_server_an_adapter_or_the_adapters(run, server):
    header, *rows = run("list", server.address).splitlines()
    assert header.split()[:2] == ["NAME", "TASKS"]
    assert [row.split()[0] for row in rows] == ["countdown", "echo", "shop"]
    assert "gymnasium/FrozenLake-v1" in run("list", "gymnasium").splitlines()
    assert {"gymnasium", "huggingface", "python", "reasoning_gym"} <= set(run("list").split())


def test_play_undoes_and_branches():
    typed = "a\nb\nc\n/undo\nd\n/branch 9\n/branch 0\n//e\nf\n/tree\n/what\n/quit\n"
    output = cli("play", COUNTDOWN, "-o", "start=2", input=typed).stdout
    assert "reward 1 (reward 1)\nThe episode ended in success" in output
    assert "The episode is over." in output
    assert "a state's number, from 0 to 3" in output
    tree = [
        "[0] start  return 0",
        "- [1] a  return 0",
        "  - [2] b  return 1",
        "  - [3] d  return 1",
        "- [4] /e  return 0",
        "  [5] f  return 1 <- here",
    ]
    assert "\n".join(tree) in output


def test_play_keeps_an_environments_text_from_steering_the_terminal(run, server):
    output = run("play", "echo", "--address", server.address, typed="\x1b[2Jhello\n")
    assert ("hello" in output, "\x1b" in output) == (True, False)


def test_play_shows_tools_and_calls_them(run, server):
    output = run("play", "shop", "--address", server.address, typed='/call add [1]\n/call add {"item": "apple"}\n')
    assert "tool add(item, count)" in output
    assert "arguments are a JSON object" in output
    assert "[0] > tool: " in output


@pytest.mark.parametrize(
    ("text", "value"),
    [
        *[("false", False), ("False", False), (".5", 0.5), ("['a']", ["a"]), ("(1, 2)", (1, 2)), ('"7"', "7")],
        *[(text, text) for text in ("007", "1,000", "a,b", "a=b", "", "[")],
    ],
)
def test_an_options_value(text, value):
    assert name_and_value(f"name={text}") == ("name", value)


@given(st.recursive(st.none() | st.booleans() | st.integers() | st.text(), st.lists, max_leaves=5))
def test_any_json_is_an_options_value(value):
    assert name_and_value(f"name={json.dumps(value)}") == ("name", value)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["serv"], "Did you mean 'serve'?"),
        (["serve", "--port=1"], "unrecognized arguments: --port=1. See `envwire serve --help`"),
        (["serve", ROOT / "examples/catalogue.toml"], "goes after --config"),
        (["serve", COUNTDOWN, "--workers", "0"], "'0' is not a whole number above 0"),
        (["serve", COUNTDOWN, "--timeout", "nan"], "'nan' is not a number of seconds"),
        (["serve", COUNTDOWN, "-o", "start"], "'start' is not NAME=VALUE"),
        (["list", "python"], "has no fixed list"),
        (["list", "python", "--address", "127.0.0.1:1"], "not both"),
        (["play", "countdown"], "add --address"),
        (["play", COUNTDOWN, "-o", "runtime=fast"], "needs `envwire serve`"),
    ],
)
def test_a_mistake_gets_one_line(run, words, message):
    (line,) = run(*words).splitlines()
    assert message in line


def test_play_refuses_a_task_that_is_not_there(run, server):
    assert "tasks 0 to 9" in run("play", "countdown", "--address", server.address, "--task", "10")


def refusal(*arguments, **settings):
    done = cli(*arguments, **settings)
    assert (done.returncode, done.stdout) == (1, "")
    (line,) = done.stderr.splitlines()
    return line


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "nothing to serve"),
        (["gym/Taxi"], "unknown adapter 'gym'"),
        ([COUNTDOWN, "-o", "size=1"], "unknown option 'size'"),
        ([sample("NeedsFile"), "-o", "path=nowhere"], "No such file or directory: 'nowhere'"),
        ([COUNTDOWN, "--listen", "50051"], "use HOST:PORT"),
        (["--config", "nowhere.toml"], "cannot read the catalogue"),
    ],
)
def test_a_server_that_cannot_start_says_why_in_one_line(arguments, message):
    if "--listen" not in arguments:
        arguments = [*arguments, "--listen", "127.0.0.1:0"]
    assert message in refusal("serve", *arguments)


def test_a_port_in_use():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "already in use" in refusal("serve", COUNTDOWN, "--listen", f"127.0.0.1:{taken.getsockname()[1]}")


def test_a_short_key():
    assert "32 characters or more" in refusal("serve", COUNTDOWN, env={"ENVWIRE_KEY": "short"})


def test_a_crash_while_loading(tmp_path):
    (tmp_path / "order").write_text("segfault")
    line = refusal("serve", sample("NeedsFile"), "-o", f"path={tmp_path / 'order'}", "--listen", "127.0.0.1:0")
    assert "the worker ended (Segmentation fault)" in line


def test_a_missing_extra(tmp_path):
    (tmp_path / "gymnasium.py").write_text("raise ModuleNotFoundError(\"No module named 'gymnasium'\")")
    line = refusal("serve", "gymnasium/Taxi-v4", "--listen", "127.0.0.1:0", env={"PYTHONPATH": str(tmp_path)})
    assert "Install envwire[gymnasium]" in line
