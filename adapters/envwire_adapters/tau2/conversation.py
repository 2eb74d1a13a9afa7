"""One turn between the policy, the tools and the simulated user, by the rules of the library's orchestrator.

That class runs a whole episode in one blocking call, and its Gymnasium wrapper scores any exception as 0.
"""

from __future__ import annotations

import json
from collections.abc import Sequence
from functools import partial
from typing import Any

from tau2.agent.base_agent import is_valid_agent_history_message
from tau2.data_model import message as said
from tau2.orchestrator.orchestrator import DEFAULT_FIRST_AGENT_MESSAGE
from tau2.user.user_simulator import UserSimulator
from tau2.user.user_simulator_base import STOP, is_valid_user_history_message
from tau2.utils.llm_utils import to_litellm_messages

from envwire import Action, EnvironmentFailed, Observation, TimeStep, ToolCall
from envwire.conversation import Message
from envwire.tools import parse_tool_calls
from envwire_adapters.actor import Actor
from envwire_adapters.grading import without_reasoning
from envwire_adapters.tau2 import scoring
from envwire_adapters.tau2.domain import DONE, Domain
from envwire_adapters.tau2.environment import Episode
from envwire_adapters.toolbox.functions import Handler, ToolError, Traits
from envwire_adapters.toolbox.turn import CALLS_PER_TURN, Turn
from envwire_adapters.toolbox.usage import no_usage

MOST_MISTAKES = 10
LONGEST_REPLY = 20_000
LONGEST_TRANSCRIPT = 1_000_000
_MOST_USER_REPLIES = 50
_KINDS = {"assistant": said.AssistantMessage, "user": said.UserMessage, "tool": said.ToolMessage}
_KEPT = {"role", "content", "tool_calls", "id", "requestor", "error"}


class Conversation:
    def __init__(self, domain: Domain, episode: Episode, user: Actor | None = None, judge: Actor | None = None) -> None:
        self._domain, self._episode, self._user, self._judge = domain, episode, user, judge
        self._task = domain.tasks[episode["task"]]
        self._tools = domain.agent_tools(self._task)
        self._messages = [_KINDS[fields["role"]](**fields) for fields in episode["messages"]]

    async def open(self) -> TimeStep[Episode]:
        start = self._task.initial_state
        self._messages += (start and start.message_history) or [DEFAULT_FIRST_AGENT_MESSAGE] * (not self._domain.solo)
        if self._domain.solo:
            text = self._task.ticket or ""
        elif self._messages[-1].role == "user":
            text = self._messages[-1].content
        elif UserSimulator.is_stop(opening := await self._hear_user()):
            raise EnvironmentFailed("the simulated user left before it had asked for anything; try another `model`")
        else:
            text = opening.content
        history = _as_chat([message for message in self._messages if is_valid_agent_history_message(message)])
        messages = [{"role": "system", "content": self._domain.briefing(self._task)}, *history]
        if self._domain.solo and not history:  # Chat templates and APIs want a user's turn.
            messages.append({"role": "user", "content": text})
        return TimeStep(Observation(text, messages=messages, tools=self._tools), hidden=self._saved())

    async def answer(self, action: Action, is_last: bool) -> TimeStep[Episode]:
        self._episode["turns"] += 1
        read = action if action.tool_calls else parse_tool_calls(action.text, "auto", self._tools)
        text, calls = without_reasoning(read.text).strip(), read.tool_calls[: CALLS_PER_TURN + 1]
        if self._domain.solo and any(call.name == DONE.name and call.error is None for call in calls):
            text, calls = STOP, ()
        observation: str | Observation
        if calls:
            observation = await self._run(calls, text[:LONGEST_REPLY], structured=bool(action.tool_calls))
        elif STOP in text and self._domain.solo:
            self._messages.append(said.AssistantMessage(role="assistant", content=text[:LONGEST_REPLY]))
            return await self._scored("")
        elif self._domain.solo:
            return TimeStep("", rewards=scoring.NOTHING, terminated=True, success=False)
        elif not 0 < len(text) <= LONGEST_REPLY:
            self._episode["mistakes"] += 1
            observation = f"Error: call a tool, or write the user a message of up to {LONGEST_REPLY} characters."
        else:
            self._messages.append(said.AssistantMessage(role="assistant", content=text))
            observation = (reply := await self._hear_user()).content
            if UserSimulator.is_stop(reply):
                return await self._scored(reply.content)
        episode = self._saved()
        if is_last or episode["mistakes"] >= MOST_MISTAKES or len(json.dumps(episode)) > LONGEST_TRANSCRIPT:
            return TimeStep(observation, rewards=scoring.NOTHING, truncated=True, success=False)
        return TimeStep(observation, hidden=episode)

    async def _run(self, calls: Sequence[ToolCall], text: str, structured: bool) -> Observation:
        first = len(self._messages)
        handlers = {tool.name: Handler(tool, partial(self._handle, tool.name), False, Traits()) for tool in self._tools}
        turn = Turn(handlers, None, None, no_usage())
        await turn.run(calls)
        if text and len(self._messages) > first:
            self._messages[first].content = text
        observation = turn.observation(structured=structured)
        self._episode["mistakes"] += sum(result.is_error for result in observation.tool_results)
        return observation

    def _handle(self, name: str, _environment: None, _state: None, arguments: dict[str, Any]) -> str:
        if len(json.dumps(arguments)) > LONGEST_REPLY:
            raise ToolError(f"the arguments have more than {LONGEST_REPLY} characters")
        result = self._call("assistant", name, arguments)
        if result.error:
            raise ToolError(result.content.removeprefix("Error: "))
        return str(result.content)

    def _call(self, role: str, name: str, arguments: dict[str, Any]) -> Any:
        call = said.ToolCall(id=f"call_{len(self._messages)}", name=name, arguments=arguments, requestor=role)
        result = self._domain.respond(self._task, self._messages, call)
        self._messages += _KINDS[role](role=role, tool_calls=[call]), result
        return result

    async def _hear_user(self) -> Any:
        """Its next words, after any calls of its own tools."""
        assert self._user is not None
        tools = self._domain.user_tools(self._task)
        simulator = UserSimulator(llm="", instructions=str(self._task.user_scenario), tools=list(tools) or None)
        for _ in range(_MOST_USER_REPLIES):
            view = simulator.get_init_state(list(filter(is_valid_user_history_message, self._messages)))
            reply = await self._user.ask(_as_chat([*view.system_messages, *view.flip_roles()]), tools)
            if not reply.tool_calls:
                self._messages.append(said.UserMessage(role="user", content=reply.text))
                return self._messages[-1]
            for call in reply.tool_calls:
                self._call("user", call.name, call.arguments)
        raise EnvironmentFailed(f"the simulated user called tools {_MOST_USER_REPLIES} times without a word")

    async def _scored(self, observation: str) -> TimeStep[Episode]:
        rewards = await scoring.score(self._domain, self._task, self._messages, self._judge)
        return TimeStep(observation, rewards=rewards, terminated=True, success=rewards.total == 1)

    def _saved(self) -> Episode:
        return self._episode | {"messages": [message.model_dump(include=_KEPT) for message in self._messages]}


def _as_chat(messages: Sequence[Any]) -> list[Message]:
    """Without `"tool_calls": null`, which some endpoints refuse."""
    return [
        {field: value for field, value in message.items() if value or field != "tool_calls"}
        for message in to_litellm_messages(messages)
    ]
