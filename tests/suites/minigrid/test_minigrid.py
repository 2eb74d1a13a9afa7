import io
import re

import gymnasium
import numpy as np
import PIL.Image
import pytest
from minigrid.core.actions import Actions
from minigrid.core.constants import IDX_TO_COLOR, IDX_TO_OBJECT
from minigrid.utils.baby_ai_bot import BabyAIBot

import envwire
from envwire import InvalidRequest
from envwire.testing import assert_passes
from tests.oracle import Turn, assert_same_as_library
from tests.support import serve

MOVES = ["left", "right", "forward", "forward"]
GAMES = {
    "MiniGrid-DoorKey-5x5-v0": [*MOVES, "pickup", "drop", "toggle"],
    "MiniGrid-Dynamic-Obstacles-5x5-v0": MOVES,
    "BabyAI-GoToLocalS5N2-v0": MOVES,
}
TERRAIN = {"unseen": "?", "empty": ".", "wall": "#", "lava": "~"}


def facts_of(observation):
    """Mission, direction and each cell in sight, by how far ahead and to the right it is."""
    cells = {}
    for column, row in np.ndindex(7, 7):
        kind, colour, state = observation["image"][column, row]
        door = ("open ", "closed ", "locked ")[state] if IDX_TO_OBJECT[kind] == "door" else ""
        thing = f"{door}{IDX_TO_COLOR[colour]} {IDX_TO_OBJECT[kind]}"
        cells[6 - row, column - 3] = TERRAIN.get(IDX_TO_OBJECT[kind], thing)
    return observation["mission"], observation["direction"], cells


def facts_in(observation):
    """The same, read back from the text."""
    mission, stance, *lines = observation.text.rpartition("Mission: ")[2].splitlines()
    facing, carried = re.fullmatch(r"You face (\w+) and carry (?:an? (.*)|nothing)\.", stance).groups()
    cells = {(6 - row, column - 3): lines[row].split()[column] for row, column in np.ndindex(7, 7)}
    cells[0, 0] = carried or "."
    for line in lines[7:]:
        thing, place = re.fullmatch(r"You see an? (.*): (.*)\.", line).groups()
        far = {way: int(distance) for distance, way in re.findall(r"(\d+) (\w+)", place)}
        cells[far.get("ahead", 0), far.get("right", 0) - far.get("left", 0)] = thing
    return mission, ["east", "south", "west", "north"].index(facing), cells


def library(id, see, **options):
    def directly(task, seed):
        game = gymnasium.make(id, **options)
        action = yield Turn(see(game, game.reset(seed=seed)[0]))
        while True:
            observation, *rest, _ = game.step(Actions[action])
            action = yield Turn(see(game, observation), *rest)

    return directly


@pytest.fixture(scope="module")
def client():
    with serve(*(f"minigrid/{id}" for id in GAMES), workers=1) as server, envwire.Client(server.address) as client:
        yield client


@pytest.mark.parametrize("id", GAMES)
def test_the_text_holds_the_librarys_observation(id, client):
    directly = library(id, lambda game, observation: facts_of(observation))
    transcripts = assert_same_as_library(client.env(f"minigrid/{id}"), directly, GAMES[id], observed=facts_in)
    ends = [transcript.turns[-1] for transcript in transcripts]
    carried = {turn.observation[2][0, 0] for transcript in transcripts for turn in transcript.turns}
    assert "yellow key" in carried if "DoorKey" in id else any(end.reward for end in ends)


@pytest.mark.parametrize("agent_pov", [True, False])
def test_the_picture_is_the_librarys(agent_pov):
    def pixels(observation):
        assert "You see a" not in observation.text
        return np.asarray(PIL.Image.open(io.BytesIO(observation.images[0].data))).tobytes()

    id = "MiniGrid-DoorKey-5x5-v0"
    directly = library(id, lambda game, _: game.render().tobytes(), render_mode="rgb_array", agent_pov=agent_pov)
    options = {} if agent_pov else {"agent_pov": False}
    with envwire.make(f"minigrid/{id}", runtime="inline", images=True, **options) as env:
        assert_same_as_library(env, directly, MOVES, episodes=4, steps=4, observed=pixels)


def test_the_librarys_bot_succeeds_in_words():
    id, words = "BabyAI-UnlockLocal-v0", ["turn left", "Turn right.", "go forward", "pick up", "drop", "open"]
    game = gymnasium.make(id)
    game.reset(seed=3)
    bot, over = BabyAIBot(game), False
    with envwire.make(f"minigrid/{id}", runtime="inline") as env:
        state = env.reset(seed=3)
        unread = env.step(state, "I am not sure.")
        assert (unread.rewards.total, unread.info) == (0, {"unreadable": True})
        while not over:
            move = bot.replan()
            _, reward, over, *_ = game.step(move)
            result = env.step(state, words[move])
            state = result.next_state
    assert (result.success, result.rewards.total) == (True, reward)


def test_running_out_of_steps_is_no_success():
    with envwire.make("minigrid/MiniGrid-Empty-5x5-v0", runtime="inline", max_steps=1) as env:
        result = env.step(env.reset(), "left")
    assert (result.truncated, result.success) == (True, False)


@pytest.mark.parametrize("id", ["MiniGrid-Dynamic-Obstacles-5x5-v0", "BabyAI-GoToLocalS5N2-v0"])
def test_it_passes_the_checks(id):
    assert assert_passes(f"minigrid/{id}", check_timeout=120)["snapshots"].status == "pass"


def test_an_unknown_id_names_the_nearest():
    with pytest.raises(InvalidRequest, match="Did you mean 'MiniGrid-DoorKey-8x8-v0'"):
        envwire.make("minigrid/DoorKey-8x8-v0", runtime="inline")
