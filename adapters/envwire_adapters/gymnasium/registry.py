"""Finding an id in Gymnasium's registry and making it, with errors that name the fix."""

import inspect
from collections.abc import Mapping
from numbers import Real
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec, load_env_creator

from envwire import InvalidRequest, hints, plugins

Env = gymnasium.Env[Any, Any]

_OPTIONS_OF_EVERY_ID = (
    "disable_env_checker",
    "images",
    "max_episode_steps",
    "render_mode",
    "share_info",
    "unreadable_reward",
)


def names() -> list[str]:
    # Gymnasium keeps withdrawn ids registered, with a function that only raises.
    return [
        spec.id
        for spec in gymnasium.registry.values()
        if not getattr(spec.entry_point, "__name__", "").startswith("_raise_")
    ]


def find_spec(name: str) -> EnvSpec:
    """The registration of `Id-v1`, of the newest `Id`, or of `module:Id-v1` after importing the module."""
    module, _, wanted = name.rpartition(":")
    if module:
        plugins.load_module(module)
    if wanted in gymnasium.registry:
        return gymnasium.registry[wanted]
    versions = [spec for spec in gymnasium.registry.values() if spec.id == f"{wanted}-v{spec.version}"]
    if versions:
        return max(versions, key=lambda spec: spec.version or 0)
    raise InvalidRequest(
        f"{hints.unknown('Gymnasium id', wanted, names())} `envwire list gymnasium` shows them all. "
        "One that a package registers is named gymnasium/package:Id."
    )


def takes(spec: EnvSpec, option: str) -> bool:
    return any(name == option or each.kind is each.VAR_KEYWORD for name, each in _parameters(spec).items())


def check_options(spec: EnvSpec, options: Mapping[str, Any]) -> None:
    """Refuse what the constructor does not take, and what it would misread: to it, "false" is true."""
    parameters = _parameters(spec)
    for name, value in options.items():
        if name in parameters:
            check_kind(name, value, like=parameters[name].default)
        elif not takes(spec, name) and name not in _OPTIONS_OF_EVERY_ID:
            raise hints.unknown("option", name, {*parameters, *_OPTIONS_OF_EVERY_ID})


def check_kind(name: str, value: object, *, like: object) -> None:
    if isinstance(like, bool):
        if value not in (True, False, None):
            raise InvalidRequest(f"option {name!r} must be true or false, not {value!r}")
    elif isinstance(like, Real) and isinstance(value, str):
        raise InvalidRequest(f"option {name!r} must be a number, not {value!r}")


def make(spec: EnvSpec, options: Mapping[str, Any]) -> Env:
    try:
        # The checker only warns, and makes the first step of every instance slow.
        return gymnasium.make(spec, **{"disable_env_checker": True, **options})
    except Exception as error:
        raise _cannot_make(spec, error) from error


def _parameters(spec: EnvSpec) -> Mapping[str, inspect.Parameter]:
    try:
        creator = load_env_creator(spec.entry_point) if isinstance(spec.entry_point, str) else spec.entry_point
    except (ImportError, gymnasium.error.DependencyNotInstalled) as error:
        raise _cannot_make(spec, error) from error
    if creator is None:
        raise InvalidRequest(f"{spec.id} is only a vector environment: register it with an entry_point")
    return inspect.signature(creator).parameters


def _cannot_make(spec: EnvSpec, error: Exception) -> InvalidRequest:
    if isinstance(error, ImportError | gymnasium.error.DependencyNotInstalled):
        return InvalidRequest(f"{spec.id} needs a package that is not installed: {error}")
    # Gymnasium repeats a TypeError with the value of every option, and those may be secret.
    cause = error.__cause__ if isinstance(error, TypeError) and error.__cause__ else error
    return InvalidRequest(f"cannot make {spec.id}; check its options. {type(cause).__name__}: {cause}")
