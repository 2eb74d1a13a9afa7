"""`envwire check` for an environment's own tests."""

import math
from typing import Any

from envwire import checking
from envwire.checking import Report, Verdict
from envwire.local import Runtime, pool_settings

__all__ = ["Report", "Verdict", "assert_passes", "check"]


def check(
    id: str,
    /,
    *,
    runtime: Runtime = "process",
    check_timeout: float = checking.TIMEOUT_SECONDS,
    check_budget: float = math.inf,
    **options: Any,
) -> Report:
    """Try every rule on an environment with these options. Raises an `EnvwireError` if it does not load.

    A reset or step that takes more than `check_timeout` seconds counts as a hang. `check_budget` is the command's
    `--budget`; without one, the verdicts do not depend on the machine's speed. `runtime` is as for `make`, except
    "inline".
    """
    return checking.run(id, options, check_timeout, check_budget, pool_settings(runtime))


def assert_passes(id: str, /, **arguments: Any) -> Report:
    """`check`, raising an `AssertionError` with the report if a rule fails."""
    __tracebackhide__ = True  # pytest then points at the caller's line.
    report = check(id, **arguments)
    if report.failures:
        raise AssertionError(f"{id} fails `envwire check`:\n{report}")
    return report
