"""Tries named rules on an environment. A rule returns to pass, or raises `Failed` or `Skipped`."""

import contextlib
from collections.abc import Callable
from typing import Any

from envwire.checking import leaks, repeatability, responses
from envwire.checking.report import Failed, Report, Skipped, Verdict
from envwire.checking.subject import Subject
from envwire.errors import EnvwireError

__all__ = ["TIMEOUT_SECONDS", "Report", "Verdict", "run"]

TIMEOUT_SECONDS = 10.0

# The last two judge every episode that was played before them.
_RULES: dict[str, Callable[[Subject], None]] = {
    "ordinary play": responses.ordinary_play,
    "purity": repeatability.purity,
    "replay": repeatability.replay,
    "interleaving": repeatability.interleaving,
    "snapshots": repeatability.snapshots,
    "junk actions": responses.junk_actions,
    "empty answer": responses.empty_answer,
    "reference answer": responses.reference_answer,
    "no ground truth": leaks.no_ground_truth,
    "finite rewards": responses.finite_rewards,
    "declared signals": responses.declared_signals,
}


def run(id: str, options: dict[str, Any], timeout: float, pool: dict[str, Any]) -> Report:
    with contextlib.ExitStack() as processes:
        subject = Subject(id, options, timeout, pool, processes)
        return Report(tuple(_try(name, rule, subject) for name, rule in _RULES.items()))


def _try(name: str, rule: Callable[[Subject], None], subject: Subject) -> Verdict:
    try:
        rule(subject)
    except Skipped as reason:
        return Verdict(name, "skipped", str(reason))
    except Failed as reason:
        return Verdict(name, "FAIL", str(reason))
    except EnvwireError as error:
        return Verdict(name, "FAIL", f"{type(error).__name__}: {error}")
    return Verdict(name, "pass")
