import random
import re

import jax
import pytest
from craftax.craftax import constants as full
from craftax.craftax_classic import constants as classic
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


def play_beside_the_library(env, name, constants):
    """A whole episode, with the library's rewards, end, terrain and possessions. Gives its last result."""
    game, choices = make_craftax_env_from_name(f"{name}-Symbolic-v1", auto_reset=False), random.Random(0)
    key, now = jax.random.split(jax.random.PRNGKey(7))
    _, world = game.reset(now, game.default_params)
    state, done = env.reset(seed=7), False
    while not done:
        action = choices.choice(ACTIONS)
        key, now = jax.random.split(key)
        _, world, reward, done, _ = game.step(now, world, constants.Action[action.upper()].value, game.default_params)
        result = env.step(state, action)
        state, seen = result.next_state, jax.device_get(world)
        assert (result.rewards.total, result.terminated) == (float(reward), bool(done))

        text, (row, column) = state.observation.text, seen.player_position
        grid, surface = grid_in(text), seen.map[0] if seen.map.ndim == 3 else seen.map
        up_and_right = grid[len(grid) // 2 - 1][len(grid[0]) // 2 + 1]
        assert up_and_right.endswith(constants.BlockType(surface[row - 1, column + 1]).name.lower())
        assert f"health {seen.player_health:.3g}, food {seen.player_food}," in text
        assert (f"wood {seen.inventory.wood}" in text) == (seen.inventory.wood > 0)
    assert len(result.info["achievements"]) == seen.achievements.sum() > 0
    return result


def test_classic_is_the_library(served):
    assert play_beside_the_library(served[1], "Craftax-Classic", classic).success is None


def test_the_full_game_is_the_library():
    with endurance.served("craftax/Craftax") as (_, env):  # Only a worker's compiled game is of use to the check.
        last = play_beside_the_library(env, "Craftax", full)
    assert last.success is False
    assert [len(row) for row in grid_in(last.next_state.observation.text)] == [11] * 9
    assert "mana 9" in last.next_state.observation.text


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


@pytest.mark.parametrize("name", ["Craftax-Classic", "Craftax"])
def test_check_passes(name):
    report = check(f"craftax/{name}", check_timeout=300)
    assert report.passed, report.failures


def test_an_unknown_game_is_explained():
    with pytest.raises(InvalidRequest, match="Did you mean 'Craftax-Classic'"):
        envwire.make("craftax/Craftax-Classic-v1", runtime="inline")
