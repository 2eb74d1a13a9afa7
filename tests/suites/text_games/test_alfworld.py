import json
import sys

import psutil
import pytest
import textworld
from alfworld.agents.environment.alfred_tw_env import TASK_TYPES, AlfredDemangler

import envwire
from envwire import InvalidRequest, InvalidState
from envwire.testing import check
from tests import endurance
from tests.oracle import Turn, assert_same_as_library
from tests.support import data_file, eventually, is_gone

pytestmark = pytest.mark.timeout(1200)

SIMPLE = "pick_and_place_simple-Apple-None-Fridge-1"


@pytest.fixture(scope="module")
def tiny_data(tmp_path_factory, add_game):
    data = tmp_path_factory.mktemp("alfworld")
    add_game(data, f"{SIMPLE}/trial_1")
    return str(data)


@pytest.fixture(scope="module")
def real_games():
    return sorted(data_file("alfworld").glob("json_2.1.1/valid_unseen/*/*/game.tw-pddl"))


@pytest.fixture(scope="module")
def library():
    return AlfredDemangler(textworld.envs.PddlEnv(textworld.EnvInfos(won=True, admissible_commands=True)))


def walkthrough_of(game):
    return json.loads(game.read_text())["walkthrough"]


def test_six_games_are_won_in_turns_and_across_a_killed_worker(real_games, library):
    assert len(real_games) == 6
    walkthroughs, expected = [walkthrough_of(game) for game in real_games], []
    for game, walkthrough in zip(real_games, walkthroughs, strict=True):
        library.load(json.loads(game.read_text()))
        expected.append([(library.reset().feedback, 0)])
        expected[-1] += [(state.feedback, score) for state, score, _ in map(library.step, walkthrough)]

    with endurance.served("alfworld/valid_unseen", data=data_file("alfworld")) as (server, env):
        states = env.reset_many((task, 0) for task in range(6))
        assert {state.metadata.info["task_type"] for state in states} == set(TASK_TYPES.values())
        played, successes = [[(state.observation.text, 0)] for state in states], {}
        for turn in range(max(map(len, walkthroughs))):
            if turn == 2:
                (worker,) = server.workers()
                worker.kill()
                eventually(lambda: is_gone(worker))  # noqa: B023
            for task in (task for task in range(6) if turn < len(walkthroughs[task])):
                result = env.step(states[task], walkthroughs[task][turn])
                states[task], successes[task] = result.next_state, result.success
                played[task].append((result.next_state.observation.text, result.rewards.total))
    assert played == expected
    assert list(successes.values()) == [True] * 6


def test_branches_after_a_checkpoint_replay_nothing(real_games, tmp_path):
    game = next(game for game in real_games if "pick_two" in str(game))
    copy = tmp_path / game.relative_to(game.parents[4])
    copy.parent.mkdir(parents=True)
    copy.write_bytes(game.read_bytes())
    *opening, last = walkthrough_of(game)
    assert len(opening) == 8

    with envwire.make("alfworld/valid_unseen", data=str(tmp_path), admissible_commands=True) as env:
        state = env.reset()
        for command in opening:
            state = env.step(state, command).next_state
        env.checkpoint(state)
        copy.unlink()  # A replay would have to read it.
        others = [command for command in state.metadata.info["admissible_commands"] if command != last]
        branches = env.step_many((state, command) for command in [*(others * 2)[:15], last])
    assert [branch.success for branch in branches] == [None] * 15 + [True]


def test_it_is_the_library(tiny_data, tiny_game, library):
    def directly(task, seed):
        library.load(tiny_game)
        action = yield Turn(library.reset().feedback)
        while True:
            state, score, done = library.step(action)
            action = yield Turn(state.feedback, score, done)

    commands = [*tiny_game["walkthrough"], "look", "inventory", "Look", "put apple 1 in/on fridge 1", ""]
    with envwire.make("alfworld/train", data=tiny_data) as env:
        assert_same_as_library(env, directly, commands, episodes=3, steps=8)


def test_check_passes(tiny_data):
    report = check("alfworld/train", data=tiny_data, admissible_commands=True, max_steps=5, check_timeout=120)
    assert report.passed, report.failures
    assert report["snapshots"].status == report["reference answer"].status == "pass"


def test_endurance(tiny_data, tiny_game):
    with endurance.served("alfworld/train", data=tiny_data, max_steps=500) as (server, env):
        endurance.assert_survives_random_actions(server, env, [*tiny_game["walkthrough"], "look", "help"])
        endurance.assert_episodes_leave_nothing(server, env, ["look"], warm_up=2)


def test_inline_episodes_reuse_planners_and_leave_the_arguments(tiny_data, monkeypatch):
    def copies_after_two_episodes_at_once():
        with envwire.make("alfworld/train", data=tiny_data, runtime="inline") as env:
            left, right = env.reset(), env.reset()
            env.step(left, "go to countertop 1")
            assert "middle of a room" in env.step(right, "look").next_state.observation.text
        return sum("libdownward" in region.path for region in psutil.Process().memory_maps())

    monkeypatch.setattr(sys, "argv", ["train.py"])
    assert copies_after_two_episodes_at_once() == copies_after_two_episodes_at_once()
    assert sys.argv == ["train.py"]


def test_tasks_are_the_solvable_games_by_name(tmp_path, add_game):
    light = "look_at_obj_in_light-CD-None-DeskLamp-3/trial_1"
    for name in (f"{SIMPLE}/trial_2", light, f"{SIMPLE}/trial_1"):
        add_game(tmp_path, name)
    add_game(tmp_path, f"{SIMPLE}/trial_0", solvable=False)
    add_game(tmp_path, "pick_and_place_simple-AppleSliced-None-Fridge-1/trial_1")
    add_game(tmp_path, "pick_and_place_with_movable_recep-Apple-Pot-Fridge-1/trial_1")

    def games(**options):
        with envwire.make("alfworld/train", data=str(tmp_path), runtime="inline", **options) as env:
            return [env.reset(task).metadata.info["game"] for task in range(env.spec.num_tasks)]

    assert games() == [light, f"{SIMPLE}/trial_1", f"{SIMPLE}/trial_2"]
    assert games(task_types="look_at_obj_in_light") == [light]


def test_states_follow_the_games_and_not_their_folder(tiny_data, tiny_game, tmp_path, add_game):
    with envwire.make("alfworld/train", data=tiny_data, runtime="inline") as env:
        state = env.reset()
    add_game(tmp_path / "same", f"{SIMPLE}/trial_1")
    add_game(tmp_path / "other", f"{SIMPLE}/trial_1", grammar=tiny_game["grammar"].replace("an apple", "some apple"))
    with envwire.make("alfworld/train", data=str(tmp_path / "same"), runtime="inline") as env:
        assert not env.step(state, "look").done
    with envwire.make("alfworld/train", data=str(tmp_path / "other"), runtime="inline") as env:
        with pytest.raises(InvalidState):
            env.step(state, "look")


@pytest.mark.parametrize(
    ("id", "options", "message"),
    [
        ("alfworld/test", {}, "unknown split"),
        ("alfworld/valid_seen", {}, "alfworld-download"),
        ("alfworld/train", {"task_types": ["pick_and_place"]}, "Did you mean 'pick_and_place_simple'"),
    ],
)
def test_mistakes_are_explained(tiny_data, id, options, message):
    with pytest.raises(InvalidRequest, match=message):
        envwire.make(id, data=tiny_data, runtime="inline", **options)
