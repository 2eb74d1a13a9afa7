"""A model's reply while it is read: what has been found so far, and the checks that every call passes."""

from __future__ import annotations

import json
import re
import zlib
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

from envwire.conversation import Tool, ToolCall
from envwire.tools.cursor import MARK, Cursor, Unreadable
from envwire.tools.literals import from_json

MAX_CALLS = 10_000  # A comma can be a broken call, so a long reply could otherwise fill the memory.
NAME = r"[\w.:/-]{1,128}"

_LIST_START, _LIST_END = re.compile(r"\s*\["), re.compile(r"[\s,]*\]")
_NEXT_ITEM = re.compile(r"\s*,(?!\s*\])")
_encode = json.JSONEncoder(ensure_ascii=False, check_circular=False).encode


class Reply(Cursor):
    def __init__(self, text: str, tools: Iterable[Tool]) -> None:
        super().__init__(text)
        self.schemas = {tool.name: tool.parameters for tool in tools}
        self.calls: list[ToolCall] = []
        self.said: list[str] = []
        """The pieces of text outside the calls."""
        self.name = ""
        """The tool of the call that is being read, so that a broken call has its name too."""
        self.value_ends: dict[str, dict[int, tuple[int, int]]] = {}
        """For each format with bare values: from where a value starts to the tag that closes it."""
        self._settled = (0, 0)  # How much of the text, and of `said`, is known to be reasoning.

    def read_call(self, read: Callable[[Reply], Any]) -> None:
        """Add one call, whole or broken. `read` sets `name` and returns the arguments."""
        self.name = ""
        try:
            arguments, error = _checked(read(self)), None
        except Unreadable as reason:
            arguments, error = {}, f"the tool call cannot be read: {reason}"
        if len(self.calls) < MAX_CALLS:
            self._add(self.name, arguments, error)
        else:
            self._add("", {}, f"a reply may hold {MAX_CALLS:,} tool calls; the rest of it is ignored")
            self.pass_rest(self.at)

    def read_calls(self, read: Callable[[Reply], Any], before_next: re.Pattern[str]) -> None:
        """Add the calls of a list, or calls in a row for as long as `before_next` matches."""
        in_list = (start := self.sees(_LIST_START)) and not MARK.match(self.text, start.end() - 1)
        if in_list:
            self.take(_LIST_START)
        self.read_call(read)
        while self.take(before_next) or (in_list and self.take(_NEXT_ITEM)):
            self.read_call(read)
        if in_list:
            self.take(_LIST_END)

    def forget_drafts(self, until: int) -> None:
        """All before `until` has turned out to be reasoning, so its calls are text again."""
        start, pieces = self._settled
        self.calls.clear()
        self.said[pieces:] = [self.text[start:until]]
        self._settled = (until, pieces + 1)

    def _add(self, name: str, arguments: dict[str, Any], error: str | None) -> None:
        # Nine letters and digits are all that Mistral's templates accept.
        call_id = f"c{(self._checksum + len(self.calls)) % 2**32:08x}"
        self.calls.append(ToolCall(call_id, name, arguments, error))

    @cached_property
    def _checksum(self) -> int:
        """Gives the calls of different turns different ids."""
        return zlib.crc32(self.text.encode(errors="surrogatepass"))


def _checked(arguments: Any) -> dict[str, Any]:
    if isinstance(arguments, str):  # Encoded twice, as OpenAI's API has them.
        arguments = from_json(arguments.strip() or "{}")
    if not isinstance(arguments, dict):
        raise Unreadable("the arguments must be a JSON object, with a key for each argument")
    try:
        _encode(arguments).encode()
    except UnicodeError:
        raise Unreadable("a string holds half of a surrogate pair") from None
    return arguments
