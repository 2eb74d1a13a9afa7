"""What classes and servers have in common. OpenEnv's actions and observations are objects, and here they are JSON."""

from __future__ import annotations

import functools
import inspect
import re
from abc import abstractmethod
from typing import Any

import pydantic_core
from pydantic.alias_generators import to_snake

from envwire import (
    Action,
    EnvironmentFailed,
    InvalidRequest,
    LiveEnvironment,
    RewardType,
    Signal,
    SignalBundle,
    TimeStep,
    Tool,
    ToolCall,
)
from envwire.conversation import Message
from envwire_adapters import chat
from envwire_adapters.openenv.actions import ActionFormat, BadAction
from envwire_adapters.seeds import narrow_seed

Fields = dict[str, Any]
"""An observation as JSON, with its `reward` and `done`."""

_SECRET = re.compile(r"(.*_)?(answers?|solutions?|secrets?|truth)|(expected|gold|secret)(_.*)?")
_BOOKKEEPING = re.compile(r"reward|done|(.*_)?(metadata|info)|(episode|session)_id")
_LONGEST_NAME = 100  # A key may be the policy's text, and `to_snake` is not linear.
_NESTS = frozenset({dict, list})


class BaseOpenEnv(LiveEnvironment):
    signals = ("reward",)

    def __init__(
        self,
        *,
        reset: dict[str, Any] | None = None,
        task_argument: str | None = None,
        num_tasks: int | None = None,
        fields: list[str] | None = None,
        max_steps: int | None = None,
        tool_format: str = "auto",
        branching: Any = "replay",
        deterministic: bool = True,
    ) -> None:
        if not isinstance(reset, dict | None) or not isinstance(fields, list | None):
            raise InvalidRequest("the option 'reset' is a table of arguments, and 'fields' is a list of names")
        self._reset_options, self._task_argument, self._fields = reset or {}, task_argument, fields
        self._tool_format = chat.checked_format(tool_format)
        self.num_tasks, self.max_steps = num_tasks, max_steps
        self.branching, self.deterministic = branching, deterministic

    def learn(self, schema: dict[str, Any], listing: Fields | None) -> None:
        """For `setup`: the actions' schema, and for an MCP environment its answer to `list_tools`."""
        self._format = ActionFormat(schema)
        if listing is not None:
            self.tools = [
                Tool(one["name"], one["description"], one["input_schema"]) for one in listing.get("tools", ())
            ]
            if not self.tools:
                raise EnvironmentFailed("the MCP environment lists no tools")

    def example_actions(self) -> list[str]:
        return [] if self.tools else self._format.examples()

    def reset_arguments(self, task: int, seed: int) -> dict[str, Any]:
        if self._task_argument is None:
            return {"seed": narrow_seed(task, seed), **self._reset_options}
        return {"seed": seed, **self._reset_options, self._task_argument: task}

    def opening(self, fields: Fields) -> TimeStep[None]:
        text = self.text_of(fields) if self.tools else f"{self.text_of(fields)}\n\n{self._format.instruction}"
        seen = chat.observation([{"role": "user", "content": text}], self.tools)
        return TimeStep(seen, terminated=fields["done"])

    def result(self, fields: Fields) -> TimeStep[None]:
        return TimeStep(self.text_of(fields), rewards=_rewards([fields]), terminated=fields["done"])

    def refusal(self, mistake: BadAction) -> TimeStep[None]:
        return TimeStep(f"Invalid action: {mistake}. {self._format.instruction}")

    def text_of(self, fields: Fields) -> str:
        metadata = fields.get("metadata") or {}
        if self._fields is not None:
            shown = {name: source[name] for name in self._fields for source in (metadata, fields) if name in source}
        else:
            is_bare = fields.keys() <= {"reward", "done", "metadata"}  # Then its metadata is all that it has to say.
            shown = _without_secrets(metadata if is_bare else fields, is_outermost=True)
        return pydantic_core.to_json(shown).decode()


OPTIONS = frozenset(inspect.signature(BaseOpenEnv).parameters)


class AsyncOpenEnv(BaseOpenEnv):
    @abstractmethod
    async def send(self, action: dict[str, Any]) -> Fields:
        """One of OpenEnv's steps. Raises `BadAction` if the action does not fit."""

    async def step(self, action: Action) -> TimeStep[None]:
        if self.tools:
            return await self._call_tools(chat.Reply(action, self.tools, self._tool_format))
        try:
            return self.result(await self.send(self._format.read(action.text)))
        except BadAction as mistake:
            return self.refusal(mistake)

    async def _call_tools(self, reply: chat.Reply) -> TimeStep[None]:
        if not reply.calls:
            return TimeStep("Call one of the tools.")
        steps: list[Fields] = []
        answers, done = [], False
        for call in reply.calls:
            try:
                if done or call.error is not None:
                    raise BadAction("the episode has ended" if done else f"the call could not be read: {call.error}")
                fields = await self.send({"type": "call_tool", "tool_name": call.name, "arguments": call.arguments})
            except BadAction as mistake:
                answers.append(chat.tool_message(call, f"Error: not run, as {mistake}", is_error=True))
                continue
            steps.append(fields)
            answers.append(self._answer(call, fields))
            done = fields["done"]
        return TimeStep(reply.observation(answers), rewards=_rewards(steps), terminated=done)

    def _answer(self, call: ToolCall, fields: Fields) -> Message:
        error, result = fields.get("error"), fields.get("result")
        if isinstance(error, dict):
            if error["error_type"] in ("timeout", "transport_error"):
                raise EnvironmentFailed(f"a tool call failed with a {error['error_type']}")
            return chat.tool_message(call, f"Error: {error['message']}", is_error=True)
        if isinstance(result, dict) and isinstance(result.get("content"), list):
            parts = [_read_content(block) for block in result["content"]]
            return chat.tool_message(call, parts, is_error=bool(result.get("is_error")))
        return chat.tool_message(call, result if isinstance(result, str) else self.text_of(fields))


def _without_secrets(value: Any, is_outermost: bool = False) -> Any:
    if type(value) is dict:
        return {
            name: _without_secrets(part) if type(part) in _NESTS else part
            for name, part in value.items()
            if _is_shown(name[:_LONGEST_NAME], is_outermost)
        }
    is_nested = type(value) is list and not _NESTS.isdisjoint(map(type, value))
    return list(map(_without_secrets, value)) if is_nested else value


@functools.lru_cache(maxsize=1024)
def _is_shown(name: str, is_outermost: bool) -> bool:
    """Further in, a name such as `done` belongs to the game."""
    name = to_snake(name).replace(" ", "_")
    return not (_SECRET.fullmatch(name) or (is_outermost and _BOOKKEEPING.fullmatch(name)))


def _rewards(steps: list[Fields]) -> SignalBundle:
    rewards = [step["reward"] for step in steps if step["reward"] is not None]
    if not rewards:
        return SignalBundle()
    return SignalBundle([Signal("reward", RewardType.OUTCOME if steps[-1]["done"] else RewardType.STEP, sum(rewards))])


def _read_content(block: dict[str, Any]) -> dict[str, Any]:
    if block["type"] == "image":
        return {"type": "image_url", "image_url": {"url": f"data:{block['mimeType']};base64,{block['data']}"}}
    return {"type": "text", "text": block["text"] if block["type"] == "text" else pydantic_core.to_json(block).decode()}
