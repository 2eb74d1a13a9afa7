"""Reading a model's reply as a value of one of Gymnasium's spaces. What is ambiguous is never guessed."""

from __future__ import annotations

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from envwire import InvalidRequest
from envwire_adapters.grading.extraction import action_in
from envwire_adapters.gymnasium.observations import as_text

_LONGEST_PROSE = 4096
_LONGEST_NUMBER = 40
_CONCLUSION = re.compile(r"[.!]\s|\n|\b(?:so|therefore)\b")
_REASON = re.compile(r" (?:because|since|towards?|to (?:avoid|reach|get))\b(?:(?!\b(?:but|so|wait)\b)[^.!?\n])*")
_INTEGER = re.compile(r"[-+]?[0-9]{1,20}")
_NUMBER = re.compile(r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[-+]?[0-9]+)?")
_SEPARATORS = re.compile(r"""\\text\w*|<\|[\w ]+\|>|[\s,;:=!*`$"'(){}\[\]]+|\.(?![0-9e])""")
# Words that may stand around an action without changing which one is meant. Any other word, such as "not"
# or the "give" of "I give up", makes a sentence unreadable.
_FILLER = re.compile(
    r"i|ll|m|am|will|would|should|think|let|s|us|me|we|my|the|a|to|is|be|it|now|next|then|ok|okay|please|final"
    r"|best|action|answer|choice|choose|pick|select|take|play|try|go|going|move|moving|head|step|walk|drive"
    r"|push|accelerate|apply|torque|force|cart|car|taxi|passenger|card|with"
)


class ActionReader(ABC):
    """Reads the actions of one space."""

    allowed: str
    """What a reply may be, as a noun phrase."""
    examples: Sequence[str]

    def read(self, reply: str) -> Any:
        """The action that a whole reply gives, or None."""
        action = action_in(reply)
        return None if action is None else self.parse(action)

    @abstractmethod
    def parse(self, text: str) -> Any:
        """The action that an answer names, or None."""


def reader_for(space: spaces.Space[Any], names: Sequence[str] = ()) -> ActionReader:
    """`names` are a Discrete space's actions in order, with synonyms after slashes: "stick/stand"."""
    if isinstance(space, spaces.Discrete):
        return _Choice(space, names)
    if isinstance(space, spaces.Box):
        return _Numbers(space.low, space.high)
    if isinstance(space, spaces.MultiDiscrete):
        return _Numbers(space.start, space.start + (space.nvec - 1))
    if isinstance(space, spaces.MultiBinary):
        return _Numbers(np.zeros(space.shape, space.dtype), np.ones(space.shape, space.dtype))
    if isinstance(space, spaces.Text):
        return _Text(space)
    if isinstance(space, spaces.Dict | spaces.Tuple):
        return _Parts(space)
    raise InvalidRequest(
        f"actions of a {type(space).__name__} space cannot be read from text: register the environment with "
        "an ActionWrapper that takes Discrete, MultiDiscrete, MultiBinary, Box, Text, Tuple or Dict"
    )


class _Choice(ActionReader):
    def __init__(self, space: spaces.Discrete[Any], names: Sequence[str]) -> None:
        self._numbers = range(int(space.start), int(space.start) + int(space.n))
        self._dtype = np.dtype(space.dtype)
        self._by_name = {
            " ".join(_words(synonym)): number
            for number, name in zip(self._numbers, names, strict=False)
            for synonym in name.split("/")
        }
        longest_first = sorted(self._by_name, key=len, reverse=True)
        self._name = re.compile(rf"(?<!\S)({'|'.join(map(re.escape, longest_first)) or '(?!)'})(?!\S)")
        first_names = [name.partition("/")[0] for name in names]
        if names:
            listed = [f"{name} ({number})" for name, number in zip(first_names, self._numbers, strict=True)]
            self.allowed = f"one of {', '.join(listed)}"
        else:
            self.allowed = f"a whole number from {self._numbers[0]} to {self._numbers[-1]}"
        numerals = [str(number) for number in self._numbers[: max(len(names), 16)]]
        self.examples = first_names or numerals
        self._bare = {text: self.parse(text) for text in (*first_names, *numerals)}

    def read(self, reply: str) -> Any:
        return self._bare[reply] if reply in self._bare else super().read(reply)

    def parse(self, text: str) -> Any:
        text = text.strip().lower()
        if len(text) > _LONGEST_PROSE:
            return None
        named, others = self._split(text)
        if not all(map(_INTEGER.fullmatch, others)):
            # Prose may end in a plain conclusion, if nothing before that names another action.
            mentioned = named
            named, others = self._split(_CONCLUSION.split(_REASON.sub("", text))[-1])
            if not all(map(_INTEGER.fullmatch, others)):
                return None
            if not set(mentioned) <= {*named, *map(int, others)}:
                return None
        meant = {*named, *map(int, others)}
        if len(meant) != 1 or len(named) > 1 or len(others) > 1:
            return None
        (number,) = meant
        if number not in self._numbers:
            return None
        return number if self._dtype == np.int64 else self._dtype.type(number)

    def _split(self, text: str) -> tuple[list[int], list[str]]:
        """The actions that `text` names, and its other words that matter."""
        pieces = self._name.split(" ".join(_words(text)))
        return [self._by_name[name] for name in pieces[1::2]], _without_filler(" ".join(pieces[::2]).split())


class _Numbers(ActionReader):
    def __init__(self, low: NDArray[Any], high: NDArray[Any]) -> None:
        self._low, self._high = low, high
        self._whole = low.dtype.kind != "f"
        if self._whole:
            self._bounds = list(zip(map(int, low.flat), map(int, high.flat), strict=True))
        else:
            self._bounds = list(zip(low.flat, high.flat, strict=True))
        ranges = [_range(lowest, highest) for lowest, highest in self._bounds]
        noun = "whole number" if self._whole else "number"
        if low.size == 1:
            self.allowed = f"a {noun} {ranges[0]}"
        else:
            each = f"each {ranges[0]}" if len(set(ranges)) == 1 else f"in this order: {'; '.join(ranges)}"
            rows = f" (shape {as_text(low.shape)}, row by row)" if low.ndim > 1 else ""
            self.allowed = f"a list of {low.size} {noun}s{rows}, {each}"
        self.examples = [
            f"[{', '.join(str(min(max(near, lowest), highest)) for lowest, highest in self._bounds)}]"
            for near in (0, 1, -1)
        ]

    def parse(self, text: str) -> Any:
        if len(text) > _LONGEST_PROSE + _LONGEST_NUMBER * self._low.size:
            return None
        words = _without_filler(_words(text))
        if len(words) != self._low.size:
            return None
        values = self._integers(words) if self._whole else self._reals(words)
        return None if values is None else np.asarray(values, self._low.dtype).reshape(self._low.shape)

    def _integers(self, words: list[str]) -> list[int] | None:
        for word, (lowest, highest) in zip(words, self._bounds, strict=True):
            if not _INTEGER.fullmatch(word) or not lowest <= int(word) <= highest:
                return None
        return [int(word) for word in words]

    def _reals(self, words: list[str]) -> NDArray[Any] | None:
        if not all(len(word) <= _LONGEST_NUMBER and _NUMBER.fullmatch(word) for word in words):
            return None
        # Rounded before it is compared, or 0.7 would be beyond a float32 bound of 0.7.
        with np.errstate(over="ignore"):
            values = np.array([float(word) for word in words], self._low.dtype)
        inside = np.isfinite(values) & (self._low.ravel() <= values) & (values <= self._high.ravel())
        return values if inside.all() else None


class _Text(ActionReader):
    def __init__(self, space: spaces.Text) -> None:
        self._space = space
        characters = "".join(sorted(space.character_set))
        self.allowed = f"{space.min_length} to {space.max_length} characters out of {characters!r}"
        length = min(max(space.min_length, 1), space.max_length)
        self.examples = [character * length for character in characters if character.isalnum()][:4] or [
            characters[-1:] * length
        ]

    def parse(self, text: str) -> Any:
        return next((answer for answer in (text, text.strip()) if answer in self._space), None)


class _Parts(ActionReader):
    """A Dict space as a JSON object, or a Tuple space as a JSON list."""

    def __init__(self, space: spaces.Dict | spaces.Tuple[Any]) -> None:
        self._keyed = isinstance(space, spaces.Dict)
        inner = space.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces)
        self._parts: dict[Any, ActionReader] = {key: reader_for(part) for key, part in inner}
        described = "; ".join(f"{json.dumps(key)} is {part.allowed}" for key, part in self._parts.items())
        self.allowed = f"a JSON {'object' if self._keyed else 'list'} (in which item {described})"
        example = {
            key: part.examples[0] if isinstance(part, _Text) else json.loads(part.examples[0])
            for key, part in self._parts.items()
        }
        self.examples = [json.dumps(example if self._keyed else list(example.values()))]

    def parse(self, text: str) -> Any:
        try:
            given = json.loads(text)
            if not isinstance(given, dict if self._keyed else list) or len(given) != len(self._parts):
                return None
            items = [given[key] if isinstance(given[key], str) else json.dumps(given[key]) for key in self._parts]
        except (ValueError, KeyError, RecursionError):
            return None
        values = {key: part.parse(item) for (key, part), item in zip(self._parts.items(), items, strict=True)}
        if any(value is None for value in values.values()):
            return None
        return values if self._keyed else tuple(values.values())


def _words(text: str) -> list[str]:
    text = text.lower().replace("\N{MINUS SIGN}", "-").replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    return _SEPARATORS.sub(" ", re.sub(r"(?<=[a-z])[-_](?=[a-z])", " ", text)).split()


def _without_filler(words: list[str]) -> list[str]:
    return [word for word in words if not _FILLER.fullmatch(word)]


def _range(lowest: Any, highest: Any) -> str:
    # str() of a NumPy float is the shortest text that reads back as it.
    return "of any size" if lowest == -np.inf and highest == np.inf else f"from {lowest!s} to {highest!s}"
