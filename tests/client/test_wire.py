import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st

import envwire
from envwire import (
    Action,
    Image,
    Observation,
    RewardType,
    Signal,
    SignalBundle,
    Tool,
    ToolCall,
    ToolResult,
    frames,
    wire,
)
from envwire.v1 import envwire_pb2 as pb

text = st.text(max_size=20)
number, small = st.integers(0, 2**64 - 1), st.integers(0, 99)
finite = st.floats(-1e100, 1e100)
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | finite | text,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(text, inner, max_size=3),
    max_leaves=5,
)
json_objects = st.dictionaries(text, json_values, max_size=3)
actions = st.builds(Action, text, st.lists(st.builds(ToolCall, text, text, json_objects, st.none() | text), max_size=3))
signals = st.builds(Signal, text, st.sampled_from(RewardType), st.none() | finite, finite, st.none() | text)
ERRORS = [getattr(envwire, name) for name in envwire.__all__ if name[0].isupper()]
ERRORS = [kind for kind in ERRORS if issubclass(kind, envwire.EnvwireError) and kind is not envwire.EnvwireError]


def over_the_wire(message):
    return type(message).FromString(message.SerializeToString())


@given(actions)
def test_actions(action):
    message = over_the_wire(wire.write_action(action))
    copy = wire.read_action(message.text, message.tool_calls)
    assert copy == action
    # A history is checked by its bytes, so writing what was read must give them again.
    assert wire.write_action(copy) == message


@given(st.lists(signals, max_size=4).map(SignalBundle))
def test_rewards(rewards):
    assert wire.read_rewards(wire.write_rewards(rewards)) == rewards


@given(
    text,
    st.lists(st.builds(Image, st.binary(), text), max_size=2).map(tuple),
    st.lists(st.builds(Tool, text, text, json_objects), max_size=2).map(tuple),
    st.lists(st.builds(ToolResult, text, text, text, st.booleans()), max_size=2).map(tuple),
    st.lists(json_objects, max_size=2),
)
def test_observations(words, images, tools, results, messages):
    observation = Observation(words, words, messages, images, tools, results)
    assert wire.read_observation(*wire.write_observation(observation)) == observation


@given(st.text(st.characters()))
def test_any_text_can_be_sent(anything):
    assert wire.write_action(anything).text == wire.valid_text(anything)


@given(
    st.lists(st.tuples(number, st.integers(0, 7), text, text, number, number, st.binary(), text, st.binary())),
    st.lists(number),
)
def test_call_frames(calls, cancelled_ids):
    assert frames.read_calls(frames.write_calls(calls, cancelled_ids)) == (calls, cancelled_ids)


@given(st.lists(st.tuples(number, small, st.binary(), text, st.binary(), small, text, st.binary()), min_size=1), small)
def test_reply_frames_split_by_size_and_lose_nothing(replies, most_bytes):
    written = [frames.read_replies(frame) for frame in frames.write_replies(replies, most_bytes)]
    assert [reply for frame in written for reply in frame] == replies
    assert all(len(frame) == 1 or sum(len(reply[3]) for reply in frame) <= most_bytes for frame in written)


def test_zero_has_one_form_whichever_came_first():
    forms = {wire.write_rewards(SignalBundle([Signal("zero", RewardType.STEP, zero)])) for zero in (-0.0, 0.0)}
    assert [repr(wire.read_rewards(form).signals[0].reward) for form in forms] == ["0.0"]


def test_only_lone_surrogates_are_replaced():
    assert wire.valid_text("é\0\ud83d😀\udc00") == "é\0\ufffd😀\ufffd"


@pytest.mark.parametrize("arguments", ["[1,2]", "{", "[" * 100_000], ids=len)
def test_unreadable_arguments_are_the_policys_mistake(arguments):
    (call,) = wire.read_action("", [pb.ToolCall(id="1", arguments_json=arguments)]).tool_calls
    assert (call.id, call.error) == ("1", "the arguments are not a JSON object")


@pytest.mark.parametrize("kind", ERRORS)
def test_errors_keep_their_type_and_message(kind):
    for copy in (
        wire.read_error(over_the_wire(wire.write_error(kind("why")))),
        pickle.loads(pickle.dumps(kind("why"))),
    ):
        assert (type(copy), str(copy)) == (kind, "why")


def test_a_bundle_sums_and_finds_its_signals():
    correctness, form, judge = parts = (
        Signal("correctness", RewardType.OUTCOME, 1.0),
        Signal("format", RewardType.FORMAT, 1.0, weight=0.5),
        Signal("judge", RewardType.OUTCOME, feedback="Fine."),
    )
    bundle = SignalBundle(parts)
    assert (bundle.total, bundle.feedback_texts()) == (1.5, ("Fine.",))
    assert (bundle.by_name("format"), bundle.by_name("other"), bundle.by_name()["judge"]) == (form, None, judge)
    assert bundle.by_type(RewardType.OUTCOME) == bundle.by_type()[RewardType.OUTCOME] == (correctness, judge)
