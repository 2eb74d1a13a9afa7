"""Many rollouts at once, each at its own pace."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from collections.abc import AsyncGenerator, Callable, Iterable, Mapping
from typing import Any

from envwire.agents.base import BaseAgent
from envwire.agents.chat import ToolAgent
from envwire.agents.function_policy import as_policy
from envwire.agents.loops import awaitable, run_blocking
from envwire.agents.policy import Policy
from envwire.agents.rollout import Rollout, Rules
from envwire.agents.scheduling import as_finished
from envwire.agents.trajectory import Start, Trajectory
from envwire.env import AsyncEnv, Env
from envwire.errors import InvalidRequest
from envwire.state import State

AnyStart = int | State | Start
AnyPolicy = Policy | Callable[..., Any]


class AgentExecutionEngine:
    """Plays an environment with a policy. A rollout that fails is marked, and the others go on."""

    def __init__(
        self,
        env: Env | AsyncEnv,
        policy: AnyPolicy,
        agent_class: Callable[..., BaseAgent] = ToolAgent,
        agent_args: Mapping[str, Any] | None = None,
        *,
        concurrency: int = 256,
        max_steps: int | None = None,
        max_tokens: int | None = None,
        timeout: float | None = None,
        gamma: float = 1.0,
    ) -> None:
        """
        Args:
            policy: A `Policy`, or a function from messages to a str or a `Reply`. A plain function is called
                from up to `concurrency` threads.
            agent_class: Called with `agent_args` for each rollout.
            concurrency: The most rollouts that one `run`, `execute_tasks` or `stream` has under way.
            max_steps: For each rollout, beside the environment's own limit.
            max_tokens: The most that the policy generates in one rollout.
            timeout: Seconds for each rollout. It has failed if one step took over a quarter of them, as in an outage.
            gamma: The discount in each step's `mc_return`.
        """
        if concurrency < 1:
            raise InvalidRequest(f"concurrency must be 1 or more, not {concurrency}")
        self.env, self.policy, self._concurrency = awaitable(env), as_policy(policy, concurrency), concurrency
        self._make_agent = functools.partial(agent_class, **agent_args or {})
        self._rules = Rules(max_steps, max_tokens, timeout, gamma)

    async def rollout(self, start: AnyStart = 0, *, policy: AnyPolicy | None = None) -> Trajectory:
        """One rollout, from a task's number, a `State` or a `Start`. `policy` replaces the engine's for it."""
        chosen = self.policy if policy is None else as_policy(policy, 1)
        return await Rollout(self.env, self._make_agent, chosen, self._rules, _as_start(start)).run()

    def run(self, starts: Iterable[AnyStart], n: int = 1) -> list[Trajectory]:
        """`execute_tasks`, for callers that block."""

        async def execute() -> list[Trajectory]:
            try:
                return await self.execute_tasks(starts, n)
            finally:
                await self.policy.close()

        return run_blocking(execute())

    async def execute_tasks(self, starts: Iterable[AnyStart], n: int = 1) -> list[Trajectory]:
        """A group of `n` rollouts for each start, in one flat list in the order given."""
        finished = {place: trajectory async for place, trajectory in self._numbered(starts, n)}
        return [finished[place] for place in range(len(finished))]

    async def stream(self, starts: Iterable[AnyStart], n: int = 1) -> AsyncGenerator[Trajectory, None]:
        """The same rollouts as they finish. `starts` may be endless. Closing this stops those under way."""
        async with contextlib.aclosing(self._numbered(starts, n)) as numbered:
            async for _, trajectory in numbered:
                yield trajectory

    def _numbered(self, starts: Iterable[AnyStart], n: int) -> AsyncGenerator[tuple[int, Trajectory], None]:
        if n < 1:
            raise InvalidRequest(f"n must be 1 or more, not {n}")
        members = (member for start in starts for member in _group(_as_start(start), n))
        return as_finished(map(self.rollout, members), self._concurrency)


def _as_start(start: AnyStart) -> Start:
    if isinstance(start, State):
        return Start(start.metadata.task, state=start)
    if isinstance(start, Start):
        return start
    if not hasattr(start, "__index__"):
        raise InvalidRequest(f"a rollout starts from a task's number, a State or a Start, not {type(start).__name__}")
    return Start(int(start))


def _group(start: Start, n: int) -> list[Start]:
    """Its members share the task and the seed, so that their rewards can be compared."""
    return [start, *(dataclasses.replace(start, sample=start.sample + member) for member in range(1, n))]
