"""Run a grader on a budget of CPU time and memory, in a forked helper that the kernel stops."""

from __future__ import annotations

import atexit
import fcntl
import functools
import gc
import importlib
import os
import pickle
import resource
import signal
import stat
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from types import CodeType, FunctionType, ModuleType
from typing import Any, NoReturn, TypeVar, cast

import psutil

from envwire.errors import EnvironmentFailed, InvalidRequest

Result = TypeVar("Result")

MEMORY_BYTES = 1 << 30
"""How much one call may allocate."""


class OverBudget(Exception):
    """The function used up its CPU time or its memory."""


def within_budget(function: Callable[..., Result], *args: Any, seconds: float = 1.0) -> Result:
    """Return `function(*args)`, or raise `OverBudget` once it has used `seconds` of CPU time or 1 GiB.

    Waiting and importing are free, so neither load nor a cold start changes the outcome. The call runs in
    another process: its result must pickle, it has none of the caller's sockets and pipes, and no output.

    A function at the top level of a module keeps its helper, which is forked anew when the function's own
    module changes a global that it reads; pass anything else that varies as an argument. Any other callable,
    such as a closure or a method, costs a fork for each call.
    """
    if not seconds > 0:
        raise InvalidRequest(f"a grading budget must be more than 0 seconds, not {seconds!r}")
    name = _top_level_name(function)
    view = _view(cast(FunctionType, function)) if name else None
    helper = _resume(name, view, args, seconds)
    for _ in range(3):
        helper = helper or _Helper(function, view, args, seconds)
        try:
            reply = helper.connection.recv_bytes()
        except (EOFError, OSError):
            if helper.stop() == -signal.SIGPROF:
                raise OverBudget(f"used more than {seconds:g} s of CPU time") from None
            helper = None  # Not the answer's doing, as far as anyone can tell.
            continue
        except BaseException:
            helper.stop()
            raise
        if name:
            _idle.setdefault(name, []).append(helper)
        else:
            helper.stop()
        result, error = pickle.loads(reply)
        if error is not None:
            raise error
        return cast(Result, result)
    raise EnvironmentFailed("the grader's process keeps dying: it crashes, or something else kills it")


class _Helper:
    """A forked process that makes one call from inherited memory, then those that it is sent."""

    def __init__(self, function: Callable[..., Any], view: object, args: tuple[Any, ...], seconds: float) -> None:
        self.function = function  # Held so that no other function takes its id, which is in the view.
        self.view = view
        self.connection, far_end = Pipe()
        far_lifeline, self.lifeline = Pipe(duplex=False)
        with far_end, far_lifeline:
            with _fork_lock(os.getpid()):
                self.pid = os.fork()
            if self.pid == 0:
                self.disconnect()
                _serve(far_end, far_lifeline, function, args, seconds)
        _running.add(self)

    def disconnect(self) -> None:
        self.connection.close()
        self.lifeline.close()

    def stop(self) -> int | None:
        """End the process, and give its exit code unless the caller's program has taken that."""
        _running.discard(self)
        try:
            pid, status = os.waitpid(self.pid, os.WNOHANG)
            if pid == 0:
                os.kill(self.pid, signal.SIGKILL)
                _, status = os.waitpid(self.pid, 0)
            return os.waitstatus_to_exitcode(status)
        except (ChildProcessError, ProcessLookupError):
            return None
        finally:
            self.disconnect()


_running: set[_Helper] = set()
_idle: dict[str | None, list[_Helper]] = {}  # Threads share these lists by `pop` and `append` alone.


@functools.cache
def _fork_lock(pid: int) -> threading.Lock:
    """filelock, which `datasets` uses, refuses a fork while another thread forks. A child must not inherit it held."""
    return threading.Lock()


def _resume(name: str | None, view: object, args: tuple[Any, ...], seconds: float) -> _Helper | None:
    """Hand the call to an idle helper, if there is one that would do what a new one does."""
    try:
        helper = _idle[name].pop()
    except LookupError:
        return None
    if helper.view == view:
        with suppress(Exception):  # It has died, or the arguments do not pickle.
            helper.connection.send((args, seconds))
            return helper
    helper.stop()
    return None


def _top_level_name(function: Callable[..., Any]) -> str | None:
    if isinstance(function, FunctionType) and function.__globals__.get(function.__qualname__) is function:
        return None if function.__closure__ else f"{function.__module__}:{function.__qualname__}"
    return None


def _view(function: FunctionType) -> dict[str, object]:
    """The globals that a function reads, itself or through others of its module, in a form to compare."""
    namespace = function.__globals__
    view: dict[str, object] = {function.__qualname__: id(function)}
    pending = [function.__code__]
    while pending:
        code = pending.pop()
        pending += [constant for constant in code.co_consts if type(constant) is CodeType]
        for name in code.co_names:
            if name in namespace and name not in view:
                value = namespace[name]
                view[name] = id(value)
                if isinstance(value, FunctionType):
                    if value.__globals__ is namespace:
                        pending.append(value.__code__)
                elif not isinstance(value, (ModuleType, type)):
                    with suppress(Exception):
                        view[name] = pickle.dumps(value)
    return view


def _disown_helpers() -> None:
    for helper in _running:
        helper.disconnect()
    _running.clear()
    _idle.clear()


@atexit.register
def _stop_helpers() -> None:
    while _idle:
        for helper in _idle.popitem()[1]:
            helper.stop()


os.register_at_fork(after_in_child=_disown_helpers)


# The rest runs in the helper.


def _serve(
    connection: Connection,
    lifeline: Connection,
    function: Callable[..., Any],
    args: tuple[Any, ...],
    seconds: float,
) -> NoReturn:
    try:
        gc.freeze()  # Or a call would pay for going through the caller's whole heap.
        _reset_signals()
        _drop_descriptors(keep={connection.fileno(), lifeline.fileno()})
        _die_with_caller(lifeline)
        _make_imports_free()
        process = psutil.Process()
        ceiling = resource.getrlimit(resource.RLIMIT_AS)
        while True:
            _limit_memory(process.memory_info().vms + MEMORY_BYTES, *ceiling)
            reply = _call(function, args, seconds)
            resource.setrlimit(resource.RLIMIT_AS, ceiling)
            connection.send_bytes(reply)
            args, seconds = connection.recv()
    finally:
        os._exit(1)


def _call(function: Callable[..., Any], args: tuple[Any, ...], seconds: float) -> bytes:
    try:
        signal.setitimer(signal.ITIMER_PROF, seconds)
        try:
            result = function(*args)
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)
        return pickle.dumps((result, None))
    except MemoryError:
        return pickle.dumps((None, OverBudget("ran out of memory")))
    except BaseException as error:
        with suppress(Exception):
            pickle.loads(reply := pickle.dumps((None, error)))
            return reply
        return pickle.dumps((None, RuntimeError(f"{type(error).__name__}: {error}")))


def _reset_signals() -> None:
    """A default action ends a process even inside C code, where no Python handler would get to run."""
    signal.set_wakeup_fd(-1)
    for number in signal.valid_signals():
        if number in (signal.SIGPROF, signal.SIGIO) or callable(signal.getsignal(number)):
            signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())


def _drop_descriptors(keep: set[int]) -> None:
    """Let go of sockets, pipes and output. The numbers stay taken, as inherited objects may yet close them.

    Pollers stay: gRPC restarts its threads in a forked child, and they abort it if theirs go.
    """
    null = os.open(os.devnull, os.O_RDWR)
    for descriptor in set(map(int, os.listdir("/dev/fd"))) - keep:
        with suppress(OSError):  # The listing's own descriptor is gone by now.
            kind = stat.S_IFMT(os.fstat(descriptor).st_mode)
            if descriptor <= 2 or kind in (stat.S_IFSOCK, stat.S_IFIFO):
                os.dup2(null, descriptor)


def _die_with_caller(lifeline: Connection) -> None:
    """Have SIGIO sent when the caller's end of this pipe closes, for a busy helper reads nothing."""
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
    if lifeline.poll():
        raise EOFError


def _make_imports_free() -> None:
    """Stop the clock in the function that both `import` and `import_module` call to load a new module."""
    machinery = vars(importlib)["_bootstrap"]
    load = machinery._find_and_load

    def load_for_free(*args: Any) -> Any:
        left, _ = signal.setitimer(signal.ITIMER_PROF, 0)
        try:
            return load(*args)
        finally:
            signal.setitimer(signal.ITIMER_PROF, left)

    machinery._find_and_load = load_for_free


def _limit_memory(limit: int, soft: int, hard: int) -> None:
    if soft == resource.RLIM_INFINITY or limit < soft:
        with suppress(ValueError):  # macOS may refuse.
            resource.setrlimit(resource.RLIMIT_AS, (limit, hard))
