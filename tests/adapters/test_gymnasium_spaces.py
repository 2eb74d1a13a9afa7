"""Spaces as text, and environments that are not Gymnasium's own. Workers import this file for its games."""

import random
from typing import ClassVar

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils import colorize
from hypothesis import given, settings
from hypothesis import strategies as st

import envwire
from envwire import InvalidRequest
from envwire_adapters.gymnasium.actions import reader_for
from envwire_adapters.gymnasium.observations import describe_value, without_colours

SPACES = {
    "discrete": spaces.Discrete(3, start=-1),
    "multi_discrete": spaces.MultiDiscrete([3, 4], start=[1, -2]),
    "multi_binary": spaces.MultiBinary(3),
    "box": spaces.Box(-0.7, 0.7, (2, 2)),
    "unbounded": spaces.Box(-np.inf, np.inf, (1,)),
    "bytes": spaces.Box(0, 255, (2,), np.uint8),
    "text": spaces.Text(5, min_length=2),
    "tuple": spaces.Tuple([spaces.Discrete(2), spaces.Text(3)]),
    "dict": spaces.Dict(gear=spaces.Discrete(3), wheel=spaces.Box(-1, 1, (1,))),
}
MOVES = reader_for(spaces.Discrete(4), ["left/west", "down", "right", "up"])


class Echo(gymnasium.Env):
    """Shows each action back, and insists that it is of its space."""

    def __init__(self, space="discrete"):
        self.action_space = self.observation_space = SPACES.get(space) or spaces.Sequence(spaces.Discrete(2))

    def reset(self, *, seed=None, options=None):
        return self.observation_space.sample(), {}

    def step(self, action):
        assert action in self.action_space
        return action, 1, False, False, {}


class Careless(gymnasium.Env):
    """Draws from every generator that it should not, and has a secret in `info`."""

    metadata: ClassVar = {"render_modes": ["ansi"]}
    action_space = observation_space = spaces.Discrete(2)

    def __init__(self, render_mode=None):
        self.render_mode = render_mode
        self.draws = [
            random.random(),
            np.random.rand(),
            np.random.default_rng().random(),
            self.np_random.random(),
        ]

    def reset(self, *, seed=None, options=None):
        np.random.seed(seed)
        return 0, {"secret": "ZQ-7741"}

    def step(self, action):
        self.draws.append(np.random.rand())
        return 0, -5, action == 1, False, {"secret": "ZQ-7741", "is_success": np.True_}

    def render(self):
        return f"a{colorize('b', 'red', highlight=True)}\n{self.draws}\n"


for game in (Echo, Careless):
    if f"test/{game.__name__}-v0" not in gymnasium.registry:
        gymnasium.register(f"test/{game.__name__}-v0", game)


def make(name, **options):
    return envwire.make(f"gymnasium/tests.adapters.test_gymnasium_spaces:test/{name}-v0", **options)


@pytest.mark.parametrize(
    ("reply", "move"),
    [
        ("I'll move left to avoid the hole.", 0),
        ("Down, because the ice is safe there.", 1),
        ("Right is a hole. <answer>up", 3),
        ("left<|im_end|>", 0),
        ("Left because it is near, but no.", None),
        ("Left because it is near. No, down.", None),
        ("Not left because of the hole.", None),
    ],
)
def test_a_move_may_come_with_its_reason_or_a_stop_token(reply, move):
    assert MOVES.read(reply) == move


@pytest.mark.parametrize(
    ("space", "action", "shown", "refused"),
    [
        ("discrete", "-1", "observation: -1", ["2", "-2", "0.5", "0 1", "9" * 5000, "\u0661"]),
        ("multi_discrete", "[3, -2]", "observation: [3, -2]", ["0 0", "1 2", "1", "1 1 1", "1.5 1"]),
        ("multi_binary", "1 0 1", "observation: [1, 0, 1]", ["1 0 2", "1 0", "257 0 0"]),
        (
            "box",
            "[[0.7, -.7], [0, 1e-2]]",
            "observation: [[0.7, -0.7],\n [0, 0.01]]",
            ["0 0 0 0.71", "0 0 0"],
        ),
        (
            "unbounded",
            "\\boxed{\N{MINUS SIGN}2.5}",
            "observation: [-2.5]",
            ["nan", "inf", "1e39", "1/2", "1_0"],
        ),
        ("bytes", "(0, 255)", "observation: [0, 255]", ["0 256", "-1 0"]),
        ("text", "<think>a b</think> Hi5\n", "Hi5", ["a", "toolong", "a b"]),
        ("tuple", '[1, "ab"]', "observation[0]: 1\nobservation[1]: ab", ["[1]", '[2, "a"]', "[" * 100_000]),
        ("dict", '{"wheel": 0.5, "gear": 2}', "gear: 2\nwheel: [0.5]", ['{"gear": 1, "x": 1}', "[1, 0]"]),
    ],
)
def test_each_kind_of_space(space, action, shown, refused):
    reader = reader_for(SPACES[space])
    assert all(reader.read(example) in SPACES[space] for example in reader.examples)
    with make("Echo", space=space, runtime="inline") as env:
        state = env.reset()
        assert state.observation.text == env.reset().observation.text
        assert env.step(state, action).next_state.observation.text == shown
        for junk in ["", *refused]:
            result = env.step(state, junk)
            assert (result.info, result.done) == ({"unreadable": True}, False), junk
            assert reader.allowed in result.next_state.observation.text


@pytest.mark.parametrize(
    "reply",
    [
        "left",
        " LEFT.\n",
        "0",
        "West",
        "**Left**",
        "[left]",
        "left (0)",
        "0. left",
        "I'll move left!",
        "I think I should go to the left.",
        "There is a hole ahead, so I go left.",
        "<think>right? <answer>up</answer></think>left",
        "right or up</think>\nleft",
        "<answer>up</answer> No, wait. <answer>Left</answer> That avoids going down.",
        "Down is a hole. \\boxed{\\text{left}}",
        "Thought: up is blocked.\nAction: left",
        "**Action:** left",
        "<answer>up</answer>\nAction: 0",
        "Not down. <action>left</action>",
        '{"action": "left"}',
        "Going right fails.\nFinal answer: move left",
    ],
)
def test_a_clear_reply_is_read(reply):
    assert MOVES.read(reply) == 0


@pytest.mark.parametrize(
    "reply",
    [
        "left or right",
        "left\nright",
        "left left",
        "left (2)",
        "0\n1",
        "don't go left",
        "not 0",
        "I give up",
        "That's right",
        "left?",
        "leftover",
        "I am in row 2",
        "-1",
        "1.5",
        "4",
        "<think>left",
        "<think>left</think>",
        "left <answer>jump</answer>",
        "<answer>left, then up</answer>",
    ],
)
def test_an_unclear_reply_is_never_guessed(reply):
    assert MOVES.read(reply) is None


@settings(derandomize=True, max_examples=300, deadline=None)
@given(
    st.sampled_from(list(SPACES.values())),
    st.lists(st.sampled_from([*'01-.,e []{}":\n', "99", "nan", "<answer>", "</answer>", "gear"]) | st.text()),
)
def test_any_reply_is_unreadable_or_of_the_space(space, pieces):
    action = reader_for(space).read("".join(pieces))
    assert action is None or action in space


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.sampled_from(["discrete", "multi_discrete", "multi_binary", "box", "bytes"]), st.integers(0, 2**32))
def test_every_value_can_be_written(name, seed):
    space = SPACES[name]
    space.seed(seed)
    value = space.sample()
    assert np.array_equal(reader_for(space).read(f"<answer>{value.tolist()}</answer>"), value)


def test_colours_become_words():
    render = f"ab\nc{colorize(colorize('d', 'yellow', highlight=True), 'blue', bold=True)}e\x1b[K\n"
    assert without_colours(render) == "ab\ncde\n'd' at line 2, character 2 is blue, bold, on yellow."


def test_a_picture_in_an_observation_is_attached():
    space = spaces.Dict(camera=spaces.Box(0, 255, (40, 40, 3), np.uint8), grid=spaces.Box(0, 255, (1, 2), np.uint8))
    shown = describe_value(space, {"camera": space["camera"].low, "grid": np.array([[1, 2]])})
    assert shown.text == "camera: picture 1\ngrid: [[1, 2]]"
    assert [image.data[:4] for image in shown.images] == [b"\x89PNG"]


def test_a_careless_game_is_the_same_in_every_process_and_keeps_its_secret():
    with make("Careless") as env, make("Careless", runtime="inline") as here:
        state = env.reset(task=10**6, seed=3)
        assert "ab\n[0." in state.observation.text
        assert state.observation.text.endswith("'b' at line 1, character 2 is on red.")
        first = env.step(state, "0")
        for other in (env.step(state, "0"), here.step(here.reset(task=10**6, seed=3), "0")):
            assert other.next_state.observation.text == first.next_state.observation.text
        assert env.step(first.next_state, "?").rewards.total == -5
        last = env.step(first.next_state, "1")
        assert last.success is True
        assert "ZQ-7741" not in repr((state.metadata.info, first.info, last.info))


def test_info_is_shared_on_request():
    with make("Careless", runtime="inline", share_info=True) as env:
        assert env.step(env.reset(), "0").info["secret"] == "ZQ-7741"


@pytest.mark.parametrize(
    ("options", "message"), [({"space": "sequence"}, "Sequence space"), ({"images": True}, "cannot draw")]
)
def test_what_a_game_cannot_do_is_refused_when_it_loads(options, message):
    with pytest.raises(InvalidRequest, match=message):
        make("Echo", runtime="inline", **options)
