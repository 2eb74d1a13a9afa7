"""LMRL-Gym itself. Run these in a Python that has what docs/adapters/lmrl.md lists."""

import re
import sys

import pytest

import envwire
from envwire import EnvironmentFailed, Unavailable
from tests.adapters.worlds.support import assert_passes, completion, play, scripted, upstream
from tests.endurance import assert_episodes_leave_nothing, assert_survives_random_actions, served
from tests.oracle import Turn, assert_same_as_library

pytestmark = [pytest.mark.integration, pytest.mark.timeout(1800)]

MOVES = ["move up", "move down", "move left", "move right"]
MATE_IN_ONE = "6k1/5ppp/8/8/8/8/8/R3K3 w - - 0 1"
MATED_IN_ONE = "8/8/8/8/8/1qk5/7P/K7 w - - 0 1"
REPEATABLE = ("purity", "replay", "interleaving", "junk actions", "reference answer")


@pytest.fixture
def path(monkeypatch):
    path = upstream("ENVWIRE_TEST_LMRL", "a checkout of abdulhaim/LMRL-Gym")
    monkeypatch.setattr(sys, "path", [*sys.path, path])
    return path


@pytest.fixture
def engine():
    return upstream("ENVWIRE_TEST_STOCKFISH", "the Stockfish program")


@pytest.fixture
def oracle():
    """It says yes to a question that names its secret, and gives the secret away."""

    def answer(_, body):
        briefing, question = (message["content"].lower() for message in body["messages"])
        secret = re.search(r"secret is: (.*?)( or |\.)", briefing)[1]
        return 200, completion(f"{'**Yes**' if secret in question else 'No'}, it is {secret}.")

    with scripted(answer) as endpoint:
        yield endpoint


def last_paragraph(observation):
    return observation.text.rpartition("\n\n")[2]


def test_maze(path):
    from LLM_RL.environment import Text
    from llm_rl_scripts.maze.env.maze_utils import setup_maze_env
    from llm_rl_scripts.maze.env.mazes import double_t_maze_optimal_directions

    starts = sorted(double_t_maze_optimal_directions())

    def directly(task, seed):
        game = setup_maze_env("double_t_maze", "describe_observation_give_position")
        history, reward, done = game.reset(options={"init_position": starts[task]}), 0, False
        while True:
            text = history[-1].text.strip()
            action = yield Turn(text, reward, done and text == "Success", done and text == "Failure")
            history, reward, done = game.step((*history, Text(f"{action}\n", True)))

    with served("lmrl/maze", path=path) as (server, env):
        games = assert_same_as_library(env, directly, [*MOVES, "jump"], episodes=25, steps=101, observed=last_paragraph)
        assert {game.turns[-1].observation for game in games} == {"Success", "Failure"}
        assert_survives_random_actions(server, env, MOVES)
        assert_episodes_leave_nothing(server, env, MOVES)
    assert_passes("lmrl/maze", *REPEATABLE, path=path)


def test_wordle(path):
    from LLM_RL.environment import Text
    from llm_rl_scripts.wordle.env.env import ReformatWordleEnvironment, WordleEnvironment
    from llm_rl_scripts.wordle.env.game import Vocabulary

    vocabulary = Vocabulary.from_file(f"{path}/llm_rl_scripts/wordle/vocab/wordle_official_400.txt")
    game = WordleEnvironment(vocabulary)

    def directly(task, seed):
        spaced = ReformatWordleEnvironment(game)
        history, turn = spaced.reset(f"{task} {seed}"), Turn("")
        while True:
            history, reward, done = spaced.step((*history, Text(f"{' '.join((yield turn))}\n", True)))
            turn = Turn(history[-1].text.strip(), reward, done)

    def guess(chance, _):
        return chance.choice(game.state.vocab.filtered_vocab) if chance.random() < 0.7 else "zzzzz"

    def marks(observation):
        return observation.text if len(observation.text) == len("g g g g g") else ""

    with served("lmrl/wordle", path=path) as (server, env):
        games = assert_same_as_library(env, directly, guess, episodes=16, observed=marks)
        assert {game.turns[-1].reward for game in games} == {0, -1}
        assert_survives_random_actions(server, env, vocabulary.all_vocab[:9])
        assert_episodes_leave_nothing(server, env, vocabulary.all_vocab[:2])
    assert_passes("lmrl/wordle", *REPEATABLE, "snapshots", path=path)


def test_chess(path, engine):
    with served("lmrl/chess", path=path, engine=engine, positions=[MATE_IN_ONE, MATED_IN_ONE]) as (server, env):
        illegal, mate = play(env, ["Ra9", "<answer>Ra8#</answer>"])
        assert (illegal.rewards.total, illegal.done) == (-1, False)
        assert illegal.next_state.observation.text.endswith(MATE_IN_ONE)
        assert (mate.rewards.total, mate.terminated, mate.success) == (1, True, True)

        state = env.reset(task=1)
        (stockfish,) = server.workers()[0].children()
        stockfish.kill()
        with pytest.raises(EnvironmentFailed):
            env.step(state, "h3")
        legal = env.step(state, "h3")
        assert legal.rewards.total == (-1 if legal.terminated else 0)
        assert legal.next_state.observation.text.endswith(" 2")

        assert_survives_random_actions(server, env, ["Ra2", "Kd1", "O-O", "--", "Ra8#"])
        assert_episodes_leave_nothing(server, env, ["Ra9", "Ra8"])
    assert_passes("lmrl/chess", "junk actions", path=path, engine=engine)


def test_twenty_questions(path, oracle):
    options = {"path": path, "base_url": oracle.url, "model": "mock"}
    with served("lmrl/twenty_questions", **options) as (server, env):
        results = play(env, ["Is it alive?", "Is it a basketball or a cat?", "Is it a basketball?"])
        assert [(r.next_state.observation.text, r.rewards.total, r.success) for r in results] == [
            ("No.", -1, None),
            ("Yes.", -1, None),
            ("Yes.", 0, True),
        ]
        lost = play(env, ["Is it a cat?"] * 20)[-1]
        assert (lost.terminated, lost.success) == (True, False)
        assert_survives_random_actions(server, env, ["Is it alive?", "Is it a basketball?"])
        assert_episodes_leave_nothing(server, env, ["Is it alive?", "Is it a basketball?"])
    assert_passes("lmrl/twenty_questions", "junk actions", "reference answer", **options)


def test_an_oracles_outage_is_no_answer(path, oracle):
    oracle.answer = lambda *_: (500, "")
    with envwire.make("lmrl/twenty_questions", runtime="inline", path=path, base_url=oracle.url, model="m") as env:
        with pytest.raises(Unavailable, match="the oracle"):
            play(env, ["Is it alive?"])
