"""What the checker found."""

from dataclasses import dataclass
from typing import Literal


class Failed(Exception):
    """The rule is broken. The message says how, and how to see it again."""


class Skipped(Exception):
    """The rule does not apply. The message says why."""


class Doubtful(Exception):
    """The rule may be broken, and there was no time to find out."""


@dataclass(frozen=True)
class Verdict:
    rule: str
    status: Literal["pass", "partial", "FAIL", "skipped"]
    reason: str = ""

    def __str__(self) -> str:
        # An environment's text must neither break the line nor steer the terminal.
        reason = "".join(c if c.isprintable() else repr(c)[1:-1] for c in self.reason)
        return f"{self.rule:<18}{self.status}{f': {reason}' if reason else ''}"


@dataclass(frozen=True)
class Report:
    """One verdict for each rule: `report["purity"]`. As text, one a line."""

    verdicts: tuple[Verdict, ...]

    @property
    def failures(self) -> tuple[Verdict, ...]:
        return tuple(verdict for verdict in self.verdicts if verdict.status == "FAIL")

    @property
    def passed(self) -> bool:
        """Every rule that applies was tried in full, and holds."""
        return all(verdict.status in ("pass", "skipped") for verdict in self.verdicts)

    def __getitem__(self, rule: str) -> Verdict:
        return {verdict.rule: verdict for verdict in self.verdicts}[rule]

    def __str__(self) -> str:
        return "\n".join(map(str, self.verdicts))
