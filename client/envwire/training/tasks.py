"""A task's reference: the one string that a data set carries to the code that scores or plays it."""

from __future__ import annotations

import functools
import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath

from envwire.agents.chat import with_system_prompt
from envwire.conversation import Message
from envwire.errors import InvalidRequest
from envwire.state import EnvironmentSpec
from envwire.training.templates import text_only

_FORMAT = 1
_write = json.JSONEncoder(separators=(",", ":")).encode
MESSAGE_KEY = "envwire_task"
"""Where a message carries a reference. Chat templates ignore keys that they do not know, but DeepSeek's know `task`."""


@dataclass(frozen=True)
class Task:
    env: str
    """The environment's name where the data set was made."""
    fingerprint: str
    """Of the environment, which may be served under another name, and with other added signals."""
    task: int
    seed: int = 0
    digest: str | None = None
    """Of the task's first messages. A fingerprint may miss a change, as in a file that a user's class reads."""
    system: str | None = None
    """The data set's system prompt, for a trainer that does not hand over a row's messages."""

    @property
    def reference(self) -> str:
        return _write({"envwire": _FORMAT} | {name: value for name, value in vars(self).items() if value is not None})

    @staticmethod
    def parse(reference: object) -> Task:
        if not isinstance(reference, str | bytes):
            raise _no_reference(reference)
        return _parse(reference)

    def check(self, spec: EnvironmentSpec, messages: Sequence[Message]) -> None:
        """Refuse an environment in which this task, which it opened with `messages`, has become another."""
        if self.digest and digest_of(messages) != self.digest:
            raise InvalidRequest(
                f"task {self.task} of {public_name(spec.name)!r} does not open as it did when the data set was made "
                f"from {self.env!r}. Make the data set again, or serve the environment as it was."
            )

    def under(self, prompt: Sequence[Message]) -> Task:
        """The task with the system prompt of a row's messages."""
        return replace(self, system=prompt[0]["content"]) if prompt[0]["role"] == "system" else self

    def opening(self, messages: list[Message]) -> list[Message]:
        """The environment's first messages, with the system prompt."""
        return with_system(messages, self.system)


def with_system(messages: list[Message], system: str | None) -> list[Message]:
    if not system:
        return messages
    if messages and messages[0]["role"] == "system" and text_only(messages[0])["content"] in system:
        messages = messages[1:]  # The data set has joined them already.
    return with_system_prompt(messages, system)


def digest_of(messages: Sequence[Message]) -> str:
    """Stored data sets hold this, so it must never change."""
    said = [
        [
            message["role"],
            text_only(message)["content"],
            *(call["function"] for call in message.get("tool_calls") or ()),
        ]
        for message in messages
    ]
    return hashlib.sha256(_write(said).encode()).hexdigest()[:16]


def public_name(name: str) -> str:
    """Data sets get shared, and an id may hold this machine's folders, or a URL or a command with a secret in it."""
    adapter, _, rest = name.partition("/")
    if re.search(r"://|[\s?=]", rest):
        return adapter
    return f"{adapter}/{PurePath(rest).name}" if rest.startswith(("/", "~", "..")) else name


@functools.lru_cache(maxsize=4096)  # Each member of a group has the same one.
def _parse(reference: str | bytes) -> Task:
    try:
        fields = json.loads(reference)
        format = fields.pop("envwire")
        if format == _FORMAT:
            return Task(**fields)
    except (ValueError, TypeError, KeyError, AttributeError):
        raise _no_reference(reference) from None
    raise InvalidRequest(
        f"the data set has format {format!r:.20}, and this envwire reads {_FORMAT}; "
        "upgrade envwire, or export the data set again with this one"
    )


def _no_reference(value: object) -> InvalidRequest:
    return InvalidRequest(
        f"{value!r:.80} is no task reference. Make the data set with `envwire export` or `envwire.training.dataset`, "
        "and keep its references as the texts that they are."
    )
