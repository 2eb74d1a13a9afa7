import socket
import subprocess

import pytest

from tests.support import ROOT, cli, sample, serve

COUNTDOWN = sample("Countdown")


@pytest.fixture(scope="module")
def server():
    with serve(config=ROOT / "examples/catalogue.toml", workers=1) as server:
        yield server


def test_the_lines_that_serve_prints_can_be_pasted(server):
    lines = server.log().partition("another terminal:")[2]
    assert "0.0 False" in subprocess.check_output(["bash", "-c", lines], text=True)


def test_list_shows_a_server_an_adapter_or_the_adapters(server):
    header, *rows = cli("list", server.address).stdout.splitlines()
    assert header.split()[:2] == ["NAME", "TASKS"]
    assert [row.split()[0] for row in rows][:2] == ["frozenlake", "blackjack"]
    assert "gymnasium/FrozenLake-v1" in cli("list", "gymnasium").stdout.splitlines()
    assert {"gymnasium", "huggingface", "python", "reasoning_gym"} <= set(cli("list").stdout.split())


def test_play_undoes_and_branches():
    typed = "a\nb\nc\n/undo\nd\n/branch 0\n//e\n/tree\n/what\n/quit\n"
    output = cli("play", COUNTDOWN, "-o", "start=2", input=typed).stdout
    assert "reward 1 (reward 1)\nThe episode ended in success" in output
    assert "InvalidState: the episode has ended" in output
    tree = (
        "[0] start  return 0\n  [1] a  return 0\n    [2] b  return 1\n    [3] d  return 1\n  [4] /e  return 0 <- here\n"
    )
    assert tree in output


def test_play_keeps_an_environments_text_from_steering_the_terminal():
    assert "\x1b" not in cli("play", sample("Echo"), input="\x1b[2Jhello\n").stdout


def test_play_on_a_server(server):
    assert "reward" in cli("play", "blackjack", "--address", server.address, input="stick\n").stdout


def refusal(*arguments, **settings):
    done = cli(*arguments, **settings)
    assert (done.returncode, done.stdout) == (1, "")
    (line,) = done.stderr.splitlines()
    return line


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["serve"], "nothing to serve"),
        (["serve", "gym/Taxi"], "unknown adapter 'gym'"),
        (["serve", COUNTDOWN, "-o", "size=1"], "unknown option 'size'"),
        (["serve", sample("NeedsFile"), "-o", "path=nowhere"], "No such file or directory: 'nowhere'"),
        (["serve", COUNTDOWN, "--workers", "0"], ">= 1 - at `workers`"),
        (["serve", COUNTDOWN, "--listen", "50051"], "use HOST:PORT"),
        (["serve", "--config", "nowhere.toml"], "cannot read the catalogue"),
        (["list", "python"], "has no fixed list"),
        (["play", COUNTDOWN, "--task", "10"], "tasks 0 to 9"),
    ],
)
def test_bad_input_gets_one_line(arguments, message):
    if arguments[0] == "serve" and "--listen" not in arguments:
        arguments = [*arguments, "--listen", "127.0.0.1:0"]
    assert message in refusal(*arguments)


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
