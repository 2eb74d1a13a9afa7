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
_MOST_UNSEEN = 16  # Or a loop over large random inputs would keep them all.


def main() -> None:
    channel = _start_solution()
    tests, test_prelude, prelude, readings, names, _Changes.are_shown = marshal.loads(bytes.fromhex(sys.stdin.read()))
    namespace: dict[str, Any] = {"__name__": "tests", "__test__": _Test, "__run__": _run}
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
            namespace[name] = _EntryPoint(channel, value._number)
            namespace[name]._is_class = value._is_class = name[0].isupper()
    try:
        exec(compiled, namespace)
    except Exception as error:
        _end("failed", _cause(error))
    _end("finished")


class _Test:
    """Surrounds one test. After a failure the next still runs."""

    is_spoiled = False
    """The running test has failed, even if it catches the exception."""

    def __init__(self, number: int) -> None:
        self._number = number

    def __enter__(self) -> None:
        _Test.is_spoiled = False

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if error is not None:
            _report("failed", _cause(error))
        elif not _Test.is_spoiled:
            _report("passed", str(self._number))
        return True


class _Changes:
    """What the solution does to its arguments. Unless the tests check those, only the solution sees it."""

    are_shown = False
    _unseen: dict[int, tuple[Any, str, Any]] = {}  # noqa: RUF012
    """By id: an argument, its encoding when the solution got it, and what the solution made of it."""

    @classmethod
    def note(cls, channel: Channel, original: Any, copy: Any) -> None:
        if not isinstance(original, list | dict | set):
            return
        if not cls.are_shown:
            cls._unseen[id(original)] = original, channel.encode(original), copy
            if len(cls._unseen) > _MOST_UNSEEN:
                del cls._unseen[next(iter(cls._unseen))]
        elif isinstance(original, list) and original != copy:
            original[:] = copy
        elif isinstance(original, dict | set) and original != copy:
            original.clear()
            original.update(copy)

    @classmethod
    def as_left(cls, channel: Channel, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> tuple[Any, Any]:
        """Each argument as the solution left it, unless the tests have changed it since."""

        def left(argument: Any) -> Any:
            _, encoded, copy = cls._unseen.get(id(argument), (None, None, None))
            return copy if encoded and encoded == channel.encode(argument) else argument

        return tuple(map(left, arguments)), {name: left(argument) for name, argument in keywords.items()}


class _Unsendable(Exception):
    """Has the name of a type that is not plain data."""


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
        try:
            sent = _Changes.as_left(self._channel, *operands) if operation == "call" else operands
            raised, result, changed = _exchange(self._channel, (operation, self, *sent))
        except _Unsendable as error:
            if operation == "call" and isinstance(self, _EntryPoint):
                _end("unsendable", str(error))
            # The solution chose this object, and must not be able to trade its 0 for an error.
            _Test.is_spoiled = True
            _report("failed")
            raise
        if raised:
            raise _rebuilt(raised, may_stop=operation == "next")
        if changed and operation == "call":
            (arguments, keywords), (_, new_arguments, new_keywords) = operands, changed
            for pair in zip([*arguments, *keywords.values()], [*new_arguments, *new_keywords.values()], strict=True):
                _Changes.note(self._channel, *pair)
        return result


class _EntryPoint(_Remote):
    """What the tests call by name, as opposed to what the solution returns."""


def _run(test_class: type, name: str) -> None:
    """Run a method of a pytest-style class, between its setup and teardown."""
    instance = test_class()
    method = getattr(instance, name)
    _call_hook(test_class, "setup_class", test_class)
    try:
        _call_hook(instance, "setup_method", method)
        try:
            method()
        finally:
            _call_hook(instance, "teardown_method", method)
    finally:
        _call_hook(test_class, "teardown_class", test_class)


def _call_hook(owner: object, name: str, subject: object) -> None:
    """As in pytest, its parameter is optional."""
    if hook := getattr(owner, name, None):
        hook(*[subject][: hook.__code__.co_argcount - hasattr(hook, "__self__")])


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
        if not isinstance(value, _Remote):
            raise _Unsendable(type(value).__name__)
        return value._number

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


def _cause(error: BaseException) -> str:
    """Never a message, which could quote a test."""
    return type(error).__name__ if hasattr(error, "is_solutions") else ""


def _report(event: str, detail: str = "") -> None:
    os.write(1, f"{event} {' '.join(detail.split())}\n".encode(errors="replace"))


def _end(event: str, detail: str = "") -> NoReturn:
    _report(event, detail)
    os._exit(0)
