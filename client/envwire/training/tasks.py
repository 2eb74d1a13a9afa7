"""A task's reference: the one string that a data set carries to the code that scores or plays it."""

from __future__ import annotations

import functools
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace

from envwire.agents.chat import with_system_prompt
from envwire.conversation import Message
from envwire.errors import InvalidRequest
from envwire.training.templates import text_only

_FORMAT = 1
MESSAGE_KEY = "envwire_task"
"""Where a message carries a reference. Chat templates ignore keys that they do not know, but DeepSeek's know `task`."""


@dataclass(frozen=True)
class Task:
    env: str
    """The environment's name where the data set was made. A server may offer it under another."""
    fingerprint: str
    task: int
    seed: int = 0
    system: str | None = None
    """The data set's system prompt, for a trainer that does not hand over a row's messages."""

    @property
    def reference(self) -> str:
        fields = {name: value for name, value in vars(self).items() if value is not None}
        return json.dumps({"envwire": _FORMAT, **fields}, separators=(",", ":"))

    @staticmethod
    def parse(reference: object) -> Task:
        if not isinstance(reference, str):
            raise _no_reference(reference)
        return _parse(reference)

    def under(self, prompt: Sequence[Message]) -> Task:
        """The task with the system prompt of a row's messages."""
        return replace(self, system=prompt[0]["content"]) if prompt[0]["role"] == "system" else self

    def opening(self, messages: list[Message]) -> list[Message]:
        """The environment's first messages, with the system prompt."""
        if not self.system:
            return messages
        if messages and messages[0]["role"] == "system" and text_only(messages[0])["content"] in self.system:
            messages = messages[1:]  # The data set has joined them already.
        return with_system_prompt(messages, self.system)


@functools.lru_cache(maxsize=4096)  # Each member of a group has the same one.
def _parse(reference: str) -> Task:
    try:
        fields = json.loads(reference)
        format = fields.pop("envwire")
        if format == _FORMAT:
            return Task(**fields)
    except (ValueError, TypeError, KeyError, AttributeError):
        raise _no_reference(reference) from None
    raise InvalidRequest(f"the data set has format {format}, and this envwire reads {_FORMAT}; export it again")


def _no_reference(value: object) -> InvalidRequest:
    return InvalidRequest(
        f"{value!r:.80} is no task reference. Make the data set with `envwire export` or `envwire.training.dataset`, "
        "and keep its columns."
    )
