"""The `tools` option. It is apart from the toolbox, so that an environment without tools imports none of that."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

from envwire import Environment, InvalidRequest, hints

_OPTIONS = {"tools": (), "tool_format": "auto", "max_turns": 10}


def could_take_tools(factory: Callable[..., object]) -> bool:
    """Whether it is a pure environment's class that has no use of its own for these options."""
    if not (isinstance(factory, type) and issubclass(factory, Environment)):
        return False
    parameters = inspect.signature(factory).parameters.values()
    return not any(one.name in _OPTIONS or one.kind is one.VAR_KEYWORD for one in parameters)


def takes_tools(factory: Callable[..., Environment[Any]], *, submitted: str = "{}") -> Callable[..., Environment[Any]]:
    """Give a question-and-answer environment the options `tools`, `tool_format` and `max_turns`.

    `submitted` is the response that the environment gets for a call of `submit`, with the answer in place of {}.
    """

    @functools.wraps(factory, updated=())
    def create(**options: Any) -> Environment[Any]:
        given = {name: options.pop(name) for name in _OPTIONS if name in options}
        if not given.get("tools"):
            for name in given.keys() - {"tools"}:
                if given[name] != _OPTIONS[name]:
                    raise InvalidRequest(f"the option {name!r} needs the option 'tools', as in tools=['calculator']")
            return factory(**options)
        try:
            from envwire_adapters.toolbox.questions import WithTools
        except ImportError as error:
            raise hints.install("tools", error) from None
        settings: dict[str, Any] = _OPTIONS | given
        return WithTools(factory(**options), submitted, **settings)

    added = [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=value) for name, value in _OPTIONS.items()]
    parameters = sorted([*inspect.signature(factory).parameters.values(), *added], key=lambda one: one.kind)
    vars(create)["__signature__"] = inspect.Signature(parameters)
    return create
