"""Plays episodes on `AgentExecutionEngine` with a model that takes and gives tokens."""

from __future__ import annotations

import sys
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from envwire.agents.chat import ToolAgent
from envwire.agents.engine import AgentExecutionEngine
from envwire.agents.policy import OutOfTokens, Policy, Reply
from envwire.agents.trajectory import Start, Trajectory
from envwire.conversation import Message, Tool
from envwire.env import AsyncEnv
from envwire.errors import EnvwireError, InvalidRequest, Unavailable
from envwire.state import EnvironmentSpec
from envwire.training.failures import ATTEMPTS, FAILURES, RETRIED
from envwire.training.masks import Sample, Transcript
from envwire.training.scoring import Score
from envwire.training.source import EnvOrAddress, Source
from envwire.training.tasks import Task
from envwire.training.templates import ChatTemplate
from envwire.transport.requests import Request

Generate = Callable[[list[int], int], Awaitable[tuple[Sequence[int], Sequence[float] | None]]]
"""From a context and the most tokens to sample, to the sampled tokens and their logprobs."""


@dataclass(frozen=True)
class Room:
    """The most tokens in each part of a sample. Observations count towards the completion."""

    prompt: int = sys.maxsize
    """For an episode's opening."""
    completion: int = sys.maxsize
    total: int = sys.maxsize


@dataclass(frozen=True)
class Episode:
    samples: list[Sample]
    score: Score
    trajectory: Trajectory
    ran_out: bool
    """Whether the last reply was cut off, or there was no room for another."""

    def logs(self) -> dict[str, float]:
        return self.score.logs() | {"envwire/success": float(bool(self.score.success))}


class Player:
    """It pickles, and event loops may share it."""

    def __init__(self, source: EnvOrAddress, *, max_steps: int | None = None) -> None:
        self._source, self._max_steps = Source(source), max_steps

    async def play(
        self, task: Task, template: ChatTemplate, generate: Generate, room: Room, *, one_sample: bool = False
    ) -> Episode | EnvwireError:
        """An episode that fails is played again from its start. One that keeps failing gives its error."""
        try:
            await self._source.connect()
        except Unavailable as outage:
            return outage
        env = self._source.find(task)
        for _ in range(ATTEMPTS):
            policy, witness = _TokenPolicy(task, env.spec, template, generate, room, one_sample), _Witness(env)
            watched = AsyncEnv(witness, env.spec)
            engine = AgentExecutionEngine(watched, policy, ToolAgent, {"format": None}, max_steps=self._max_steps)
            trajectory = await engine.rollout(Start(task.task, task.seed))
            if (described := trajectory.failure) is None:
                return policy.episode(trajectory, self._source.signals)
            error = policy.error or witness.error or EnvwireError(f"{described}\n{described.traceback}")
            if not isinstance(error, FAILURES):
                raise error
            if not isinstance(failure := error, RETRIED):
                break
        return failure


class _Witness:
    """Passes calls on, and keeps the first error. A trajectory has only its description."""

    def __init__(self, env: AsyncEnv) -> None:
        self._env = env
        self.error: EnvwireError | None = None

    async def run(self, requests: Sequence[Request]) -> None:
        await self._env.send(requests)
        for request in requests:
            if self.error is None and isinstance(request.outcome, EnvwireError):
                self.error = request.outcome


class _TokenPolicy(Policy):
    """For one rollout. It reads only the messages that are new, as earlier ones are tokens already."""

    def __init__(
        self,
        task: Task,
        spec: EnvironmentSpec,
        template: ChatTemplate,
        generate: Generate,
        room: Room,
        one_sample: bool,
    ) -> None:
        self._task, self._spec, self._template, self._generate = task, spec, template, generate
        self._room, self._one_sample = room, one_sample
        self._transcript: Transcript | None = None
        self._seen = 0
        self._ran_out = False
        self.error: Exception | None = None

    async def reply(self, messages: list[Message], tools: Sequence[Tool], max_tokens: int | None) -> Reply:
        try:
            return await self._reply(messages, tools)
        except Exception as error:
            self.error = error
            raise

    async def _reply(self, messages: list[Message], tools: Sequence[Tool]) -> Reply:
        if self._transcript is None:
            self._transcript = self._open(messages, tools)
        else:
            self._transcript.add_observation(messages[self._seen :])
        self._seen = len(messages) + 1  # The reply will follow them.
        prompt, completion = self._transcript.lengths
        most = min(self._room.completion, self._room.total - prompt) - completion
        if most <= 0:
            self._ran_out = True
            raise OutOfTokens
        ids, logprobs = await self._generate(self._transcript.context(), most)
        ids, logprobs = list(ids[:most]), None if logprobs is None else list(logprobs[:most])
        action = self._transcript.add_reply(ids, logprobs)
        self._ran_out = len(ids) == most and ids[-1] not in self._template.stop_ids
        return Reply(action.text, tool_calls=action.tool_calls, response_ids=ids, logprobs=logprobs or [])

    def episode(self, trajectory: Trajectory, signals: Sequence[str]) -> Episode:
        if self._transcript is None:
            raise InvalidRequest(f"task {self._task.task} ends before its first action; leave it out of the data set")
        for turn, step in enumerate(trajectory.steps):
            self._transcript.add_reward(step.reward, turn)
        score = Score.of((step.signals for step in trajectory.steps), signals, trajectory.success)
        return Episode(self._transcript.samples, score, trajectory, self._ran_out)

    def _open(self, messages: list[Message], tools: Sequence[Tool]) -> Transcript:
        # The model sees this opening and not the row's, so it may vary where the environment says that it does.
        if self._spec.deterministic:
            self._task.check(self._spec, messages)
        transcript = Transcript(self._template, self._task.opening(messages), tools, one_sample=self._one_sample)
        length, most = transcript.lengths[0], min(self._room.prompt, self._room.total - 1)
        if length > most:
            raise InvalidRequest(
                f"the prompt of task {self._task.task} has {length} tokens, and the trainer allows {most}; "
                "raise its limit, as a prompt that is cut is another task"
            )
        return transcript
