"""Words an environment's failures, without giving away what it hides."""

import logging
import os
import re
import signal
import traceback

from envwire import EnvironmentFailed, EnvwireError, StepTimeout, WorkerCrashed, limits, values

log = logging.getLogger("envwire.worker")


class ProcessDied(Exception):
    """An episode's process is gone. That may not be this call's doing, so the call is tried once more."""


class Unsealable(EnvironmentFailed):
    """Names the field. Keys below the top one are shown only `in_full`, as they may be ground truth."""

    def __init__(self, name: str, cause: values.Unpackable) -> None:
        shown = [
            step if re.fullmatch(r"\.\w+" if depth else r"\.\w+|\['[^\W\d]\w*'\]", step) else "[...]"
            for depth, step in enumerate(cause.steps)
        ]
        advice = "use built-in types, NumPy values, enums and dataclasses, or write a LiveEnvironment"
        masked, self.in_full = (
            f"{name}{path} is {cause.description}, which cannot be sealed; {advice}"
            for path in ("".join(shown), cause.path)
        )
        super().__init__(masked)


def timed_out(name: str, timeout: float) -> StepTimeout:
    return StepTimeout(f"{name!r} did not answer in {timeout:g} s; raise its pool's `timeout` if it needs longer")


def ending(status: int) -> str:
    """How a process with this exit status ended."""
    return f"exit status {status}" if status >= 0 else signal.strsignal(-status) or f"signal {-status}"


def crashed(name: str, how: str) -> WorkerCrashed:
    return WorkerCrashed(f"{name!r} took its process down ({how})")


def out_of_memory(name: str, memory_bytes: int) -> WorkerCrashed:
    return WorkerCrashed(
        f"{name!r} used more than {memory_bytes // limits.MIB} MiB of memory; "
        "raise its pool's `memory_mb` if it needs more"
    )


def typed(name: str, error: BaseException, reveal: bool) -> EnvwireError:
    """What the caller is told. An exception's message and source lines may hold ground truth."""
    if isinstance(error, EnvwireError):
        return EnvironmentFailed(error.in_full) if reveal and isinstance(error, Unsealable) else error
    advice = "" if reveal else "; `envwire serve --reveal` shows its message"
    failure = EnvironmentFailed(f"{name!r} raised {describe(error, in_full=reveal)}{advice}")
    log.error("%s", failure, exc_info=error if reveal else None)
    return failure


def is_environments_own(error: BaseException) -> bool:
    """Whether environment code raised this, as opposed to being interrupted or meeting an outage."""
    if isinstance(error, EnvwireError):
        return type(error) in (EnvironmentFailed, Unsealable)
    return isinstance(error, Exception) and not isinstance(error, ProcessDied)


def describe(error: BaseException, *, in_full: bool) -> str:
    """Its type and where it was raised, and `in_full` its message too."""
    frame, line = list(traceback.walk_tb(error.__traceback__))[-1]
    place = f"{os.path.basename(frame.f_code.co_filename)}:{line}"
    return f"{type(error).__name__}{f': {error}' if in_full else ''} (at {place})"
