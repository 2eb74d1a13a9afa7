"""Tries named rules on an environment. A rule returns to pass, or raises `Failed` or `Skipped`."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

from envwire import local
from envwire.checking import leaks, repeatability, responses
from envwire.checking.budget import Budget
from envwire.checking.plays import Process
from envwire.checking.report import Doubtful, Failed, Report, Skipped, Verdict
from envwire.checking.subject import Subject
from envwire.errors import EnvwireError, InvalidRequest

__all__ = ["BUDGET_SECONDS", "TIMEOUT_SECONDS", "Report", "Verdict", "run"]

TIMEOUT_SECONDS = 10.0
BUDGET_SECONDS = 120.0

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


def run(id: str, options: dict[str, Any], timeout: float, budget: float, pool: dict[str, Any]) -> Report:
    if not budget >= 0:
        raise InvalidRequest(f"the budget must be 0 or more seconds, not {budget}")
    probe = functools.partial(local.probe, id, options, timeout, pool)
    with contextlib.closing(probe()) as first, contextlib.closing(probe()) as second:
        process = Process(first, journal=[])
        subject = Subject(process, second, Budget(budget, len(_RULES)))  # Loading is not counted.
        return Report(tuple(_try(name, rule, subject) for name, rule in _RULES.items()))


def _try(name: str, rule: Callable[[Subject], None], subject: Subject) -> Verdict:
    verdict = _verdict(name, rule, subject)
    cuts = subject.budget.end_rule()
    if verdict.status != "skipped":
        cuts = [*subject.opening_cuts, *cuts]
    if not cuts or verdict.status == "FAIL":
        return verdict
    reason = "; ".join(filter(None, [verdict.reason, f"there was time for {', '.join(dict.fromkeys(cuts))}"]))
    return Verdict(name, "partial", reason)


def _verdict(name: str, rule: Callable[[Subject], None], subject: Subject) -> Verdict:
    try:
        rule(subject)
    except Skipped as reason:
        return Verdict(name, "skipped", str(reason))
    except Doubtful as reason:
        return Verdict(name, "partial", str(reason))
    except Failed as reason:
        return Verdict(name, "FAIL", str(reason))
    except EnvwireError as error:
        return Verdict(name, "FAIL", f"{type(error).__name__}: {error}")
    return Verdict(name, "pass")
