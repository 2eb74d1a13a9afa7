"""An episode as tokens: what the model sampled, what surrounds it, and which is which."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from envwire.agents.text_tools import with_tools_as_text
from envwire.conversation import Action, Message, Tool
from envwire.errors import InvalidRequest
from envwire.tools import parse_tool_calls
from envwire.training.replies import PROMPT_END_TOKENS, opener
from envwire.training.templates import ChatTemplate


@dataclass
class Sample:
    """One sequence to train on. The last three lists line up with `completion_ids`."""

    prompt_ids: list[int]
    completion_ids: list[int] = field(default_factory=list)
    mask: list[int] = field(default_factory=list)
    """1 for a token that the model sampled, and 0 for one of the template or the environment."""
    logprobs: list[float] = field(default_factory=list)
    """0.0 where the mask is 0, or none were given."""
    rewards: list[float] = field(default_factory=list)
    """Each turn's reward, on its last sampled token."""


class Transcript:
    """Sample from `context()`, and call `add_reply`, `add_reward` and `add_observation`, turn after turn."""

    def __init__(
        self,
        template: ChatTemplate,
        opening: Sequence[Message],
        tools: Sequence[Tool] = (),
        *,
        one_sample: bool = False,
    ) -> None:
        """
        Args:
            tools: Where the template does not list tools, a system prompt does.
            one_sample: Keep all turns in one sequence, with their reasoning, even where the template would drop it.
        """
        self._template, self._tools, self._one_sample = template, tools, one_sample
        self._listed_tools = tools if template.lists_tools else ()
        self._messages = template.opening(opening if template.lists_tools else with_tools_as_text([*opening], tools))
        self.samples: list[Sample] = []
        """They end on a sampled token: an observation joins them only with the reply to it."""
        self._open = Sample(template.prompt(self._messages, self._listed_tools))
        self._bridge: list[int] = []
        self._turns: list[tuple[Sample, int]] = []  # Where each reply's last token is.
        self._unanswered: tuple[list[int], Action] | None = None

    def context(self) -> list[int]:
        """The tokens to sample the next reply from."""
        return [*self._open.prompt_ids, *self._open.completion_ids, *self._bridge]

    @property
    def lengths(self) -> tuple[int, int]:
        """How many tokens of the context are its sample's prompt, and how many its completion."""
        return len(self._open.prompt_ids), len(self._open.completion_ids) + len(self._bridge)

    def add_reply(self, ids: Sequence[int], logprobs: Sequence[float] | None = None) -> Action:
        """Keep the tokens as they were sampled, and give the action that they spell."""
        ids = list(ids)
        if self._unanswered:
            raise InvalidRequest("two replies in a row: call add_observation between them")
        if not ids:
            raise InvalidRequest("a reply has at least one token; keep the one that the model stopped on")
        if logprobs is not None and len(logprobs) != len(ids):
            raise InvalidRequest(f"{len(logprobs)} logprobs for {len(ids)} tokens; give one for each")
        action, sample = self._read(ids), self._open
        if not sample.completion_ids:
            self.samples.append(sample)
        sample.completion_ids += self._bridge + ids
        sample.mask += [0] * len(self._bridge) + [1] * len(ids)
        sample.logprobs += [0.0] * len(self._bridge) + ([0.0] * len(ids) if logprobs is None else list(logprobs))
        sample.rewards += [0.0] * (len(self._bridge) + len(ids))
        self._turns.append((sample, len(sample.completion_ids) - 1))
        self._bridge, self._unanswered = [], (ids, action)
        return action

    def add_reward(self, reward: float, turn: int = -1) -> None:
        """Pay for a reply: by default the last."""
        sample, at = self._turns[turn]
        sample.rewards[at] += reward

    def add_observation(self, messages: Sequence[Message]) -> None:
        """The environment's answer to the last reply: one `tool` message for each call, a `user` message, or both."""
        if not self._unanswered:
            raise InvalidRequest("an observation answers a reply: call add_reply first")
        (ids, action), template = self._unanswered, self._template
        roles = {message["role"] for message in messages} or {"user"}
        calls = action.tool_calls if "tool" in roles else ()
        text = action.text if calls and template.has_tool_role else self._spelt(ids)
        self._messages += template.exchange(_without_reasoning(text), calls, messages)
        answered_by = "tool" if calls and roles == {"tool"} else "user"
        if template.rewrites_after[answered_by] and not self._one_sample:
            self._open = Sample(template.prompt(self._messages, self._listed_tools))
        else:
            self._bridge = template.bridge(ids, calls, messages)
        self._unanswered = None

    def _read(self, ids: list[int]) -> Action:
        before = (self._bridge or self._open.prompt_ids)[-PROMPT_END_TOKENS:]
        text = opener(self._template.vocabulary.decode(before)) + self._spelt(ids)
        return parse_tool_calls(text, "auto", self._tools) if self._tools else Action(text)

    def _spelt(self, ids: list[int]) -> str:
        template, vocabulary = self._template, self._template.vocabulary
        text = vocabulary.decode(ids[:-1] if ids[-1] in template.stop_ids else ids)
        if "<|channel|>" in vocabulary.controls:
            said = parse_tool_calls(text, "harmony")
            return text if said.tool_calls else said.text
        return text


def _without_reasoning(text: str) -> str:
    _, closed, answer = text.rpartition("</think>")
    return answer.lstrip("\n") if closed else answer
