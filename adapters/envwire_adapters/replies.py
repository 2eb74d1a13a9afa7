"""Finds the command in a model's reply, for games that take one line of text."""

import re

from envwire_adapters.grading.extraction import after_open_tag, last_marked, without_reasoning

LONGEST_COMMAND = 1000
"""Games parse with regular expressions that take quadratic time, and no real command is near this."""
HOW_TO_REPLY = "Reply with only your action, or end your reply with it inside <answer></answer>."

_ACTION_LABEL = re.compile(r"^action:", re.IGNORECASE | re.MULTILINE)


def command_in(reply: str) -> str:
    """What is marked as the answer or follows `Action:`, or else all that is not reasoning."""
    said = without_reasoning(reply)
    return _ACTION_LABEL.split(last_marked(said) or after_open_tag(said))[-1].strip()[:LONGEST_COMMAND]
