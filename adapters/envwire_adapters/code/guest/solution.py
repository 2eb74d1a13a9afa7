"""The process that runs the solution. Nothing here is trusted: the solution can change all of it."""

from __future__ import annotations

import sys

from envwire_adapters.code.guest.channel import Channel

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, BinaryIO, NoReturn

_OPERATIONS: dict[str, Any] = {
    "call": lambda function, arguments, keywords: function(*arguments, **keywords),
    "item": lambda container, key: container[key],
    **{function.__name__: function for function in (getattr, bool, len, iter, next, str)},
}


def serve(incoming: BinaryIO, outgoing: BinaryIO) -> NoReturn:
    """Load the solution, then answer each request with (exception's name, result, operands if they changed)."""
    objects: dict[int, Any] = {}
    numbers: dict[int, int] = {}

    def number_of(value: Any) -> int:
        number = numbers.setdefault(id(value), len(numbers))
        objects[number] = value
        return number

    channel = Channel(incoming, outgoing, number_of, objects.__getitem__)
    channel.send(channel.encode(_load(*channel.receive())))
    while True:
        operation, *operands = channel.receive()
        before = channel.encode(operands)
        try:
            result = _OPERATIONS[operation](*operands)
            reply = channel.encode((None, result, None if channel.encode(operands) == before else operands))
        except Exception as error:
            builtin = next(kind for kind in type(error).__mro__ if kind.__module__ == "builtins")
            reply = channel.encode((builtin.__name__, None, None))
        channel.send(reply)


def _load(prelude: str, readings: list[str], names: list[str]) -> list[Any] | str:
    """What has these names in the first reading that compiles, or what is wrong."""
    module = sys.modules["solution"] = type(sys)("solution")
    try:
        exec(compile(prelude, "prelude", "exec", dont_inherit=True), vars(module))
        exec(_first_valid(readings), vars(module))
        return [getattr(module, name) for name in names]
    except SyntaxError as error:
        return f"{type(error).__name__}: {error.msg}, at `{(error.text or '').strip()}`"
    except Exception as error:
        return f"{type(error).__name__}: {error}"


def _first_valid(readings: list[str]) -> Any:
    errors = []
    for reading in readings:
        try:
            return compile(reading, "solution", "exec", dont_inherit=True)
        except SyntaxError as error:
            errors.append(error)
    raise errors[0]
