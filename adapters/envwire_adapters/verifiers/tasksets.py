"""Task sets for `verifiers.v1`. The library's `Env.run` plays the episode, with the policy as its one agent."""

from __future__ import annotations

import contextlib
import hashlib
import inspect
import itertools
import sys
from collections.abc import Sequence
from types import ModuleType
from typing import Any

import pydantic
import verifiers.v1 as vf
from verifiers.v1.configs.agent import agent_config_fields
from verifiers.v1.session import hook_boundary
from verifiers.v1.utils.decorators import discover_decorated

from envwire import EnvironmentFailed, InvalidRequest, SignalBundle, TimeStep, plugins
from envwire_adapters.verifiers.agent import Agent
from envwire_adapters.verifiers.rollout import RolloutEnvironment, signal
from envwire_adapters.verifiers.toolsets import Toolsets, needs_own_runtime

_TASKS_OF_AN_ENDLESS_SET = 1000
_TOKEN_LIMITS = ("max_input_tokens", "max_output_tokens", "max_total_tokens")


class TasksetEnvironment(RolloutEnvironment):
    def __init__(
        self,
        module: ModuleType,
        /,
        *,
        env: dict[str, Any] | None = None,
        num_tasks: int | None = None,
        tool_format: str = "auto",
        branching: Any = "replay",
        deterministic: bool = True,
        **options: Any,
    ) -> None:
        super().__init__(tool_format, branching, deterministic)
        self._module, self._options, self._env_options, self._most_tasks = module, options, env or {}, num_tasks

    async def setup(self) -> None:
        if self._most_tasks is not None and (type(self._most_tasks) is not int or self._most_tasks < 1):
            raise InvalidRequest("the option 'num_tasks' must be a whole number from 1 up")
        self._env = env = _load(self._module, self._options, self._env_options)
        count = self._most_tasks or (_TASKS_OF_AN_ENDLESS_SET if env.taskset.INFINITE else None)
        self._tasks = list(itertools.islice(env.taskset, count))
        if not self._tasks:
            raise InvalidRequest("the task set has no tasks")
        self._role, self._agent_config = _only_agent(env)
        shared = env.taskset.toolsets(env.taskset.config)
        kinds = {(type(task), id(task.config), task.data.image): task for task in self._tasks}.values()
        for task in kinds:
            if obstacle := _obstacle(task, shared):
                raise InvalidRequest(f"{obstacle}, and envwire plays task sets in its workers, as a plain chat")
        self.num_tasks, self.max_steps = len(self._tasks), self._agent_config.max_turns
        self.signals = _signal_names(env, list(kinds))
        self.deterministic &= not any(task.config.judges for task in kinds)
        self._toolsets, self._owner = Toolsets(), self
        await self._toolsets.open(shared)
        await env.start()

    def identity(self) -> object:
        tasks = hashlib.sha256("".join(task.hash for task in self._tasks).encode()).hexdigest()
        return [self._module.__name__, tasks, plugins.telling([self._options, self._env_options]), self._tool_format]

    async def play(self, task: int) -> TimeStep[None]:
        env, chosen = self._env, self._tasks[task]
        agent = Agent(self._role, self._agent_config, self.ask, self._toolsets)
        agents = vf.Agents(env.config, lambda name, config: agent)
        try:
            await env.setup(agents)
            await env.run(chosen, agents)
            if (trace := agent.trace) is None or not trace.ok:
                raise EnvironmentFailed("the environment ended without a sound run of its agent")
            if type(env).finalize is not vf.Env.finalize:
                about = vf.EnvInfo(id=env.config.env_id)
                await env.finalize(chosen, vf.Episode(env=about, task=trace.task, traces=[trace]))
        except vf.RolloutError as error:  # It says only in which stage its cause was raised.
            raise error.__cause__ or error from None
        if unscored := [name for name, reward in trace.rewards.items() if reward is None]:
            raise EnvironmentFailed(f"the reward {unscored[0]!r} got no score")
        metrics = {name: value for name, value in trace.metrics.items() if name not in trace.rewards}
        signals = [signal(name, reward.score, reward.weight) for name, reward in trace.rewards.items()]
        signals += [signal(name, value, 0.0) for name, value in metrics.items()]
        cut, info = trace.is_truncated, {"stop_condition": trace.stop_condition}
        return TimeStep("", rewards=SignalBundle(signals), terminated=not cut, truncated=cut, info=info)

    async def close(self) -> None:
        await super().close()
        if self._owner is self:
            async with contextlib.aclosing(self._toolsets):
                await self._env.stop()


def _load(module: ModuleType, options: dict[str, Any], env_options: dict[str, Any]) -> Any:
    name = module.__name__.replace(".", "_").lower()
    sys.modules.setdefault(name, module)  # The library imports task sets only by such names.
    try:
        config = vf.resolve_env_config(env_options | {"taskset": options | {"id": name}})
    except pydantic.ValidationError as error:
        problems = (f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}" for problem in error.errors())
        raise InvalidRequest(f"the options are wrong. {'; '.join(problems)}") from None
    except (AttributeError, TypeError) as error:
        raise InvalidRequest(str(error)) from None
    return vf.load_environment(config)


def _only_agent(env: Any) -> tuple[str, Any]:
    roles = agent_config_fields(env.config)
    if len(roles) > 1:
        raise InvalidRequest(f"it has the agents {', '.join(roles)}, and an episode has one policy")
    [(role, config)] = roles.items()
    harness = env.config.agent_harnesses()[role].id
    if harness != "null" and (config.harness is not None or harness != "bash"):  # Bash is the default of all.
        raise InvalidRequest(f"it needs the harness {harness!r}, and envwire plays task sets as a plain chat")
    if any(getattr(config, limit) for limit in _TOKEN_LIMITS):
        raise InvalidRequest("its agent has a limit on tokens, which envwire does not see; set it in your sampler")
    return role, config


def _obstacle(task: Any, shared: list[Any]) -> str | None:
    scorers = {hook.__name__: hook for hook in _scoring_hooks(task)}
    scorers |= {judge.reward_name: judge.score for judge in task.plugged_judges()}
    for name, scorer in scorers.items():
        runtime = inspect.signature(scorer).parameters.get("runtime")
        if runtime is not None and runtime.default is runtime.empty:
            return f"its score {name!r} needs a runtime"
    if task.NEEDS_CONTAINER or task.data.image:
        return "its tasks need a container"
    if any(map(needs_own_runtime, [*shared, *task.toolsets(task.config)])):
        return "its tools run in a sandbox or at a URL"
    stops = (hook_boundary(stop, allow_trace=True) for stop in task.hooks("stop"))
    if discover_decorated(task, "intercept") or any(boundary is not vf.Trace for boundary in stops):
        return "it intercepts the model's requests or responses"
    return None


def _scoring_hooks(task: Any) -> list[Any]:
    return [*task.hooks("reward"), *task.hooks("metric")]


def _signal_names(env: Any, tasks: list[Any]) -> Sequence[str]:
    """Empty where they show only in play: a hook may return several, and an `Env` or a judge may add its own."""
    hooks = [hook for task in tasks for hook in _scoring_hooks(task)]
    gives_one_each = all(inspect.signature(hook).return_annotation in (float, "float") for hook in hooks)
    is_plain = type(env) is vf.SingleAgentEnv and not any(task.config.judges for task in tasks)
    return list(dict.fromkeys(hook.__name__ for hook in hooks)) if gives_one_each and is_plain else ()
