"""Turns a single-turn environment into try, get feedback, try again."""

from __future__ import annotations

import dataclasses

from envwire import (
    EnvironmentFailed,
    EnvironmentSpec,
    InvalidRequest,
    Observation,
    SignalBundle,
    ToolResult,
    Turn,
    limits,
)

_NEEDS = "`attempts` needs a pure environment that ends after one action and says whether that was a success"


def check_count(attempts: object) -> int:
    if type(attempts) is not int or not 1 <= attempts <= limits.EPISODE_STEPS:
        raise InvalidRequest(f"`attempts` must be a whole number from 1 to {limits.EPISODE_STEPS:,}")
    return attempts


def check_spec(spec: EnvironmentSpec) -> None:
    if spec.branching != "pure":
        raise InvalidRequest(f"{_NEEDS}; this is a LiveEnvironment")
    if spec.max_steps not in (1, None):
        raise InvalidRequest(f"{_NEEDS}; this one has up to {spec.max_steps} steps")


def check_turn(turn: Turn) -> None:
    """What a spec does not tell."""
    if not turn.done:
        raise InvalidRequest(f"{_NEEDS}; this one went on")
    if turn.success is None:
        raise EnvironmentFailed(f"{_NEEDS}; this one left TimeStep.success as None")


def unpaid(rewards: SignalBundle) -> SignalBundle:
    """Only the last attempt counts, so an earlier failure can neither be farmed nor dodge a penalty."""
    return SignalBundle(dataclasses.replace(signal, weight=0.0) for signal in rewards.signals)


def invitation(turn: Turn, rewards: SignalBundle, left: int) -> Observation:
    """It stands in for the environment's own last observation, which may tell the solution."""
    again = f"Try again. You have {left} attempt{'s' if left > 1 else ''} left."
    text = "\n\n".join(("That is not right.", *rewards.feedback_texts(), again))
    # Chat APIs refuse a conversation in which a tool call has no result.
    results = tuple(ToolResult(call.id, call.name, "Not accepted.") for call in turn.action.tool_calls)
    return Observation(text, tool_results=results)
