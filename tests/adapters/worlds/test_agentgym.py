"""AgentGym's own servers, each started here on loopback."""

import contextlib
import os
import re
import socket
import subprocess

import httpx
import pytest

from tests.adapters.worlds.support import assert_passes, play, upstream
from tests.endurance import assert_episodes_leave_nothing, assert_survives_random_actions, served
from tests.oracle import Turn, assert_same_as_library

pytestmark = [pytest.mark.integration, pytest.mark.timeout(1800)]

REPEATABLE = ("purity", "replay", "interleaving", "junk actions")


class Upstream(contextlib.ExitStack):
    """One server, which keeps its port when it is started again."""

    def __init__(self, name, prefix=""):
        super().__init__()
        self._root = upstream("ENVWIRE_TEST_AGENTGYM", "a checkout of WooooDyy/AgentGym")
        self._python = upstream("ENVWIRE_TEST_AGENTGYM_PYTHON", "a Python that has what its servers need")
        self._name, self._socket = name, self.enter_context(socket.create_server(("127.0.0.1", 0)))
        # Uvicorn takes --fd for a Unix socket and leaves this out, and each reply would wait 40 ms.
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.url = f"http://127.0.0.1:{self._socket.getsockname()[1]}"
        self.http = self.enter_context(httpx.Client(base_url=f"{self.url}/{prefix}", timeout=600))
        self.start()
        self.callback(self.kill)

    def start(self):
        port = self._socket.fileno()
        self._process = subprocess.Popen(
            [self._python, "-m", "uvicorn", f"agentenv_{self._name}:app", f"--fd={port}", "--log-level=warning"],
            cwd=f"{self._root}/agentenv-{self._name}",
            env=os.environ | {"PYTHONHASHSEED": "0", "PYTHONPATH": "lmrlgym"},
            pass_fds=[port],
            stdout=subprocess.DEVNULL,
        )
        self.http.get(self.url).raise_for_status()

    def kill(self):
        self._process.kill()
        self._process.wait()

    def post(self, route, **body):
        return self.http.post(route, json=body).json()

    def directly(self, task_field):
        id = self.post("create")["id"]

        def episode(task, seed):
            reply = self.post("reset", id=id, **{task_field: task})
            while True:
                turn = Turn(reply["observation"].strip(), reply.get("reward", 0), reply.get("done", False))
                reply = self.post("step", id=id, action=(yield turn))

        return episode

    def open_instances(self):
        replies = (self.http.get("observation", params={"id": id}).json() for id in range(self.post("create")["id"]))
        return sum(not (isinstance(reply, dict) and "error" in reply) for reply in replies)


def without_rules(observation):
    return observation.text.rpartition("</answer>.")[2].strip()


def craft(chance, game):
    """Follows the goal's recipe, and makes mistakes."""
    opening = game.turns[0].observation
    goal = re.search(r"Goal: craft (.*)\.", opening)[1]
    recipe = re.search(rf"craft \d+ {goal} using (.*)", opening)
    return chance.choice([recipe[0], "inventory", *(f"get {part.strip()}" for part in recipe[1].split(","))])


def approach(chance, game):
    offered = re.findall(r'"(.*?)"', game.turns[-1].observation.rpartition("Available actions")[2])
    return chance.choice([*offered, *(action for action in offered if action.startswith("go to")), "dance"])


def test_textcraft():
    with Upstream("textcraft") as gym, served("agentgym/textcraft", url=gym.url) as (server, env):
        examples = ["get 4 oak logs", "craft 4 oak planks using 1 oak logs", "inventory"]
        assert_survives_random_actions(server, env, examples)
        assert_episodes_leave_nothing(server, env, examples[:1], tasks=range(9))
        server.stop()
        assert gym.open_instances() == 0

    with Upstream("textcraft") as gym, served("agentgym/textcraft", {"workers": 2}, url=gym.url) as (_, env):
        games = assert_same_as_library(env, gym.directly("data_idx"), craft, episodes=16, observed=without_rules)
        won = next(game for game in games if game.turns[-1].terminated)
        assert play(env, won.actions, *won.start)[-1].success
        assert_passes("agentgym/textcraft", *REPEATABLE, url=gym.url)


def test_an_episode_outlives_its_server():
    with Upstream("textcraft") as gym, served("agentgym/textcraft", url=gym.url) as (_, env):
        (fetched,) = play(env, ["get 4 oak logs"])
        gym.kill()
        gym.start()
        (other,) = play(env, ["get 1 sand"])  # It gets the same id.
        assert "[oak logs] (4)" in env.step(fetched.next_state, "inventory").next_state.observation.text
        assert env.step(other.next_state, "inventory").next_state.observation.text == "Inventory: [sand] (1) "


def test_babyai():
    with Upstream("babyai") as gym, served("agentgym/babyai", url=gym.url) as (server, env):
        starts = [(task, 0) for task in (0, 1, 2, 40, 41, 42)]
        games = assert_same_as_library(env, gym.directly("data_idx"), approach, starts=starts, observed=without_rules)
        won = next(game for game in games if game.turns[-1].terminated)
        assert play(env, won.actions, *won.start)[-1].success
        assert_survives_random_actions(server, env, ["turn left", "move forward", "go to red ball 1"])


def test_babyai_pays_once_for_a_goal_that_is_reached_too_late():
    with Upstream("babyai") as gym, served("agentgym/babyai", url=gym.url) as (_, env):
        results = play(env, [*["turn left"] * 40, "go to red ball 1", *["dance"] * 9])
    assert 0 < results[40].rewards.total == sum(result.rewards.total for result in results) < 0.5
    assert (results[-1].truncated, results[-1].success) == (True, False)


def test_babyai_passes_the_check():
    with Upstream("babyai") as gym:
        assert_passes("agentgym/babyai", *REPEATABLE, url=gym.url)


def test_maze_needs_no_more_instances_than_run_at_once():
    moves = ["move up", "move down", "move left", "move right"]
    with Upstream("lmrlgym", "maze") as gym, served("agentgym/maze", url=gym.url) as (server, env):
        assert_episodes_leave_nothing(server, env, moves[:1])
        assert gym.open_instances() < 10
        assert play(env, ["move down"], task=18)[-1].success
        assert_same_as_library(env, gym.directly("game"), moves, episodes=25, steps=6, observed=without_rules)
        assert_survives_random_actions(server, env, moves)
        assert_passes("agentgym/maze", *REPEATABLE, url=gym.url)


def test_wordle():
    with Upstream("lmrlgym", "wordle") as gym, served("agentgym/wordle", url=gym.url) as (server, env):
        directly = gym.directly("seed")

        def guess(chance, _):
            return chance.choice([*gym.http.get("filtered_vocab", params={"id": 0}).json(), "zzzzz"])

        starts = [(task, 0) for task in range(8)]
        games = assert_same_as_library(env, directly, guess, starts=starts, observed=without_rules)
        won = next(game for game in games if game.turns[-1].reward == 1)
        assert play(env, won.actions, *won.start)[-1].success
        assert play(env, ["zzzzz"] * 6)[-1].success is False
        assert_survives_random_actions(server, env, won.actions)
        assert_passes("agentgym/wordle", *REPEATABLE, url=gym.url)
