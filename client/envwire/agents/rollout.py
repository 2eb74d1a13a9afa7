"""One rollout, from its start to its end. Evaluation and every trainer run this loop."""

from __future__ import annotations

import asyncio
import contextlib
import math
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from envwire.agents.base import BaseAgent
from envwire.agents.policy import OutOfTokens, Policy, PolicyUnusable, Reply
from envwire.agents.trajectory import Ending, Failure, Start, Step, Trajectory
from envwire.agents.translation import action_of, text_of
from envwire.conversation import Action, Observation
from envwire.env import AsyncEnv
from envwire.errors import EnvwireError, InvalidRequest, InvalidState, Unauthenticated
from envwire.state import State, StepResult

_RELEASE_SECONDS = 5.0  # It is only a hint, and the server may be gone.
_STALL = 0.25  # The share of a rollout's time from which one step may have been an outage.


@dataclass(frozen=True)
class Rules:
    max_steps: int | None
    max_tokens: int | None
    timeout: float | None
    gamma: float

    def __post_init__(self) -> None:
        for name in ("max_steps", "max_tokens", "timeout"):
            if (limit := getattr(self, name)) is not None and not limit > 0:
                raise InvalidRequest(f"{name} must be above 0, or None for no limit, not {limit}")
        if not 0 <= self.gamma <= 1:
            raise InvalidRequest(f"gamma must be from 0 to 1, not {self.gamma}")


class Rollout:
    def __init__(
        self, env: AsyncEnv, make_agent: Callable[[], BaseAgent], policy: Policy, rules: Rules, start: Start
    ) -> None:
        self._env, self._agent, self._policy, self._rules = env, make_agent(), policy, rules
        self._trajectory = Trajectory(task=start.task, start=start)
        self._tokens_left = rules.max_tokens
        self._acting: Literal["environment", "policy", "agent"] = "environment"  # Whom an exception is blamed on.
        self._step_began, self._slowest_step = time.monotonic(), 0.0
        limits = filter(None, (rules.max_steps, env.spec.max_steps))
        self._announced = {"max_steps": limit} if (limit := min(limits, default=None)) else {}

    async def run(self) -> Trajectory:
        trajectory, began = self._trajectory, time.monotonic()
        try:
            trajectory.ending = await asyncio.wait_for(self._attempt(), self._rules.timeout)
        except asyncio.TimeoutError:
            trajectory.ending = self._out_of_time()
        finally:
            await self._release()
        trajectory.seconds = time.monotonic() - began
        self._settle_rewards()
        return trajectory

    def _out_of_time(self) -> Ending:
        """A policy that kept playing has met a limit, and keeps its score. A stalled server is no judgement of it."""
        self._time_step()
        seconds = self._rules.timeout or 0.0
        if self._trajectory.steps and self._slowest_step < _STALL * seconds:
            return "timeout"
        message = f"the rollout's {seconds:g} s ran out, and one step took {self._slowest_step:.3g} s"
        self._trajectory.failure = Failure("timeout", "TimeoutError", message)
        return "failed"

    def _time_step(self) -> None:
        began, self._step_began = self._step_began, time.monotonic()
        self._slowest_step = max(self._slowest_step, self._step_began - began)

    async def _attempt(self) -> Ending:
        try:
            return await self._play()
        except (PolicyUnusable, Unauthenticated):
            raise
        except Exception as error:
            if isinstance(error, OutOfTokens) and self._trajectory.steps:  # Before that, it is not the model's doing.
                return "max_tokens"
            trace = "" if isinstance(error, EnvwireError | OutOfTokens) else traceback.format_exc()
            self._trajectory.failure = Failure(self._acting, type(error).__name__, str(error), trace)
            return "failed"

    async def _play(self) -> Ending:
        agent, trajectory, start = self._agent, self._trajectory, self._trajectory.start
        state = trajectory.state = start.state or await self._env.reset(start.task, start.seed)
        if state.metadata.is_terminal:
            if start.state:
                raise InvalidState("the episode has ended; start from an earlier state")
            return "terminated"
        self._acting = "agent"
        self._catch_up(state)
        self._acting = "policy"
        policy = self._policy.begin(trajectory)
        while len(trajectory.steps) != self._rules.max_steps:
            self._acting = "agent"
            messages, tools, previous = agent.chat_completions, agent.offered_tools, agent.get_current_state()
            self._acting = "policy"
            self._check_budget()
            reply = await policy.reply(messages, tools, self._tokens_left)
            self._spend(reply)
            self._acting = "agent"
            action = action_of(agent.update_from_model(reply.text, reply=reply))
            step = agent.get_current_state()
            if step is None or (step is previous and step.next_state is not None):  # The agent keeps no steps.
                step = Step()
            self._acting = "environment"
            result = await self._env.step(state, action)
            self._acting = "agent"
            self._record(step, state, reply, action, result)
            self._time_step()
            state = result.next_state
            if result.done:
                return "terminated" if result.terminated else "truncated"
        return "max_steps"

    def _catch_up(self, state: State) -> None:
        """Take the agent through the episode so far, which for a new one is only its opening."""
        agent = self._agent
        agent.reset()
        self._trajectory.name, self._trajectory.info = agent.trajectory.name, agent.trajectory.info
        first, *later = state.observation.turns()
        earlier = self._trajectory.start.earlier
        known = dict(zip(range(len(later), 0, -1), reversed(earlier), strict=False))  # By the depth they led to.
        self._tell(first, 0.0, False, {} if later else state.metadata.info)
        for turn in later:
            step = known.get(turn.depth) or Step()
            reply = step.model_output or _as_reply(turn.action or "")
            agent.update_from_model(reply.text, reply=reply)
            self._tell(turn, step.reward, False, state.metadata.info if turn is later[-1] else step.info)

    def _tell(self, turn: Observation, reward: float, done: bool, info: dict[str, Any]) -> None:
        self._agent.update_from_env(text_of(turn), reward, done, self._announced | info, turn=turn)

    def _record(self, step: Step, state: State, reply: Reply, action: str | Action, result: StepResult) -> None:
        trajectory, reward, done = self._trajectory, result.rewards.total, result.done
        trajectory.state, trajectory.success = result.next_state, result.success
        trajectory.steps.append(step)
        step.state, step.next_state, step.signals = state, result.next_state, result.rewards
        step.reward, step.done = reward, done
        info = result.info if result.next_state.facts[-1] else {}  # Most steps have none, and need no metadata built.
        step.info.update(info)
        step.model_output, step.model_response = reply, step.model_response or reply.text
        step.prompt_ids, step.response_ids, step.logprobs = reply.prompt_ids, reply.response_ids, reply.logprobs
        step.thought = step.thought or reply.reasoning
        if step.observation is None:
            step.observation = text_of(state.observation)
        if step.action is None:
            step.action = action
        self._tell(result.next_state.observation, reward, done, info)

    def _check_budget(self) -> None:
        if self._tokens_left is not None and self._tokens_left <= 0:
            raise OutOfTokens

    def _spend(self, reply: Reply) -> None:
        if self._tokens_left is not None:
            if reply.response_tokens is None:
                raise PolicyUnusable(
                    "max_tokens needs a policy that counts tokens: return a Reply with response_tokens"
                )
            self._tokens_left -= reply.response_tokens

    async def _release(self) -> None:
        """Free an episode that was left unfinished. A state that the caller gave stays the caller's."""
        state = self._trajectory.state
        if state is None or state is self._trajectory.start.state:
            return
        if self._env.spec.branching != "pure" and not state.metadata.is_terminal:
            with contextlib.suppress(EnvwireError, asyncio.TimeoutError):
                await asyncio.wait_for(self._env.release(state), _RELEASE_SECONDS)

    def _settle_rewards(self) -> None:
        trajectory = self._trajectory
        ahead = math.nan if trajectory.failure else 0.0
        for step in reversed(trajectory.steps):
            ahead = step.mc_return = step.reward + self._rules.gamma * ahead
        if trajectory.failure:
            trajectory.reward = trajectory.success = None
        else:
            trajectory.reward = math.fsum(step.reward for step in trajectory.steps)


def _as_reply(action: str | Action) -> Reply:
    return Reply(action) if isinstance(action, str) else Reply(action.text, tool_calls=action.tool_calls)
