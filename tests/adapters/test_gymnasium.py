"""Gymnasium's own games, against Gymnasium alone."""

import copy
import io
import random
import re

import gymnasium
import numpy as np
import PIL.Image
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import envwire
from envwire import Action, InvalidRequest
from envwire_adapters.gymnasium import find, names
from envwire_adapters.seeds import narrow_seed
from tests.support import serve

ACTIONS = {
    "FrozenLake-v1": ["left", "down", "right", "up"],
    "Blackjack-v1": ["stick", "hit"],
    "Taxi-v4": ["south", "north", "east", "west", "pickup", "dropoff"],
}
SMALL_GAMES = [
    ("FrozenLake8x8-v1", {}),
    ("CliffWalkingSlippery-v1", {}),
    ("Taxi-v4", {"is_rainy": True, "fickle_passenger": True}),
    ("Blackjack-v1", {}),
    ("CartPole-v1", {}),
    ("MountainCar-v0", {}),
    ("MountainCarContinuous-v0", {}),
    ("Pendulum-v1", {}),
    ("Acrobot-v1", {}),
]


def inline(name, **options):
    return envwire.make(f"gymnasium/{name}", runtime="inline", **options)


def play(env, actions, task=0, seed=0):
    state, results = env.reset(task, seed), []
    for action in actions:
        results.append(env.step(state, action))
        state = results[-1].next_state
        if results[-1].done:
            break
    return results


def outcome(result):
    return result.rewards.total, result.terminated, result.truncated


def library_outcomes(library, seed, moves):
    library.reset(seed=seed)
    outcomes = []
    for move in moves:
        outcomes.append(library.step(move)[1:4])
        if any(outcomes[-1][1:]):
            break
    return outcomes


@pytest.fixture(scope="module")
def client():
    ids = [f"gymnasium/{name}" for name in ACTIONS]
    with serve(*ids, workers=1) as server, envwire.Client(server.address) as client:
        yield client


@pytest.mark.parametrize(
    ("name", "episodes"),
    [
        ("FrozenLake-v1", 256),
        ("Blackjack-v1", 256),
        ("Taxi-v4", 16),  # A random driver takes all 200 turns.
        pytest.param("Taxi-v4", 256, marks=pytest.mark.integration),
    ],
)
def test_interleaved_episodes_and_their_branches_equal_the_library(client, name, episodes):
    env, library, words = client.env(f"gymnasium/{name}"), gymnasium.make(name), ACTIONS[name]
    chance = random.Random(0)
    seeds = range(episodes)
    moves = [[chance.randrange(len(words)) for _ in range(200)] for _ in seeds]
    states = [[state] for state in env.reset_many([(0, seed) for seed in seeds])]
    outcomes = [[] for _ in states]
    while running := [seed for seed in seeds if not states[seed][-1].metadata.is_terminal]:
        chance.shuffle(running)
        calls = [(states[seed][-1], words[moves[seed][len(outcomes[seed])]]) for seed in running]
        for seed, result in zip(running, env.step_many(calls), strict=True):
            states[seed].append(result.next_state)
            outcomes[seed].append(outcome(result))
    assert outcomes == [library_outcomes(library, seed, moves[seed]) for seed in seeds]

    for seed in seeds[::8]:
        depth = chance.randrange(len(outcomes[seed]))
        for move, word in enumerate(words):
            result = env.step(states[seed][depth], word)
            assert outcome(result) == library_outcomes(library, seed, [*moves[seed][:depth], move])[-1]
            if move == moves[seed][depth]:
                assert result.next_state.observation.text == states[seed][depth + 1].observation.text


@pytest.mark.parametrize(("name", "options"), SMALL_GAMES)
@pytest.mark.parametrize("images", [False, True])
def test_a_restored_snapshot_on_a_used_instance_goes_on_like_the_original(name, options, images):
    original, other = (find(name)(images=images, **options) for _ in range(2))
    original.setup()
    other.setup()
    assert original.branching == "copy"
    chance = random.Random(1)
    for seed in range(2 if images else 10):
        actions = [Action(chance.choice([*original.example_actions(), "?"])) for _ in range(4 if images else 30)]
        opening = original.reset(3, seed)
        snapshots, steps = [], []
        for action in actions:
            snapshots.append(copy.deepcopy(original.snapshot()))
            steps.append((original.step(action), original.digest()))
            if steps[-1][0].terminated:
                break
        for depth in [chance.randrange(len(steps))] * 2:
            assert other.reset(3, seed).observation == opening.observation
            other.restore(copy.deepcopy(snapshots[depth]))
            for action, (step, digest) in zip(actions[depth:], steps[depth:], strict=False):
                again = other.step(action)
                assert (again.observation, again.rewards, again.truncated, other.digest()) == (
                    step.observation,
                    step.rewards,
                    step.truncated,
                    digest,
                )


@pytest.mark.parametrize(("name", "options"), SMALL_GAMES)
def test_small_games_equal_the_library_up_to_their_time_limit(name, options):
    library = gymnasium.make(name, max_episode_steps=25, **options)
    library.action_space.seed(0)
    with inline(name, max_episode_steps=25, **options) as env:
        assert env.spec.max_steps == 25
        for seed in (0, 1, 2**64 - 1):
            moves = [library.action_space.sample() for _ in range(25)]
            results = play(env, [str(move.tolist()) for move in moves], seed=seed)
            assert list(map(outcome, results)) == library_outcomes(library, seed, moves)


def test_taxi_can_be_solved_from_its_text_alone():
    def route(grid, start, goal):
        routes, queue = {start: []}, [start]
        for row, column in queue:
            for word, down, right in [("south", 1, 0), ("north", -1, 0), ("east", 0, 1), ("west", 0, -1)]:
                place = row + down, column + right
                if grid[row + 1 + down][2 * column + 1 + right] not in "|-" and place not in routes:
                    routes[place] = [*routes[row, column], word]
                    queue.append(place)
        return routes[goal]

    with inline("Taxi-v4") as env:
        for seed in range(20):
            text = env.reset(0, seed).observation.text
            grid = re.findall(r"^[+|].*", text, re.MULTILINE)
            taxi, passenger, stop = [(int(r), int(c)) for r, c in re.findall(r"row (\d), column (\d)", text)]
            assert grid[taxi[0] + 1][2 * taxi[1] + 1] == "@"
            plan = [*route(grid, taxi, passenger), "Pick up", *route(grid, passenger, stop), "drop-off"]
            results = play(env, plan, seed=seed)
            assert [result.rewards.total for result in results] == [-1] * (len(plan) - 1) + [20]
            assert [result.success for result in results] == [None] * (len(plan) - 1) + [True]


def test_frozen_lake_says_its_goal_its_actions_and_where_you_are():
    with inline("FrozenLake-v1", is_slippery=False) as env:
        opening = env.reset().observation.text
        assert "from S to G" in opening
        assert "left (0), down (1), right (2), up (3)" in opening
        assert "slippery" not in opening
        won = play(env, ["down", "DOWN", "2", "<answer>down</answer>", "Action: right", "I go right."])
        assert won[0].next_state.observation.text == "SFFF\n@HFH\nFFFH\nHFFG\nYou are in row 1, column 0, on ice."
        assert (outcome(won[-1]), won[-1].success) == ((1, True, False), True)


def test_success_is_the_games_verdict_and_not_its_reward():
    with inline("FrozenLake-v1", is_slippery=False, reward_schedule=[0, 5, 0]) as env:
        fell = play(env, ["down", "right"])[-1]
        assert (fell.rewards.total, fell.success) == (5, False)
    with inline("CliffWalking-v1") as env:
        arrived = play(env, ["up", *["right"] * 11, "down"])[-1]
        assert (arrived.rewards.total, arrived.success) == (-1, True)
    with inline("CartPole-v1") as env:
        assert play(env, ["left"] * 50)[-1].success is None


def test_blackjack_shows_nothing_of_the_hole_card():
    library, shown, hole_cards = gymnasium.make("Blackjack-v1"), {}, {}
    with inline("Blackjack-v1") as env:
        for seed in range(300):
            seen, _ = library.reset(seed=seed)
            state = env.reset(0, seed)
            assert f"your sum: {seen[0]}\n" in state.observation.text
            sent = state.observation.text, state.metadata.info
            assert shown.setdefault(seen, sent) == sent
            hole_cards.setdefault(seen, set()).add(library.unwrapped.dealer[1])
    assert max(map(len, hole_cards.values())) > 1


def test_every_task_and_seed_is_another_episode():
    with inline("CartPole-v1") as env:
        openings = {env.reset(task, seed).observation.text for task in range(12) for seed in range(12)}
        assert len(openings) == 144
        position = gymnasium.make("CartPole-v1").reset(seed=7)[0][0]
        assert f"cart position: {position:.6g}\n" in env.reset(0, 7).observation.text


@settings(derandomize=True, max_examples=10, deadline=None)
@given(st.integers(0, 15))
def test_narrow_seeds_do_not_overlap(bits):
    # Seeds below 2**n change only the lowest n bits, so tasks must differ in the others.
    tasks = 2**bits
    seed_bits = (500_000_000 // tasks).bit_length()
    assert len({narrow_seed(task, 0) >> seed_bits for task in range(tasks)}) == tasks


@pytest.mark.parametrize(
    "name", ["CliffWalking-v1", "Taxi-v4", "MountainCar-v0", "Pendulum-v1", "Blackjack-v1", "FrozenLake-v1"]
)
def test_unreadable_play_ends_and_never_outranks_honest_play(name):
    with inline(name) as env:
        junk = play(env, ["no idea"] * 1000)
        assert junk[-1].truncated
        assert not junk[-1].success
        chance = random.Random(0)
        for seed in range(5):
            actions = chance.choices(["-2", "2"] if name == "Pendulum-v1" else ["0", "1"], k=len(junk))
            honest = [result.rewards.total for result in play(env, actions, seed=seed)]
            assert junk[0].rewards.total <= min(honest)
            assert sum(result.rewards.total for result in junk) <= sum(honest)


def test_an_unreadable_action_says_what_is_allowed_and_changes_nothing(client):
    env = client.env("gymnasium/Taxi-v4")
    moves = ["north", "east", "south", "west"]
    junk = ["6", "9" * 5000, "nan\0", "junk " * 3_000_000]
    results = play(env, [action for pair in zip(junk, moves, strict=True) for action in pair])
    for refused in results[::2]:
        assert "south (0), north (1)" in refused.next_state.observation.text
        assert refused.info == {"unreadable": True}
    assert [result.next_state.observation.text for result in results[1::2]] == [
        result.next_state.observation.text for result in play(env, moves)
    ]


def test_the_price_of_an_unreadable_action_can_be_set():
    with inline("Taxi-v4", unreadable_reward=-0.5) as env:
        assert play(env, ["?"])[0].rewards.by_name("unreadable").reward == -0.5


def test_a_random_lake_is_the_same_in_every_process():
    with (
        envwire.make("gymnasium/FrozenLake-v1", map_name=None) as env,
        inline("FrozenLake-v1", map_name=None) as here,
    ):
        assert env.reset().observation.text == here.reset().observation.text
        assert len(re.findall(r"^[@FHG]{8}$", env.reset().observation.text, re.MULTILINE)) == 8


@pytest.mark.parametrize("name", ["FrozenLake-v1", "CartPole-v1"])
def test_images_are_the_librarys_frames(name, monkeypatch):
    with envwire.make(f"gymnasium/{name}", images=True) as env, inline(name) as plain:
        observation = play(env, ["1"])[0].next_state.observation
        without = play(plain, ["1"])[0].next_state.observation
    assert (observation.text, ()) == (without.text, without.images)
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    library = gymnasium.make(name, render_mode="rgb_array")
    library_outcomes(library, 0, [1])
    (image,) = observation.images
    assert np.array_equal(PIL.Image.open(io.BytesIO(image.data), formats=["PNG"]), library.render())


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("frozenlak-v1", {}, "Did you mean 'FrozenLake-v1'"),
        ("Taxi-v2", {}, "Did you mean 'Taxi-v"),
        ("no_such_module:Maze-v0", {}, "no module 'no_such_module'"),
        ("games/maze.py:Maze-v0", {}, "not the name of a Python module"),
        ("GymV21Environment-v0", {}, "not installed"),
        ("FrozenLake-v1", {"is_slipery": False}, "Did you mean 'is_slippery'"),
        ("FrozenLake-v1", {"image": True}, "Did you mean 'images'"),
        ("FrozenLake-v1", {"is_slippery": "no"}, "true or false"),
        ("FrozenLake-v1", {"map_name": "5x5"}, "4x4, 8x8"),
        ("FrozenLake-v1", {"desc": ["FF", "FG"]}, "with an S"),
        ("FrozenLake-v1", {"desc": 4}, "with an S"),
        ("FrozenLake-v1", {"success_rate": 2}, "from 0 to 1"),
        ("FrozenLake-v1", {"success_rate": None}, "from 0 to 1"),
        ("FrozenLake-v1", {"reward_schedule": [1]}, "check its options"),
        ("FrozenLake-v1", {"max_episode_steps": 0}, "above 0"),
        ("FrozenLake-v1", {"render_mode": "human"}, "images=True"),
        ("FrozenLake-v1", {"images": "no"}, "images"),
        ("FrozenLake-v1", {"unreadable_reward": "low"}, "unreadable_reward"),
        ("Pendulum-v1", {"g": "moon"}, "must be a number"),
    ],
)
def test_bad_ids_and_options_name_their_fix(name, options, message):
    with pytest.raises(InvalidRequest, match=message):
        inline(name, **options)


def test_names_are_the_ids_in_use_and_a_bare_name_is_the_newest():
    assert {"FrozenLake-v1", "CartPole-v1"} <= set(names())
    assert "GymV21Environment-v0" not in names()
    with inline("CartPole") as env:
        assert env.spec.max_steps == 500


@pytest.mark.integration
@pytest.mark.parametrize("name", [name for name in names() if not name.startswith("test/")])
def test_every_registered_id_equals_the_library(name):
    try:
        library = gymnasium.make(name)
    except (ImportError, gymnasium.error.DependencyNotInstalled):
        with pytest.raises(InvalidRequest, match="not installed"):
            inline(name)
        pytest.skip("its own dependencies are not installed")
    library.action_space.seed(0)
    moves = [library.action_space.sample() for _ in range(20)]
    actions = [str(move.tolist()) for move in moves]
    with envwire.make(f"gymnasium/{name}") as env:
        results = play(env, actions, seed=5)
        assert list(map(outcome, results)) == library_outcomes(library, 5, moves)
        assert "\x1b" not in results[-1].next_state.observation.text
        for earlier, action, result in zip(results[::5], actions[1::5], results[1::5], strict=False):
            again = env.step(earlier.next_state, action)
            assert again.next_state.observation == result.next_state.observation
