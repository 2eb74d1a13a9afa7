"""Finds the one command in a model's reply."""

import re

from envwire_adapters.grading.extraction import after_open_tag, last_marked, without_reasoning

_ACTION_MARK = re.compile(r"(?:(?<=<)|(?<=</))action(?=>)|\baction(?=\**:)", re.IGNORECASE)
_LONGEST = 1000


def command_in(reply: str) -> str | None:
    """The marked command, or else all that is not reasoning. None unless that is one short line of ASCII."""
    said = without_reasoning(reply)
    if reply and not said:  # Reasoning alone is not the empty command, which some games wait for.
        return None
    relabelled = _ACTION_MARK.sub("answer", said)
    command = (last_marked(relabelled) or after_open_tag(relabelled)).strip().lstrip(">").strip(" `*")
    return command if len(command) <= _LONGEST and command.isascii() and command.isprintable() else None
