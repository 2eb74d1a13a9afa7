"""The process that holds the tests and gives the verdict. It never runs the solution's code.

It starts the solution's process before it reads the job from stdin, so the tests are never in that one's memory.
It prints an event on each line as it goes, so that a run that is cut short still tells how far it came.
"""

from __future__ import annotations

import builtins
import marshal
import os
import sys

from envwire_adapters.code.guest.channel import Channel
from envwire_adapters.code.guest.solution import serve

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn

_LONGEST_COMPLAINT = 300


def main() -> None:
    channel = _start_solution()
    tests, test_prelude, prelude, readings, names = marshal.loads(bytes.fromhex(sys.stdin.read()))
    namespace: dict[str, Any] = {"__name__": "tests", "__test__": _Test}
    exec(compile(test_prelude, "prelude", "exec", dont_inherit=True), namespace)
    compiled = compile(tests, "tests", "exec", dont_inherit=True)
    sys.stdout = sys.stderr  # What the tests print is no event.
    _report("started")

    loaded = _exchange(channel, (prelude, readings, names))
    if isinstance(loaded, str):
        _end("unloadable", loaded[:_LONGEST_COMPLAINT])
    for name, value in zip(names, loaded, strict=True):
        namespace[name] = value
        if isinstance(value, _Remote):
            value._is_class = name[0].isupper()
    try:
        exec(compiled, namespace)
    except Exception as error:
        _end("failed", _cause(error))
    _end("finished")


class _Test:
    """Surrounds one test. After a failure the next still runs."""

    def __init__(self, number: int) -> None:
        self._number = number

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        _report(*(("passed", str(self._number)) if error is None else ("failed", _cause(error))))
        return True


class _Remote:
    """An object in the solution's process. It equals only itself, and has no order and no arithmetic.

    Only an instance of a class that the tests name has attributes. Or any result could say yes to `startswith`.
    """

    def __init__(self, channel: Channel, number: int) -> None:
        self._channel, self._number = channel, number
        self._is_class = self._is_instance = False

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        result = self._ask("call", arguments, keywords)
        if self._is_class and isinstance(result, _Remote):
            result._is_instance = True
        return result

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or not (self._is_instance or self._is_class):
            raise AttributeError(name)
        return self._ask("getattr", name)

    def __getitem__(self, key: Any) -> Any:
        return self._ask("item", key)

    def __bool__(self) -> bool:
        return bool(self._ask("bool"))

    def __len__(self) -> int:
        return int(self._ask("len"))

    def __str__(self) -> str:
        return str(self._ask("str"))

    def __iter__(self) -> Any:
        return self._ask("iter")

    def __next__(self) -> Any:
        return self._ask("next")

    def _ask(self, operation: str, *operands: Any) -> Any:
        raised, result, changed = _exchange(self._channel, (operation, self, *operands))
        if raised:
            raise _rebuilt(raised, may_stop=operation == "next")
        if changed and operation == "call":
            (arguments, keywords), (_, new_arguments, new_keywords) = operands, changed
            _update([*arguments, *keywords.values()], [*new_arguments, *new_keywords.values()])
        return result


def _start_solution() -> Channel:
    (requests, to_solution), (from_solution, replies) = os.pipe(), os.pipe()
    if os.fork() == 0:
        try:
            nothing = os.open(os.devnull, os.O_RDWR)
            for descriptor in range(3):
                os.dup2(nothing, descriptor)
            os.close(to_solution)
            os.close(from_solution)
            serve(os.fdopen(requests, "rb"), os.fdopen(replies, "wb"))
        finally:
            os._exit(1)
    os.close(requests)
    os.close(replies)
    remotes: dict[int, _Remote] = {}

    def number_of(value: Any) -> int:
        return value._number if isinstance(value, _Remote) else _end("unsendable", type(value).__name__)

    def object_of(number: int) -> _Remote:
        return remotes.setdefault(number, _Remote(channel, number))

    channel = Channel(os.fdopen(from_solution, "rb"), os.fdopen(to_solution, "wb"), number_of, object_of)
    return channel


def _exchange(channel: Channel, request: tuple[Any, ...]) -> Any:
    encoded = channel.encode(request)
    try:
        channel.send(encoded)
        return channel.receive()
    except Exception:
        _end("stopped")  # No exception, as a test that expects one would pass.


def _rebuilt(name: str, may_stop: bool) -> Exception:
    """Only its built-in type crosses. A `StopIteration` from a call would end a test's `map` early, and pass."""
    kind = getattr(builtins, name)
    if not issubclass(kind, Exception) or name == "ExceptionGroup" or (kind is StopIteration and not may_stop):
        kind = RuntimeError
    error: Exception = kind.__new__(kind)
    error.is_solutions = True  # type: ignore[attr-defined]
    return error


def _update(originals: Any, copies: Any) -> None:
    """Repeat on the tests' own arguments what the solution did to its copies."""
    for original, copy in zip(originals, copies, strict=True):
        if isinstance(original, list) and original != copy:
            original[:] = copy
        elif isinstance(original, dict | set) and original != copy:
            original.clear()
            original.update(copy)


def _cause(error: BaseException) -> str:
    """Never a message, which could quote a test."""
    return type(error).__name__ if hasattr(error, "is_solutions") else ""


def _report(event: str, detail: str = "") -> None:
    os.write(1, f"{event} {' '.join(detail.split())}\n".encode(errors="replace"))


def _end(event: str, detail: str = "") -> NoReturn:
    _report(event, detail)
    os._exit(0)
