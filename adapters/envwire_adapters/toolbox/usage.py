"""Counts an episode's tool calls, and scores how they were used."""

from __future__ import annotations

import hashlib
from typing import TypedDict

from envwire import RewardType, Signal

MONITORS = ("tool_validity", "tool_efficiency")


class Usage(TypedDict):
    turns: int
    calls: int
    valid: int
    outcomes: list[bytes]
    """A hash of each different call that worked, with its result."""


def no_usage() -> Usage:
    return {"turns": 0, "calls": 0, "valid": 0, "outcomes": []}


def count_call(usage: Usage, *, valid: bool, outcome: str | None) -> None:
    usage["calls"] += 1
    usage["valid"] += valid
    if outcome is not None:
        digest = hashlib.blake2b(outcome.encode(), digest_size=8).digest()
        if digest not in usage["outcomes"]:
            usage["outcomes"].append(digest)


def monitors(usage: Usage) -> list[Signal]:
    """Given once, at the end. Were they given for each turn, a weight would pay the policy to keep calling."""
    calls = usage["calls"]
    shares = (usage["valid"] / calls, len(usage["outcomes"]) / calls) if calls else (1.0, 1.0)
    return [Signal(name, RewardType.PROCESS, share, weight=0.0) for name, share in zip(MONITORS, shares, strict=True)]
