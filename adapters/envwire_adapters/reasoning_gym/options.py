"""Turns an environment's options into its data set's config."""

from __future__ import annotations

import dataclasses
import difflib
from collections.abc import Mapping
from typing import Any, get_type_hints

import msgspec
from reasoning_gym.factory import DATASETS

from envwire.errors import InvalidRequest

DEFAULT_SEED = 42
"""Left unset, the library would draw another seed in each process."""

_MISDECLARED = {"diff_lb": float, "diff_ub": float, "variables": tuple[str, ...]}
"""Fields whose declared type would refuse the library's own default."""


def config_class(name: str) -> Any:
    if name not in DATASETS:
        near = difflib.get_close_matches(name, DATASETS, n=1)
        guess = f" Did you mean {near[0]!r}?" if near else ""
        raise InvalidRequest(
            f"reasoning_gym has no data set {name!r}.{guess} `envwire list reasoning_gym` shows them all."
        )
    return DATASETS[name][1]


def make_config(name: str, options: Mapping[str, Any]) -> Any:
    """The config, from values as TOML or JSON would hold them: lists for tuples, strings for enums."""
    known = [field.name for field in dataclasses.fields(config_class(name)) if field.init]
    declared = get_type_hints(config_class(name))
    values = {}
    for option, value in options.items():
        if option not in known:
            raise InvalidRequest(
                f"reasoning_gym/{name} has no option {option!r}. The data set takes {', '.join(known)}; "
                "the environment also takes strict, format_weight, tools, tool_format and max_turns."
            )
        kind = _MISDECLARED.get(option, declared[option])
        if (name, option) == ("composite", "datasets"):
            value = _with_part_defaults(value)
        try:
            values[option] = msgspec.convert(value, kind, from_attributes=True)
        except msgspec.ValidationError as error:
            raise InvalidRequest(f"option {option!r} of reasoning_gym/{name} is wrong: {error}") from None
    config = config_class(name)(**values)
    if config.seed is None:
        config.seed = DEFAULT_SEED
    if config.size < 1:
        raise InvalidRequest(f"option 'size' of reasoning_gym/{name} must be 1 or more, not {config.size}")
    if name == "composite":
        config.datasets = [_checked_part(part) for part in config.datasets or ()]
    return config


def _with_part_defaults(parts: Any) -> Any:
    if not isinstance(parts, (list, tuple)):
        return parts
    return [{"weight": 1.0, "config": {}} | part if isinstance(part, dict) else part for part in parts]


def _checked_part(part: Any) -> Any:
    if part.name == "composite":
        raise InvalidRequest("a composite cannot hold another: list all the data sets in one")
    config = make_config(part.name, part.config)
    # Without a seed of its own, a part takes one from the composite's.
    given = {option: getattr(config, option) for option, value in part.config.items() if value is not None}
    return dataclasses.replace(part, config=given)
