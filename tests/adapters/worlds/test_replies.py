import pytest
from hypothesis import given
from hypothesis import strategies as st

from envwire_adapters.replies import LONGEST_COMMAND, command_in


@pytest.mark.parametrize(
    "reply",
    [
        " click[café]\n",
        "<think>click[tea]</think>click[café]",
        "I want coffee. <answer>click[café]</answer>",
        "<answer>click[café]",
        "Thought:\nI want coffee.\n\nAction:\nclick[café]",
    ],
)
def test_the_command_is_found(reply):
    assert command_in(reply) == "click[café]"


@given(st.lists(st.sampled_from(["<think>", "</think>", "<answer>", "</answer>", "\nAction:", "\0", "x" * 600])))
def test_any_reply_gives_a_short_command(parts):
    assert len(command_in("".join(parts))) <= LONGEST_COMMAND
