import pytest
from hypothesis import given
from hypothesis import strategies as st

from envwire_adapters.replies import LONGEST_COMMAND, command_in, line_in

MARKS = ["<think>", "</think>", "<answer>", "</answer>", "<action>", "</action>", "Action:", "\n", "\0", "x" * 600]


@pytest.mark.parametrize("read", [command_in, line_in])
@pytest.mark.parametrize("command", ["go north", 'answer "a well"', "search[live action: robots]"])
@pytest.mark.parametrize(
    "form",
    [
        " {}\n",
        "<think>go south?</think>\n{}",
        "It is cold. <answer>{}</answer>",
        "So: <answer>{}",
        "So: <action>{}",
        "I could <action>go south</action>, but <action>{}</action>",
        "Thought: it is cold.\n**Action:** {}",
        "Thought: it is cold. Action: {}",
        "Thought:\nIt is cold.\n\nAction:\n{}",
        "Action: {}\nObservation: it is warm.",
    ],
)
def test_every_game_reads_the_same_forms(read, command, form):
    assert read(form.format(command)) == command


@pytest.mark.parametrize(
    ("reply", "command", "line"),
    [
        ("", "", ""),
        ("> go north", "> go north", "go north"),
        ("`go north`", "`go north`", "go north"),
        ("click[café]", "click[café]", None),
        ("<think>go north", "", None),
        ("go north\ngo south", "go north\ngo south", None),
        ("x" * 1001, "x" * 1000, None),
    ],
)
def test_a_typed_line_is_read_more_strictly(reply, command, line):
    assert (command_in(reply), line_in(reply)) == (command, line)


@given(st.lists(st.text() | st.sampled_from(MARKS)).map("".join))
def test_any_reply_gives_a_short_command_and_a_printable_line(reply):
    assert len(command_in(reply)) <= LONGEST_COMMAND
    assert all(" " <= character <= "~" for character in line_in(reply) or "")
