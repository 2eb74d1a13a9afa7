"""An environment's class in the worker, called as OpenEnv's own server calls it."""

from __future__ import annotations

import contextlib
import functools
import inspect
import pkgutil
import typing
from typing import Any

import pydantic
from openenv.core import env_server

from envwire import Action, InvalidRequest, TimeStep, hints, plugins
from envwire_adapters.identities import by_content
from envwire_adapters.openenv.actions import BadAction
from envwire_adapters.openenv.environment import OPTIONS, AsyncOpenEnv, BaseOpenEnv, Fields
from envwire_adapters.toolbox.turn import settled

_signature = functools.cache(inspect.signature)


def create(name: str, options: dict[str, Any]) -> BaseOpenEnv:
    kind = _find_class(name)
    is_async = _overrides(kind, "reset_async") or _overrides(kind, "step_async")
    return (AsyncLocal if is_async else PlainLocal)(kind, **options)


class Local(BaseOpenEnv):
    def __init__(self, kind: Any, /, *, action: str | None = None, allow_code: bool = False, **options: Any) -> None:
        self._own_options = {name: options.pop(name) for name in OPTIONS & options.keys()}
        super().__init__(**self._own_options)
        self._kind, self._options, self._action_name, self._allows_code = kind, options, action, allow_code
        self._reset_name = "reset_async" if _overrides(kind, "reset_async") else "reset"
        self._env: Any = None

    def inspect_class(self, listing: Fields | None = None) -> None:
        self._action_type = env_server.CallToolAction if listing else self._find_action_type()
        self.learn(self._action_type.model_json_schema(), listing)
        arguments = [self._format.properties, *(tool.parameters.get("properties", ()) for tool in self.tools)]
        if any("code" in names for names in arguments) and self._allows_code is not True:
            raise InvalidRequest(
                "its actions hold `code`, which it may run with no sandbox. Start its server in a container and give "
                "the URL, or pass allow_code=true if it runs none or this pool is in a container"
            )
        named = [*self._reset_options, *filter(None, [self._task_argument])]
        if refused := [name for name in named if not self._reset_takes(name)]:
            raise hints.unknown("argument of reset", refused[0], list(self._reset_parameters())[1:])

    def identity(self) -> object:
        options = by_content(self._options | self._own_options)
        return [self._kind.__module__, self._kind.__qualname__, self._format.schema, options]

    def start(self, task: int, seed: int) -> Any:
        arguments = {name: value for name, value in self.reset_arguments(task, seed).items() if self._reset_takes(name)}
        return getattr(self._env, self._reset_name)(**arguments)

    def validated(self, action: dict[str, Any]) -> Any:
        try:
            return self._action_type.model_validate(action)
        except pydantic.ValidationError as error:
            problem = error.errors()[0]
            raise BadAction(f"{'.'.join(map(str, problem['loc']))[:200]}: {problem['msg']}") from None

    def _reset_parameters(self) -> Any:
        return _signature(getattr(self._kind, self._reset_name)).parameters

    def _reset_takes(self, name: str) -> bool:
        parameters = self._reset_parameters()
        return name in parameters or any(one.kind is one.VAR_KEYWORD for one in parameters.values())

    def _find_action_type(self) -> Any:
        if self._action_name is not None:
            candidates = [plugins.load_attribute(self._action_name)]
        else:
            candidates = [one for base in self._kind.__orig_bases__ for one in typing.get_args(base)]
            with contextlib.suppress(NameError):
                candidates += typing.get_type_hints(self._kind.step).values()
        for one in candidates:
            if isinstance(one, type) and issubclass(one, env_server.Action) and one is not env_server.Action:
                return one
        raise InvalidRequest("its class of actions is not known; name it as in action='my_module:MyAction'")


class PlainLocal(Local):
    def setup(self) -> None:
        plugins.check_options(self._kind, self._options, OPTIONS)
        self.inspect_class()

    def reset(self, task: int, seed: int) -> TimeStep[None]:
        self._env = self._kind(**self._options)
        return self.opening(_fields_of(self.start(task, seed)))

    def step(self, action: Action) -> TimeStep[None]:
        try:
            move = self.validated(self._format.read(action.text))
        except BadAction as mistake:
            return self.refusal(mistake)
        return self.result(_fields_of(self._env.step(move)))

    def close(self) -> None:
        if self._env is not None:
            self._env.close()


class AsyncLocal(Local, AsyncOpenEnv):
    _resources: contextlib.AsyncExitStack | None = None

    async def setup(self) -> None:
        plugins.check_options(self._kind, self._options, OPTIONS)
        listing = None
        if issubclass(self._kind, env_server.MCPEnvironment):
            with contextlib.closing(self._kind(**self._options)) as env:
                listing = _fields_of(await env.step_async(env_server.ListToolsAction()))
        self.inspect_class(listing)

    async def reset(self, task: int, seed: int) -> TimeStep[None]:
        self._resources = contextlib.AsyncExitStack()
        self._env = self._resources.enter_context(contextlib.closing(self._kind(**self._options)))
        if self.tools:
            await self._resources.enter_async_context(self._env.mcp_session())
        return self.opening(_fields_of(await settled(self.start(task, seed))))

    async def send(self, action: dict[str, Any]) -> Fields:
        return _fields_of(await self._env.step_async(self.validated(action)))

    async def close(self) -> None:
        if self._resources is not None:
            await self._resources.aclose()


@functools.cache
def _find_class(name: str) -> Any:
    """A package keeps its class in `server/*environment*.py`, as `openenv init` lays it out."""
    if ":" in name:
        found = [plugins.load_attribute(name)]
    else:
        server = plugins.load_module(f"{name.replace('-', '_')}.server")
        files = [one.name for one in pkgutil.iter_modules(getattr(server, "__path__", ())) if "environment" in one.name]
        modules = [plugins.load_module(f"{server.__name__}.{file}") for file in files]
        found = [one for module in modules for one in vars(module).values() if inspect.getmodule(one) is module]
    classes = [one for one in found if isinstance(one, type) and issubclass(one, env_server.Environment)]
    if len(classes) != 1:
        raise InvalidRequest("the id must name one subclass of OpenEnv's Environment, as in openenv/my_module:MyEnv")
    return classes[0]


def _overrides(kind: Any, method: str) -> bool:
    return getattr(kind, method) is not getattr(env_server.Environment, method)


def _fields_of(observation: Any) -> Fields:
    fields: Fields = observation.model_dump(mode="json")
    return fields | {"reward": observation.reward}  # As JSON, a reward of NaN would pass for no reward.
