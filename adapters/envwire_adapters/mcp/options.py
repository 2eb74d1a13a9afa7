"""The adapter's options. docs/adapters/mcp.md describes them."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import msgspec

from envwire import InvalidRequest, hints
from envwire_adapters.mcp import transports

Task = dict[str, Any]

_FREE_PLAY: Task = {"prompt": "Use the tools as you see fit. A reply with no tool call ends the episode."}


class Options(msgspec.Struct):
    command: str | list[str] | None = None
    env: dict[str, str] = {}
    cwd: str | None = None
    url: str | None = None
    headers: dict[str, str] = {}
    shared: bool = False
    tools: list[str] | None = None
    tasks: str | list[str | Task] | None = None
    grader: str | None = None
    tool_format: str = "auto"
    max_turns: int = 10
    max_connections: int = 64

    def transport(self) -> transports.Transport:
        if self.url is None and not self.headers:
            return transports.stdio(self.command or [], self.env, self.cwd)
        if self.url is None or self.command is not None or self.env or self.cwd:
            raise InvalidRequest("give either a command, with `env` and `cwd`, or a URL, with `headers`")
        return transports.http(self.url, self.headers)

    def read_tasks(self) -> list[Task]:
        if self.tasks is None:
            return [_FREE_PLAY]
        rows = _read_lines(self.tasks) if isinstance(self.tasks, str) else self.tasks
        tasks = [{"prompt": row} if isinstance(row, str) else row for row in rows]
        if not tasks:
            raise InvalidRequest("the option 'tasks' holds no task")
        needs_answers = self.grader is None and any("answer" in task for task in tasks)
        for number, task in enumerate(tasks):
            if not isinstance(task.get("prompt"), str):
                raise InvalidRequest(f"task {number} needs a text as its 'prompt'")
            if needs_answers and (type(task.get("answer")) not in (str, int, float) or task["answer"] == ""):
                raise InvalidRequest(f"task {number} needs a text or a number as its 'answer', or give a `grader`")
        return tasks


def read_options(name: str, given: dict[str, Any]) -> Options:
    """The id's name is the command or URL, unless an option gives that."""
    for option in given:
        if option not in Options.__struct_fields__:
            raise hints.unknown("option", option, Options.__struct_fields__)
    if "command" not in given and "url" not in given:
        given = given | {"url" if name.startswith(("http://", "https://")) else "command": name}
    try:
        options = msgspec.convert(given, Options)
    except msgspec.ValidationError as error:
        raise InvalidRequest(f"an option is wrong: {error}") from None
    if options.max_connections < 1:
        raise InvalidRequest("the option 'max_connections' must be 1 or more")
    return options


def _read_lines(path: str) -> list[str | Task]:
    try:
        return msgspec.json.Decoder(str | Task).decode_lines(Path(path).read_text("utf-8-sig"))
    except (OSError, UnicodeError, msgspec.DecodeError) as error:
        raise InvalidRequest(f"the option 'tasks' is a list, or a file of JSON lines; {path}: {error}") from None
