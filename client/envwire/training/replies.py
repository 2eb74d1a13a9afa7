"""A reply as an environment must see it: with the marks that tell its reasoning from its answer."""

from __future__ import annotations

import re
from collections.abc import Sequence

from envwire.tools import parse_tool_calls
from envwire.tools.cursor import REASONING_TAGS
from envwire.training.vocabulary import Tokenizer

PROMPT_END_TOKENS = 16
"""Enough for a tag that opens reasoning and the space after it, letter by letter."""

_OPENER = re.compile(rf"<{REASONING_TAGS}>\Z")


def opener(prompt: str) -> str:
    """The tag with which a prompt opens the reply's reasoning, if it does.

    It belongs before the reply. Without it, reasoning that was cut off would be graded as an answer.
    """
    found = _OPENER.search(prompt.rstrip()[-PROMPT_END_TOKENS:])
    return found[0] if found else ""


def as_written(prompt: str, reply: str) -> str:
    """From the end of a rendered prompt, and the reply to it with its special tokens."""
    if prompt.endswith("<|start|>assistant"):  # gpt-oss reasons and answers in channels.
        return parse_tool_calls(reply, "harmony").text
    return opener(prompt) + reply


class ReplyDecoder:
    """Trainers decode without special tokens, and some models mark their reasoning with those."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        tokenizer = getattr(tokenizer, "tokenizer", tokenizer)  # A processor holds one.
        self._tokenizer = tokenizer
        self._special = {id for id, token in self._tokenizer.added_tokens_decoder.items() if token.special}

    def text(self, ids: Sequence[int]) -> str:
        return str(self._tokenizer.decode(ids, skip_special_tokens=False, clean_up_tokenization_spaces=False))

    def reply(self, prompt: str, ids: Sequence[int]) -> str:
        end = len(ids)
        while end and ids[end - 1] in self._special:  # What it stopped on.
            end -= 1
        return as_written(prompt, self.text(ids[:end]))
