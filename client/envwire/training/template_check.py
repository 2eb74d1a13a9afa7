"""Says what training will do with a tokenizer and its chat template."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from envwire.conversation import Message
from envwire.training.masks import Transcript
from envwire.training.templates import ChatTemplate
from envwire.training.vocabulary import Tokenizer

_OPENING = [{"role": "user", "content": "Guess my number."}]
_REPLY, _OBSERVATION = "Is it 4?", {"role": "user", "content": "Higher."}


@dataclass(frozen=True)
class TemplateReport:
    """Print it."""

    rewrites_after: tuple[str, ...]
    """The roles whose messages begin a new sample."""
    has_tool_role: bool
    lists_tools: bool
    stop_tokens: tuple[str, ...]
    stops_on_eos: bool
    """Whether the template closes a reply with the tokenizer's `eos_token`."""
    bridge: str
    """What stands between two replies in one sample, where the first was cut off."""
    matches_template: bool
    """Whether the second turn's context reads as `apply_chat_template` renders the whole conversation."""

    def __str__(self) -> str:
        lines = [
            f"The template rewrites earlier turns, as by dropping reasoning, after a {' or '.join(self.rewrites_after)}"
            " message, so a new sample begins there. Where a trainer takes one sample for each episode (TRL, OpenRLHF"
            " and veRL's v0), earlier reasoning stays in the context, both in sampling and in training."
            if self.rewrites_after
            else "The template only appends, so an episode is one sample.",
            f"Between two replies, with mask 0: {self.bridge!r}",
            f"A reply may end on: {' '.join(self.stop_tokens)}",
            "Tools are listed by the template." if self.lists_tools else "Tools are listed in a system prompt.",
            f"Their results come in {'tool' if self.has_tool_role else 'user'} messages.",
        ]
        if not self.stops_on_eos:
            lines.append("Warning: the template does not close a reply with `eos_token`. Sample with the stops above.")
        if not self.matches_template:
            lines.append("Warning: rendering a whole conversation at once gives other text than training will see.")
        return "\n".join(lines)


def check_template(tokenizer: Tokenizer, **options: Any) -> TemplateReport:
    """Play two turns with no model. Raises `InvalidRequest` where the template cannot be trained with."""
    template = ChatTemplate(tokenizer, **options)
    vocabulary = template.vocabulary
    whole: list[Message] = [*_OPENING, {"role": "assistant", "content": _REPLY}, _OBSERVATION]
    first, second = (vocabulary.decode(template.prompt(messages)) for messages in (_OPENING, whole))
    # A model writes what its template puts before a reply, such as the end of the reasoning that the prompt began.
    appends = second.startswith(first) and not template.rewrites_after["user"]
    reply = vocabulary.encode((second[len(first) :].partition(_REPLY)[0] if appends else "") + _REPLY, continues=True)
    transcript = Transcript(template, _OPENING)
    transcript.add_reply(reply)
    transcript.add_observation([_OBSERVATION])
    bridge = template.bridge(reply, (), [_OBSERVATION])
    return TemplateReport(
        rewrites_after=tuple(role for role, rewrites in template.rewrites_after.items() if rewrites),
        has_tool_role=template.has_tool_role,
        lists_tools=template.lists_tools,
        stop_tokens=tuple(vocabulary.decode([id]) for id in sorted(template.stop_ids)),
        stops_on_eos=vocabulary.eos_id in bridge[:3],
        bridge=vocabulary.decode(bridge),
        matches_template=vocabulary.decode(transcript.context()) == second,
    )
