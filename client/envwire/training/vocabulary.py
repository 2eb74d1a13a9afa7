"""A tokenizer's control tokens, and how text that only spells one is kept from becoming it."""

# ruff: noqa: RUF001 (DeepSeek's tokens are spelt with full-width bars)

from __future__ import annotations

import itertools
import re
import secrets
from collections.abc import Iterable
from typing import Any

Tokenizer = Any
"""A tokenizer of `transformers`, which the SDK does not depend on."""

# Stands inside a spelt control token until the text is encoded. Templates leave letters and digits as they are.
_BREAK = f"break{secrets.token_hex(8)}"
_MODELS_OWN_TAGS = {"<think>", "</think>", "<tool_call>", "</tool_call>"}
# Does the work of `_BREAK` where a trainer encodes the text, and so nothing can be taken out again.
_ZERO_WIDTH_SPACE = "\u200b"
_USUAL_CONTROL = re.compile(r"<(?=[|｜][\w▁]{3,40}[|｜]>|(?:start|end)_of_turn>)")


class Vocabulary:
    def __init__(self, tokenizer: Tokenizer, template_source: str) -> None:
        self._tokenizer = tokenizer
        self.eos_id: int = tokenizer.eos_token_id
        # Being special is not enough to go by: DeepSeek's role marks and Qwen's <tool_response> are not.
        added = {
            id: token
            for id, token in tokenizer.added_tokens_decoder.items()
            if len(token.content.strip()) > 1
            and (token.special or token.content in template_source or _USUAL_CONTROL.match(token.content))
        }
        self.controls: dict[str, int] = {token.content: id for id, token in added.items()}
        self.control_ids = frozenset(added)
        tags = _MODELS_OWN_TAGS - {token.content for token in added.values() if token.special}
        self._in_observations = _first_characters(self.controls)
        self._in_instructions = _first_characters(self.controls.keys() - tags)

    def quote(self, value: Any, *, instructions: bool = False) -> Any:
        """A copy of a JSON value whose strings `encode` takes as plain text.

        Instructions may name the tags that the model is to write itself, such as `<think>`, and those keep their ids.
        """
        if isinstance(value, str):
            return (self._in_instructions if instructions else self._in_observations).sub(rf"\g<0>{_BREAK}", value)
        if isinstance(value, dict):
            return {self.quote(key): self.quote(item, instructions=instructions) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.quote(item, instructions=instructions) for item in value]
        return value

    def defuse(self, text: str) -> str:
        """Like `quote`, for text that the tokenizer will be given directly."""
        return self._in_observations.sub(rf"\g<0>{_ZERO_WIDTH_SPACE}", text)

    def encode(self, text: str, *, continues: bool = False) -> list[int]:
        """`continues` says that the text does not begin a sequence."""
        first, *others = text.split(_BREAK)
        ids = self._encode_continuation(first) if continues else self._encode(first)
        for piece in others:
            ids += self._encode_continuation(piece)
        return ids

    def decode(self, ids: list[int]) -> str:
        return str(self._tokenizer.decode(ids, skip_special_tokens=False, clean_up_tokenization_spaces=False))

    def _encode(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, add_special_tokens=False))

    def _encode_continuation(self, text: str) -> list[int]:
        # SentencePiece puts a space before a text, but not after a control token.
        return self._encode(self._tokenizer.eos_token + text)[1:]


def defuse_usual_controls(text: str) -> str:
    """`Vocabulary.defuse` where the tokenizer is not known. It goes by how most models spell their control tokens."""
    return _USUAL_CONTROL.sub(rf"\g<0>{_ZERO_WIDTH_SPACE}", text)


def _first_characters(tokens: Iterable[str]) -> re.Pattern[str]:
    """Matches the first character of each token, so that overlapping ones are all found."""
    patterns = [
        f"{re.escape(first)}(?={'|'.join(re.escape(token[1:]) for token in group)})"
        for first, group in itertools.groupby(sorted(tokens), key=lambda token: token[0])
    ]
    return re.compile("|".join(patterns) or "(?!)")
