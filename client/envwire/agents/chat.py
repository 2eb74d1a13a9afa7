"""Agents that are ready to use."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from envwire import agents, hints
from envwire.agents.base import BaseAgent
from envwire.agents.policy import Reply
from envwire.agents.trajectory import Step, Trajectory
from envwire.conversation import Action, Message, Observation, Tool, assistant_message, environment_messages
from envwire.errors import InvalidRequest
from envwire.tools import FORMATS, parse_tool_calls


class ChatAgent(BaseAgent):
    """Shows the model the conversation, and sends its text as the action."""

    def __init__(
        self, system_prompt: str | None = None, *, last_turns: int | None = None, keep_reasoning: bool = True
    ) -> None:
        """
        Args:
            system_prompt: Goes before the environment's own.
            last_turns: Show the opening, which states the task, and only this many later exchanges.
            keep_reasoning: Whether the model sees the reasoning in its earlier replies.
        """
        if last_turns is not None and last_turns < 1:
            raise InvalidRequest(f"last_turns must be 1 or more, not {last_turns}")
        self.system_prompt, self.last_turns, self.keep_reasoning = system_prompt, last_turns, keep_reasoning
        self.reset()

    def reset(self) -> None:
        self._messages: list[Message] = []
        self._replies: list[int] = []  # The place of each reply among the messages.
        self._turn = Observation()
        self._trajectory = Trajectory()

    @property
    def trajectory(self) -> Trajectory:
        return self._trajectory

    @property
    def chat_completions(self) -> list[Message]:
        return _shown(self._messages, self._window(), len(self._messages))

    def update_from_env(self, observation: Any, reward: float, done: bool, info: dict[str, Any], **kwargs: Any) -> None:
        turn = kwargs.get("turn", observation)
        self._turn = turn if isinstance(turn, Observation) else Observation(str(turn))
        said = environment_messages(self._turn)
        if not said and not done:
            said = [{"role": "user", "content": ""}]  # Or the model would carry on with its last reply.
        if self.system_prompt and not self._messages:
            said = with_system_prompt(said, self.system_prompt)
        self._messages += said

    def update_from_model(self, response: str, **kwargs: Any) -> agents.Action:
        reply = kwargs.get("reply") or Reply(response)
        action, window = self._decide(reply), self._window()
        self._replies.append(len(self._messages))
        self._messages.append(self._remembered(action, reply))
        conversation: Any = functools.partial(_shown, self._messages, window, len(self._messages))
        self._trajectory.steps.append(Step(chat_completions=conversation, action=action, model_response=response))
        return agents.Action(action)

    def _decide(self, reply: Reply) -> str | Action:
        return reply.text

    def _remembered(self, action: str | Action, reply: Reply) -> Message:
        message = assistant_message(action)
        for call in message.get("tool_calls", ()):
            call["function"]["name"] = call["function"]["name"] or "unreadable"  # APIs refuse a call with no name.
        if not self.keep_reasoning:
            message["content"] = _without_reasoning(message["content"])
        elif reply.reasoning:
            message["reasoning_content"] = reply.reasoning
        if reply.signed_reasoning and (self.keep_reasoning or reply.tool_calls):  # Calls are refused without it.
            message["signed_reasoning"] = reply.signed_reasoning
        return message

    def _window(self) -> tuple[int, int] | None:
        """The range of messages that is left out."""
        if self.last_turns is None or len(self._replies) <= self.last_turns:
            return None
        return self._replies[0], self._replies[-self.last_turns]


class ToolAgent(ChatAgent):
    """A chat agent that also offers the environment's tools. Where there are none, it only chats."""

    def __init__(self, system_prompt: str | None = None, *, format: str | None = "auto", **history: Any) -> None:
        """`format` is that of calls in the model's text, which are read where it made no native one. None: never."""
        if format is not None and format not in FORMATS:
            raise hints.unknown("tool-call format", format, FORMATS)
        self.format = format
        super().__init__(system_prompt, **history)

    @property
    def offered_tools(self) -> Sequence[Tool]:
        return self._turn.tools

    def _decide(self, reply: Reply) -> str | Action:
        if reply.tool_calls:
            return Action(reply.text, tuple(reply.tool_calls))
        if self.format and self._turn.tools:
            return parse_tool_calls(reply.text, self.format, self._turn.tools)
        return reply.text


def with_system_prompt(messages: list[Message], prompt: str) -> list[Message]:
    """Joins it to a system message that is there already, as many chat templates take only one."""
    if not messages or messages[0]["role"] != "system":
        return [{"role": "system", "content": prompt}, *messages]
    own = messages[0]["content"]
    content = f"{prompt}\n\n{own}" if isinstance(own, str) else [{"type": "text", "text": prompt}, *own]
    return [{"role": "system", "content": content}, *messages[1:]]


def _shown(messages: list[Message], left_out: tuple[int, int] | None, end: int) -> list[Message]:
    return messages[:end] if left_out is None else messages[: left_out[0]] + messages[left_out[1] : end]


def _without_reasoning(text: str) -> str:
    _, closed, answer = text.rpartition("</think>")  # The chat template may have written the opening tag.
    answer = answer.partition("<think>")[0]
    return answer.lstrip() if closed else answer
