"""What the rollout engine adds to a policy's own time."""

from __future__ import annotations

import asyncio
import time
from dataclasses import dataclass

from benchmarks.systems.envwire import only_env
from benchmarks.trial import Stage, Tally
from benchmarks.workloads import Echo
from envwire.agents import AgentExecutionEngine
from envwire.conversation import Message


@dataclass(frozen=True)
class Rollouts:
    """So many rollouts at once through the default agent, on the blocking client."""

    count: int
    steps: int = Echo.steps
    think: float = 0.0
    """Seconds that the policy takes for each reply."""
    blocking: bool = False
    """Whether the policy is a plain function."""

    def __call__(self, stage: Stage) -> Tally:
        policy = self._answer_blocking if self.blocking else self._answer
        with only_env(stage.address) as env:
            AgentExecutionEngine(env, policy, max_steps=1).run([0])
            engine = AgentExecutionEngine(env, policy, concurrency=self.count, max_steps=self.steps)
            with stage.window():
                began = time.perf_counter()
                trajectories = engine.run(range(self.count))
                seconds = time.perf_counter() - began
        tally = Tally(steps=sum(len(trajectory.steps) for trajectory in trajectories))
        tally.errors = [str(trajectory.failure) for trajectory in trajectories if trajectory.failure]
        if self.think:
            tally.figures["of_ideal"] = seconds / (self.steps * self.think)
        return tally

    async def _answer(self, messages: list[Message]) -> str:
        if self.think:
            await asyncio.sleep(self.think)
        return Echo.actions[0]

    def _answer_blocking(self, messages: list[Message]) -> str:
        if self.think:
            time.sleep(self.think)
        return Echo.actions[0]
