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
from envwire.training.tasks import Task

_RESETS_AT_ONCE = {"pure": 1024, "none": 1}
_LIVE_RESETS_AT_ONCE = 16  # Each holds an instance until it is released.


async def openings(env: AsyncEnv, tasks: Iterable[Task]) -> AsyncIterator[tuple[Task, list[Message] | EnvwireError]]:
    """Each task with its messages, or with the error that it kept giving."""
    tasks, size = iter(tasks), _RESETS_AT_ONCE.get(env.spec.branching, _LIVE_RESETS_AT_ONCE)
    while batch := list(itertools.islice(tasks, size)):
        states = await with_retries(env.reset_many, [(task.task, task.seed) for task in batch])
        if env.spec.branching != "pure":  # Releasing is only a hint, so it may fail.
            releases = [env.release(state) for state in states if isinstance(state, State)]
            await asyncio.gather(*releases, return_exceptions=True)
        for task, state in zip(batch, states, strict=True):
            yield task, state if isinstance(state, EnvwireError) else state.observation.messages
