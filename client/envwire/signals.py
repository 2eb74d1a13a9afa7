"""Rewards: named signals, bundled for each step."""

from __future__ import annotations

import enum
from collections.abc import Iterable
from dataclasses import dataclass
from typing import overload


class RewardType(enum.Enum):
    """What a signal judges."""

    OUTCOME = "outcome"
    STEP = "step"
    FORMAT = "format"
    PROCESS = "process"


@dataclass(frozen=True, init=False)
class Signal:
    """One named judgement of a step: a number, feedback, or both."""

    name: str
    reward_type: RewardType
    reward: float | None = None
    weight: float = 1.0
    feedback: str | None = None

    def __init__(
        self,
        name: str,
        reward_type: RewardType,
        reward: float | None = None,
        weight: float = 1.0,
        feedback: str | None = None,
    ) -> None:
        # Environments make these in every step, and a frozen dataclass's own constructor is twice as slow.
        fields = self.__dict__
        fields["name"], fields["reward_type"], fields["reward"] = name, reward_type, reward
        fields["weight"], fields["feedback"] = weight, feedback


@dataclass(frozen=True, init=False)
class SignalBundle:
    """All the signals of one step."""

    signals: tuple[Signal, ...] = ()

    def __init__(self, signals: Iterable[Signal] = ()) -> None:
        self.__dict__["signals"] = tuple(signals)

    @property
    def total(self) -> float:
        """The sum of reward x weight. Signals that only give feedback add nothing."""
        total = 0.0
        for signal in self.signals:
            if signal.reward is not None:
                total += signal.reward * signal.weight
        return total

    def feedback_texts(self) -> tuple[str, ...]:
        return tuple(signal.feedback for signal in self.signals if signal.feedback)

    @overload
    def by_name(self) -> dict[str, Signal]: ...
    @overload
    def by_name(self, name: str) -> Signal | None: ...
    def by_name(self, name: str | None = None) -> dict[str, Signal] | Signal | None:
        """The signal with this name, or None. Without a name, all of them by name."""
        named = {signal.name: signal for signal in self.signals}
        return named if name is None else named.get(name)

    @overload
    def by_type(self) -> dict[RewardType, tuple[Signal, ...]]: ...
    @overload
    def by_type(self, reward_type: RewardType) -> tuple[Signal, ...]: ...
    def by_type(
        self, reward_type: RewardType | None = None
    ) -> dict[RewardType, tuple[Signal, ...]] | tuple[Signal, ...]:
        """The signals of this type. Without a type, all of them by type."""
        if reward_type is None:
            return {signal.reward_type: self.by_type(signal.reward_type) for signal in self.signals}
        return tuple(signal for signal in self.signals if signal.reward_type is reward_type)
