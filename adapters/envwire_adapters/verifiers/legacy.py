"""Environments for verifiers 0.3: a module with `load_environment`."""

from __future__ import annotations

import functools
import hashlib
import inspect
import signal as process_signals
from collections import Counter
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from types import ModuleType
from typing import Any

import verifiers as vf
from verifiers.envs.env_group import EnvGroupRubric
from verifiers.types import Response, ResponseMessage, ToolCall

from envwire import EnvironmentFailed, InvalidRequest, Signal, SignalBundle, TimeStep, Tool, plugins
from envwire_adapters import chat
from envwire_adapters.toolbox.turn import settled
from envwire_adapters.verifiers import xml_fields
from envwire_adapters.verifiers.rollout import RolloutEnvironment, signal

_SUMS = (vf.Rubric.score_rollout, vf.RubricGroup.score_rollout, EnvGroupRubric.score_rollout)
_TOTAL = "reward"
_Scores = list[Signal | Exception]
_scores = ContextVar[_Scores]("scores")
"""What the running episode's reward functions gave. An environment may also consult its rubric between turns."""


class LegacyEnvironment(RolloutEnvironment):
    def __init__(
        self,
        module: ModuleType,
        /,
        *,
        eval_dataset: bool = False,
        tool_format: str = "auto",
        branching: Any = "replay",
        deterministic: bool = True,
        **options: Any,
    ) -> None:
        super().__init__(tool_format, branching, deterministic)
        self._module, self._options, self._uses_eval_dataset = module, options, eval_dataset

    def setup(self) -> None:
        self._env = env = _load(self._module.load_environment, self._options)
        self._rows = env.build_eval_dataset() if self._uses_eval_dataset else env.build_dataset()
        if not self._rows:
            which, fix = ("evaluation", "false") if self._uses_eval_dataset else ("training", "true")
            raise InvalidRequest(f"it has no {which} tasks; try the option eval_dataset={fix}")
        self.num_tasks = len(self._rows)
        if getattr(type(env), "max_turns_reached", None) is vf.MultiTurnEnv.max_turns_reached and env.max_turns > 0:
            self.max_steps = env.max_turns
        self.tools = _read_tools(env.tool_defs)
        rubrics = list(dict.fromkeys(_rubrics_in(env.rubric)))
        self._is_a_sum = all(type(rubric).score_rollout in _SUMS for rubric in rubrics)
        self.signals = _record_scores(rubrics, taken=[] if self._is_a_sum else [_TOTAL])
        self.deterministic &= not any(isinstance(rubric, vf.JudgeRubric) for rubric in rubrics)

    def identity(self) -> object:
        rows = hashlib.sha256()
        for batch in self._rows.with_format("arrow").iter(1000):
            rows.update(repr(batch.to_pylist()).encode())
        return [self._module.__name__, rows.hexdigest(), plugins.telling(self._options), self._tool_format]

    async def play(self, task: int) -> TimeStep[None]:
        scores: _Scores = []
        _scores.set(scores)
        state = await self._env.rollout(self._rows[task], _Policy(self, scores), "policy", {})
        try:
            error = state.get("error")
            # An environment's `stop_errors` may end an episode at the policy's bad call.
            if error and (not isinstance(error, vf.ToolError) or isinstance(error.__cause__, vf.InfraError)):
                raise error
            signals = await self._score(state, scores)
        finally:
            await self._env.rubric.cleanup(state)
        cut, info = bool(state["is_truncated"]), {"stop_condition": state.get("stop_condition")}
        return TimeStep("", rewards=SignalBundle(signals), terminated=not cut, truncated=cut, info=info)

    async def _score(self, state: Any, recorded: _Scores) -> list[Signal]:
        _take(recorded)
        await self._env.rubric.score_rollout(state)
        scores = _take(recorded)
        if self._is_a_sum:
            return scores
        return [signal(_TOTAL, state["reward"], 1.0), *(signal(score.name, score.reward, 0.0) for score in scores)]


@vf.Client.register
class _Policy:
    """Stands where the client of a model would."""

    def __init__(self, episode: RolloutEnvironment, scores: _Scores) -> None:
        self._episode, self._scores = episode, scores
        self._asked: list[Any] | None = None

    async def get_response(self, prompt: list[Any], tools: list[Any] | None, **_: Any) -> Any:
        _take(self._scores)
        seen = 0 if self._asked is None else len(self._asked) + 1
        if self._asked is not None and (prompt[: seen - 1] != self._asked or len(prompt) < seen):
            raise EnvironmentFailed("the environment rewrites its conversation, and an episode's can only grow")
        self._asked = list(prompt)
        reply = await self._episode.ask(prompt[seen:], _read_tools(tools))
        _scores.set(self._scores)  # This is another call's task.
        calls = [ToolCall(id=call.id, name=call.name, arguments=chat.arguments_json(call)) for call in reply.calls]
        finish = "tool_calls" if calls else "stop"
        message = ResponseMessage(
            content=reply.text, tool_calls=calls or None, finish_reason=finish, is_truncated=False
        )
        return Response(id="", created=0, model="policy", message=message)


def _load(load_environment: Callable[..., Any], options: dict[str, Any]) -> Any:
    plugins.check_options(load_environment, options)
    vf.XMLParser.parse = xml_fields.parse
    handlers = {kind: process_signals.getsignal(kind) for kind in (process_signals.SIGINT, process_signals.SIGTERM)}
    try:
        env = load_environment(**options)
    finally:
        for kind, handler in handlers.items():  # Each environment's constructor takes these over.
            process_signals.signal(kind, handler)
    if not isinstance(env, vf.Environment):
        raise InvalidRequest(f"load_environment must return a verifiers Environment, not {type(env).__name__}")
    members = [env]
    for member in members:
        member.timeout_seconds = None  # It would count the policy's time, and score what it cut off.
        if isinstance(member, vf.ToolEnv):  # It would show a tool's outage to the policy, and score the episode.
            member.stop_errors = [*member.stop_errors, vf.InfraError]
        members += member.envs if isinstance(member, vf.EnvGroup) else []
    return env


def _rubrics_in(rubric: Any) -> Iterator[Any]:
    yield rubric
    routed = [env.rubric for env in rubric.env_map.values()] if isinstance(rubric, EnvGroupRubric) else []
    for member in getattr(rubric, "rubrics", routed):
        yield from _rubrics_in(member)


def _record_scores(rubrics: list[Any], taken: list[str]) -> list[str]:
    """Make every reward function report its score or its exception. Returns the signals' names."""
    names, uses = list(taken), Counter(taken)
    for rubric in rubrics:
        if not rubric.funcs and type(rubric).score_rollout is vf.Rubric.score_rollout:
            rubric.score_rollout = rubric.dummy_score_rollout  # An empty rubric would fail an assertion.
        recording = []
        for function, weight in zip(rubric.funcs, rubric.weights, strict=True):
            name = function.__name__
            if rubric._is_group_func(function):
                raise InvalidRequest(f"its reward {name!r} compares a group of rollouts, and an episode has only one")
            if getattr(function, "__qualname__", None) == "MathRubric.correct_answer":
                from envwire_adapters.verifiers import math_rubric  # SymPy is slow to import.

                function = math_rubric.correct_answer_of(function.__self__)
            uses[name] += 1
            names.append(name if uses[name] == 1 else f"{name}_{uses[name]}")
            recording.append(_recording(function, names[-1], weight))
        rubric.funcs = recording
    return names


def _recording(function: Any, name: str, weight: float) -> Callable[..., Any]:
    @functools.wraps(function)
    async def record(**arguments: Any) -> float:
        try:
            score = float(await settled(function(**arguments)))
        except Exception as error:  # The library would log its message and go on with a score of 0.
            _scores.get().append(error)
            return 0.0
        _scores.get().append(signal(name, score, weight))
        return score

    record.__signature__ = inspect.signature(function)  # type: ignore[attr-defined]
    return record


def _take(scores: _Scores) -> list[Signal]:
    """Empties the list, or raises the first exception in it."""
    signals = []
    while scores:
        if isinstance(score := scores.pop(0), Exception):
            raise score
        signals.append(score)
    return signals


def _read_tools(tools: list[Any] | None) -> tuple[Tool, ...]:
    return tuple(Tool(tool.name, tool.description, tool.parameters) for tool in tools or ())
