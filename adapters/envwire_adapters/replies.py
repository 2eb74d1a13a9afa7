"""Finds the command in a model's reply, for games that take one line of text."""

from envwire_adapters.grading.extraction import action_in

LONGEST_COMMAND = 1000
"""Games parse with regular expressions that take quadratic time, and no real command is near this."""
HOW_TO_REPLY = "Reply with only your action, or end your reply with it inside <answer></answer>."


def command_in(reply: str) -> str:
    """For a game that has an answer to any text."""
    return (action_in(reply) or "").strip()[:LONGEST_COMMAND]


def line_in(reply: str) -> str | None:
    """For a game that is typed at, without a prompt sign or Markdown. None unless that is one short line of ASCII."""
    if (action := action_in(reply)) is None:
        return None
    line = action.strip().lstrip(">").strip(" `*")
    return line if len(line) <= LONGEST_COMMAND and line.isascii() and line.isprintable() else None
