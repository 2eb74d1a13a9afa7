"""`envwire check` for an environment's own tests."""

from typing import Any

from envwire import checking
from envwire.checking import Report, Verdict
from envwire.local import Runtime, pool_settings

__all__ = ["Report", "Verdict", "assert_passes", "check"]


def check(
    id: str, /, *, runtime: Runtime = "process", check_timeout: float = checking.TIMEOUT_SECONDS, **options: Any
) -> Report:
    """Try every rule on an environment with these options. Raises an `EnvwireError` if it does not load.

    A reset or step that takes more than `check_timeout` seconds counts as a hang. `runtime` is as for `make`,
    except "inline".
    """
    return checking.run(id, options, check_timeout, pool_settings(runtime))


def assert_passes(
    id: str, /, *, runtime: Runtime = "process", check_timeout: float = checking.TIMEOUT_SECONDS, **options: Any
) -> Report:
    """`check`, raising an `AssertionError` with the report if a rule fails."""
    __tracebackhide__ = True  # pytest then points at the caller's line.
    report = checking.run(id, options, check_timeout, pool_settings(runtime))
    if not report.passed:
        raise AssertionError(f"{id} fails `envwire check`:\n{report}")
    return report
