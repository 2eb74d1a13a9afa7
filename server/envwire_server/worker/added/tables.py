"""The form of the option `signals`, in a catalogue or as plain data."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal

import msgspec

from envwire import InvalidRequest, RewardType
from envwire_server.tables import convert

Text = Annotated[str, msgspec.Meta(min_length=1)]

_CONNECTION = ("base_url", "api_key_env", "timeout", "retries", "concurrency")


class JudgeTable(msgspec.Struct):
    base_url: Annotated[str, msgspec.Meta(pattern=r"^https?://[^\s/]+\S*$")]
    model: Text
    api_key_env: Text | None = None
    rubric: Text = "The action is correct, complete and does what the task asks."
    gives: Literal["score", "feedback", "both"] = "score"
    when: Literal["end", "step"] = "end"
    show_hidden: bool = False
    max_characters: Annotated[int, msgspec.Meta(ge=100)] = 32_000
    request: dict[str, Any] = {}
    timeout: Annotated[float, msgspec.Meta(gt=0, le=86_400)] = 120.0
    retries: Annotated[int, msgspec.Meta(ge=0)] = 2
    concurrency: Annotated[int, msgspec.Meta(ge=1, le=1000)] = 64

    def __post_init__(self) -> None:
        if self.show_hidden and self.gives == "feedback":
            raise ValueError("`show_hidden` is for scores: a judge never sees the hidden value as it writes feedback")
        if taken := self.request.keys() & {"model", "messages", "stream"}:
            raise ValueError(f"`request` cannot set {min(taken)!r}")

    def identity(self) -> bytes:
        settings = {key: value for key, value in msgspec.structs.asdict(self).items() if key not in _CONNECTION}
        return msgspec.json.encode(settings, order="sorted")


class SignalTable(msgspec.Struct):
    """With neither `function` nor `judge`, it weighs one of the environment's own signals."""

    weight: float | None = None
    type: RewardType | None = None
    function: Any = None
    deterministic: bool | None = None
    judge: Any = None

    def __post_init__(self) -> None:
        if self.weight is not None and not math.isfinite(self.weight):
            raise ValueError("`weight` must be a finite number")
        if self.function is not None and self.judge is not None:
            raise ValueError("a signal has a `function` or a `judge`, not both")
        if self.function is None and self.deterministic is not None:
            raise ValueError("`deterministic` describes a `function`")
        if not self.is_new and (self.weight is None or self.type is not None):
            raise ValueError("give a `function` or a `judge`, or only a `weight` for a signal of the environment's")

    @property
    def is_new(self) -> bool:
        return self.function is not None or self.judge is not None


def read_tables(signals: object) -> dict[str, SignalTable]:
    if not isinstance(signals, Mapping) or not all(name and isinstance(name, str) for name in signals):
        raise InvalidRequest("`signals` holds a table for each name, as in signals = { format = { weight = 0.5 } }")
    tables = {name: convert(table, SignalTable, f"signals.{name}") for name, table in signals.items()}
    for name, table in tables.items():
        if table.judge is not None:
            table.judge = convert(table.judge, JudgeTable, f"signals.{name}.judge")
    return tables
