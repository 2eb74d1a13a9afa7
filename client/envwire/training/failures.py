"""Which errors are tried again, which leave one sample without a score, and which stop the training."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import TypeVar

from envwire.errors import EnvironmentFailed, EnvwireError, StateLost, Unavailable

Item = TypeVar("Item")
Result = TypeVar("Result")

RETRIED = (EnvironmentFailed, StateLost)
"""Tried `ATTEMPTS` times here. The SDK has retried `Unavailable` by the time that it raises it."""
FAILURES = (*RETRIED, Unavailable)
"""What leaves one sample without a score. Any other error is a mistake in the set-up, and stops the training."""
ATTEMPTS = 3


async def with_retries(
    call_many: Callable[[list[Item]], Awaitable[list[Result | EnvwireError]]], items: list[Item]
) -> list[Result | EnvwireError]:
    """Each item's result or failure. Only those that failed are sent again."""
    outcomes = await call_many(items)
    for _ in range(ATTEMPTS - 1):
        if not (rows := [row for row, outcome in enumerate(outcomes) if isinstance(outcome, RETRIED)]):
            break
        for row, outcome in zip(rows, await call_many([items[row] for row in rows]), strict=True):
            outcomes[row] = outcome
    for outcome in outcomes:
        if isinstance(outcome, EnvwireError) and not isinstance(outcome, FAILURES):
            raise outcome
    return outcomes


def or_raise(outcome: Result | EnvwireError) -> Result:
    """For a trainer that has no way to leave a sample out."""
    if isinstance(outcome, EnvwireError):
        raise outcome
    return outcome
