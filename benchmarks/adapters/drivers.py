"""The same steps of the same episodes, in the library alone and through a server. The first round is not timed."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence

import uvloop

from benchmarks.adapters.cases import Case, Steps
from benchmarks.trial import Stage, Tally
from envwire import AsyncClient, AsyncEnv

EPISODES = 256


def plain_loop(case: Case, stage: Stage) -> Tally:
    async def drive() -> None:
        episodes = [case.in_library(case, seed) for seed in range(EPISODES)]

        async def play(rounds: int) -> None:
            for episode in episodes * rounds:
                await anext(episode)

        await play(1)
        with stage.window():
            await play(case.rounds)

    uvloop.run(drive())
    return Tally(EPISODES * case.rounds)


def served(case: Case, stage: Stage) -> Tally:
    async def play(episodes: Sequence[Steps], rounds: int) -> None:
        async def follow(episode: Steps) -> None:
            for _ in range(rounds):
                await anext(episode)

        await asyncio.gather(*map(follow, episodes))

    async def drive() -> None:
        async with AsyncClient(stage.address) as client:
            env = await client.env("it")
            episodes = [_in_envwire(env, case, seed) for seed in range(EPISODES)]
            await play(episodes, 1)
            with stage.window():
                await play(episodes, case.rounds)

    uvloop.run(drive())
    return Tally(EPISODES * case.rounds)


async def _in_envwire(env: AsyncEnv, case: Case, seed: int) -> Steps:
    if case.is_one_turn:
        for task in case.tasks(seed, env.spec.num_tasks or 1):
            yield await env.score(task, case.action)
    else:
        state = await env.reset(seed=seed)
        while True:
            yield (state := (await env.step(state, case.action)).next_state)
