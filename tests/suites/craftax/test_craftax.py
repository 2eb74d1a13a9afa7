import random
import re

import jax
import pytest
from craftax.craftax_classic.constants import Action, BlockType
from craftax.craftax_env import make_craftax_env_from_name

import envwire
from envwire import InvalidRequest
from envwire.testing import check
from tests import endurance

pytestmark = pytest.mark.timeout(1200)

ACTIONS = ["left", "right", "up", "down", "do", "do", "do", "place_table", "place_plant"]


@pytest.fixture(scope="module")
def served():
    with endurance.served("craftax/Craftax-Classic") as pair:
        yield pair


def grid_in(text):
    return [row.split() for row in re.search(r"left to right:\n(.*)\nFacing", text, re.DOTALL)[1].splitlines()]


def test_an_episode_is_the_librarys_to_its_end(served):
    _, env = served
    game, choices = make_craftax_env_from_name("Craftax-Classic-Symbolic-v1", auto_reset=False), random.Random(0)
    key, now = jax.random.split(jax.random.PRNGKey(7))
    _, world = game.reset(now, game.default_params)
    state, done = env.reset(seed=7), False
    while not done:
        action = choices.choice(ACTIONS)
        key, now = jax.random.split(key)
        _, world, reward, done, _ = game.step(now, world, Action[action.upper()].value, game.default_params)
        result = env.step(state, action)
        state, seen = result.next_state, jax.device_get(world)
        assert (result.rewards.total, result.terminated) == (float(reward), bool(done))

        row, column = seen.player_position
        assert grid_in(state.observation.text)[2][5].endswith(BlockType(seen.map[row - 1, column + 1]).name.lower())
        assert f"health {seen.player_health}, food {seen.player_food}," in state.observation.text
        assert (f"wood {seen.inventory.wood}" in state.observation.text) == (seen.inventory.wood > 0)
    assert len(result.info["achievements"]) == seen.achievements.sum() > 0
    assert result.success is None


def test_replies_are_read_and_others_wait_a_turn(served):
    _, env = served
    state = env.reset()

    def after(reply):
        return env.step(state, reply).next_state.observation.text

    assert after("<think>left?</think><answer>Move Up</answer>") == after("up") != after("noop")
    assert after("left or right") == f"That is not a valid action, so you did nothing.\n{after('noop')}"


def test_each_task_and_seed_is_another_world(served):
    _, env = served
    starts = [(0, 0), (0, 1), (1, 0), (0, 2**32), (2**32, 0)]
    assert len({state.observation.text for state in env.reset_many(starts)}) == len(starts)


def test_endurance(served):
    endurance.assert_survives_random_actions(*served, ACTIONS)
    endurance.assert_episodes_leave_nothing(*served, ACTIONS[:3])


def test_check_passes():
    report = check("craftax/Craftax-Classic", check_timeout=120)
    assert report.passed, report.failures


def test_the_full_game_is_played_to_its_end():
    choices = random.Random(0)
    with envwire.make("craftax/Craftax", runtime="inline") as env:
        state = env.reset()
        assert [len(row) for row in grid_in(state.observation.text)] == [11] * 9
        assert "mana 9" in state.observation.text
        while not state.metadata.is_terminal:
            result = env.step(state, choices.choice(ACTIONS))
            state = result.next_state
    assert (result.terminated, result.success) == (True, False)
    assert "collect_sapling" in result.info["achievements"]


def test_an_unknown_game_is_explained():
    with pytest.raises(InvalidRequest, match="Did you mean 'Craftax-Classic'"):
        envwire.make("craftax/Craftax-Classic-v1", runtime="inline")
