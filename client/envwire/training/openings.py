"""The first messages of many tasks."""

from __future__ import annotations

import asyncio
import itertools
from collections.abc import AsyncIterator, Iterable

from envwire.conversation import Message
from envwire.env import AsyncEnv
from envwire.errors import EnvwireError
from envwire.state import State
from envwire.training.failures import with_retries

_RESETS_AT_ONCE = {"pure": 1024, "none": 1}
_LIVE_RESETS_AT_ONCE = 16  # Each holds an instance until it is released.


async def openings(
    env: AsyncEnv, starts: Iterable[tuple[int, int]]
) -> AsyncIterator[tuple[tuple[int, int], list[Message] | EnvwireError]]:
    """Each task and seed with its messages, or with the error that it kept giving."""
    starts, size = iter(starts), _RESETS_AT_ONCE.get(env.spec.branching, _LIVE_RESETS_AT_ONCE)
    while batch := list(itertools.islice(starts, size)):
        states = await with_retries(env.reset_many, batch)
        if env.spec.branching != "pure":  # Releasing is only a hint, so it may fail.
            releases = [env.release(state) for state in states if isinstance(state, State)]
            await asyncio.gather(*releases, return_exceptions=True)
        for start, state in zip(batch, states, strict=True):
            yield start, state if isinstance(state, EnvwireError) else state.observation.messages
