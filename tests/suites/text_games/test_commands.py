import pytest
from hypothesis import given
from hypothesis import strategies as st

from envwire_adapters.text_games.commands import command_in


@pytest.mark.parametrize(
    ("reply", "command"),
    [
        (" go north\n", "go north"),
        ("", ""),
        ("> go north", "go north"),
        ("`go north`", "go north"),
        ('answer "a well"', 'answer "a well"'),
        ("<think>go south?</think>\ngo north", "go north"),
        ("I could <action>go south</action>, but <action>go north</action>", "go north"),
        ("Thought: it is cold.\n**Action:** go north", "go north"),
        ("So: <answer>go north", "go north"),
        ("<think>go north", None),
        ("go north\ngo south", None),
        ("go " * 1000, None),
    ],
)
def test_replies(reply, command):
    assert command_in(reply) == command


@given(st.lists(st.text() | st.sampled_from(["<action>", "</action>", "Action:", "\n", "\0", "go"])).map("".join))
def test_a_command_is_one_printable_line(reply):
    assert all(" " <= character <= "~" for character in command_in(reply) or "")
