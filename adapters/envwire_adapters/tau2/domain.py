"""A domain's tasks and tools, and its databases as a transcript has left them."""

from __future__ import annotations

import hashlib
import json
import uuid
from collections import OrderedDict
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

from loguru import logger  # type: ignore[import-not-found]
from tau2.agent import llm_agent
from tau2.data_model.message import ToolMessage
from tau2.data_model.tasks import InitialState, RewardType
from tau2.domains.telecom import tools as telecom_tools
from tau2.registry import registry

from envwire import Action, InvalidRequest, Tool, ToolCall, hints
from envwire_adapters.toolbox import ToolError, calculator

DONE = Tool("done", "Call this when you have finished the task.", {"type": "object", "properties": {}})
_WORLDS_KEPT = 16
_LONGEST_SUM = 1000

logger.disable("tau2")  # It logs the expected actions.


class Domain:
    def __init__(self, name: str, split: str, solo: bool) -> None:
        if solo and name in ("airline", "retail"):
            raise InvalidRequest(f"the {name} domain needs a user: leave out `solo`, and give `base_url` and `model`")
        splits = registry.get_task_splits_loader(name)
        if split not in (known := list(splits() if splits else ["base"])):
            raise hints.unknown("split", str(split), known)
        self.name, self.solo = name, solo
        tasks = registry.get_tasks_loader(name)(split)
        self.tasks = [task for task in tasks if not solo or llm_agent.LLMSoloAgent.check_valid_task(task)]
        self.needs_judge = any(map(is_judged, self.tasks))
        self._worlds = OrderedDict[str, Any]()
        self._untouched = world = self._new_world()
        self._agents = _described(world.get_tools())
        self._users = _described(world.get_user_tools()) if world.user_tools else ()

    def digest(self) -> bytes:
        world = self._untouched
        content = [self.name, self.solo, world.policy, world.get_db_hash(), world.get_user_db_hash()]
        content += [self._agents, self._users, [task.model_dump(exclude={"initial_state"}) for task in self.tasks]]
        return hashlib.sha256(ascii([content, [_start_of(task) for task in self.tasks]]).encode()).digest()

    def agent_tools(self, task: Any = None) -> tuple[Tool, ...]:
        return (*self._agents, *self.user_tools(task), DONE) if self.solo else self._agents

    def user_tools(self, task: Any) -> tuple[Tool, ...]:
        allowed = task and task.user_tools
        return tuple(tool for tool in self._users if allowed is None or tool.name in allowed)

    def briefing(self, task: Any) -> str:
        """The system prompt of the benchmark's own agent."""
        if self.solo:
            prompt = llm_agent.SYSTEM_PROMPT_SOLO
            instruction = llm_agent.AGENT_SOLO_INSTRUCTION.format(stop_function_name=DONE.name)
        else:
            prompt, instruction = llm_agent.SYSTEM_PROMPT, llm_agent.AGENT_INSTRUCTION
        policy = self._untouched.policy
        return str(prompt.format(agent_instruction=instruction, domain_policy=policy, ticket=task.ticket))

    def solution(self, task: Any) -> list[Action]:
        expected = (task.evaluation_criteria and task.evaluation_criteria.actions) or ()
        calls = [ToolCall(action.action_id, action.name, action.arguments) for action in expected]
        return [Action(tool_calls=(call,)) for call in [*calls, *[ToolCall("last", DONE.name)] * self.solo]]

    def respond(self, task: Any, messages: Sequence[Any], call: Any) -> Any:
        """The result of a call that follows these messages."""
        if call.name == "calculate" and self._untouched.tools.has_tool(call.name):
            return _calculate(call)
        earlier = (made for message in messages for made in getattr(message, "tool_calls", None) or ())
        writes = [made for made in earlier if self._writes(made)]
        world = self._worlds.pop(_key(task, writes), None) or self._rebuild(task, writes)
        result = _call(world, call, len(writes))
        self._worlds[_key(task, [*writes, call] if self._writes(call) else writes)] = world
        if len(self._worlds) > _WORLDS_KEPT:
            self._worlds.popitem(last=False)
        return result

    def _writes(self, call: Any) -> bool:
        return bool(self._untouched._has_tool(call.name) and self._untouched._is_mutating_tool(call.name))

    def _rebuild(self, task: Any, writes: Sequence[Any]) -> Any:
        world, start = self._new_world(), (task.initial_state or InitialState()).model_copy(deep=True)
        world.set_state(start.initialization_data, start.initialization_actions, message_history=[])
        for count, call in enumerate(writes):
            _call(world, call, count)
        return world

    def _new_world(self) -> Any:
        return registry.get_env_constructor(self.name)(solo_mode=self.solo)


def is_judged(task: Any) -> bool:
    criteria = task.evaluation_criteria
    return bool(criteria and criteria.nl_assertions and RewardType.NL_ASSERTION in criteria.reward_basis)


def _described(tools: Sequence[Any]) -> tuple[Tool, ...]:
    return tuple(Tool(**tool.openai_schema["function"]) for tool in tools)


def _start_of(task: Any) -> Any:
    # Messages are stamped with the time at which they were loaded.
    return task.initial_state and task.initial_state.model_dump(exclude={"message_history": {"__all__": {"timestamp"}}})


def _key(task: Any, writes: Sequence[Any]) -> str:
    return json.dumps([_start_of(task), [(call.requestor, call.name, call.arguments) for call in writes]], default=str)


def _call(world: Any, call: Any, writes_before: int) -> Any:
    """Telecom gives a new bill a random id, which a rebuilt database must repeat."""
    pinned = SimpleNamespace(uuid4=lambda: uuid.uuid5(uuid.NAMESPACE_OID, str(writes_before)))
    with patch.object(telecom_tools, "uuid", pinned):
        return world.get_response(call.model_copy(deep=True))


def _calculate(call: Any) -> Any:
    """The library's own tool uses `eval`, which 9**9**9 would hang."""
    expression = call.arguments.get("expression")
    try:
        if not isinstance(expression, str) or len(expression) > _LONGEST_SUM:
            raise ToolError(f"`expression` must be a text of up to {_LONGEST_SUM} characters")
        content, failed = str(round(float(calculator(expression)), 2)), False
    except ToolError as error:
        content, failed = f"Error: {error}", True
    return ToolMessage(id=call.id, role="tool", content=content, requestor=call.requestor, error=failed)
