"""Turns typed Python functions into tools."""

from __future__ import annotations

import functools
import inspect
import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar, get_type_hints, overload

import pydantic
from pydantic.json_schema import GenerateJsonSchema

from envwire import InvalidRequest, Tool

Arguments = dict[str, Any]
Function = TypeVar("Function", bound=Callable[..., Any])

_MARK = "envwire_tool"
_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")  # What the model APIs accept.
_CONFIG = pydantic.ConfigDict(extra="forbid", allow_inf_nan=False)
_PROBLEMS_SHOWN = 5


class ToolError(Exception):
    """Raise it in a tool to refuse a call. The policy reads the message, and the episode goes on."""


class BadCall(ToolError):
    """The call does not fit any tool's schema."""


@dataclass(frozen=True)
class Traits:
    name: str | None = None
    terminal: bool = False
    deterministic: bool = True
    calls_per_turn: int | None = None


@dataclass(frozen=True)
class Handler:
    """A tool, and how to answer a call of it."""

    tool: Tool
    run: Callable[[Any, Any, Arguments], Any]
    """Takes the environment, the episode's state and unchecked arguments. Raises `BadCall` for wrong ones."""
    is_async: bool
    traits: Traits


@overload
def tool(function: Function, /) -> Function: ...
@overload
def tool(
    *, name: str | None = None, terminal: bool = False, deterministic: bool = True, calls_per_turn: int | None = None
) -> Callable[[Function], Function]: ...
def tool(function: Any = None, /, **traits: Any) -> Any:
    """Mark a method as a tool, or give a function traits. It can still be called as before.

    A `terminal` tool ends the episode, and its result is the answer. One that is not `deterministic` can give
    another result for the same state and arguments. `calls_per_turn` keeps a slow one within a step's timeout.
    """
    if function is None:
        return functools.partial(tool, **traits)
    setattr(function, _MARK, Traits(**traits))
    return function


@functools.cache
def handlers_in(owner: type) -> tuple[Handler, ...]:
    """For the methods that are marked as tools, in the order of their definition. An override is a tool too."""
    marks = {
        name: getattr(member, _MARK)
        for base in reversed(owner.__mro__)
        for name, member in vars(base).items()
        if hasattr(member, _MARK)
    }
    return tuple(
        _handler(getattr(owner, name), traits, inspect.isfunction(inspect.getattr_static(owner, name)))
        for name, traits in marks.items()
        if callable(getattr(owner, name))
    )


@functools.lru_cache(maxsize=256)  # A live environment asks again for each episode.
def handler_for(function: Callable[..., Any]) -> Handler:
    return _handler(function, getattr(function, _MARK, Traits()), takes_self=False)


def _handler(function: Callable[..., Any], traits: Traits, takes_self: bool) -> Handler:
    if not (inspect.isfunction(function) or inspect.ismethod(function)):
        raise InvalidRequest(f"a tool is a function or method written in Python, not a {type(function).__name__}")
    name = traits.name or function.__name__
    if not _NAME.fullmatch(name):
        raise InvalidRequest(f"{name!r} cannot name a tool: use up to 64 ASCII letters, digits, _ and -")
    parameters = dict(list(inspect.signature(function).parameters.items())[takes_self:])
    takes_state = parameters.pop("state", None) is not None
    try:
        model = _model(name, parameters, get_type_hints(function, include_extras=True))
        schema = model.model_json_schema(schema_generator=_WithoutTitles)
    except (NameError, pydantic.PydanticUserError) as error:
        reason = str(error).splitlines()[0].partition(". ")[0]
        raise InvalidRequest(f"the tool {name!r} has a type that JSON Schema cannot describe: {reason}") from None
    del schema["title"]

    def run(environment: Any, state: Any, arguments: Arguments) -> Any:
        checked = dict(zip(parameters, vars(_validate(model, arguments)).values(), strict=True))
        if takes_state:
            checked["state"] = state
        return function(environment, **checked) if takes_self else function(**checked)

    described = Tool(name, inspect.getdoc(function) or "", schema)
    return Handler(described, run, inspect.iscoroutinefunction(function), traits)


def _model(name: str, parameters: dict[str, inspect.Parameter], types: dict[str, Any]) -> type[pydantic.BaseModel]:
    fields: dict[str, Any] = {}
    for parameter in parameters.values():
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise InvalidRequest(f"the tool {name!r} must take each argument by name, which {parameter} does not")
        if parameter.name not in types:
            raise InvalidRequest(f"the argument {parameter.name!r} of the tool {name!r} needs a type annotation")
        # An alias frees the names that pydantic keeps for itself, such as `schema` and `_id`.
        kind = types[parameter.name]
        aliased: Any = Annotated[kind, pydantic.Field(alias=parameter.name)]
        default = ... if parameter.default is parameter.empty else parameter.default
        fields[f"argument {parameter.name}"] = aliased, default
    return pydantic.create_model(name, __config__=_CONFIG, **fields)


def _validate(model: type[pydantic.BaseModel], arguments: Arguments) -> pydantic.BaseModel:
    try:
        # Strictly and as JSON, to accept what the schema says: text for a date, but not `true` for a number.
        return model.model_validate_json(json.dumps(arguments), strict=True)
    except pydantic.ValidationError as error:
        problems = error.errors(include_url=False, include_input=False)[:_PROBLEMS_SHOWN]
        listed = "; ".join(f"{'.'.join(map(str, one['loc']))[:100] or 'arguments'}: {one['msg']}" for one in problems)
        raise BadCall(f"invalid arguments. {listed}") from None
    except RecursionError:
        raise BadCall("invalid arguments. They are nested too deeply") from None


class _WithoutTitles(GenerateJsonSchema):
    """A title that repeats its argument's name only lengthens the prompt."""

    def field_title_should_be_set(self, schema: object) -> bool:
        return False
