"""A run on the terminal: a progress bar while it lasts, and then its summary."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from rich import progress as bars
from rich.console import Console

from envwire.evaluation.records import Sample
from envwire.evaluation.running import Progress
from envwire.evaluation.summary import Summary


class ProgressBar(Progress):
    """On standard error. Also shows the first failure of each kind, so that nobody waits for a lost run."""

    def __init__(self) -> None:
        self._console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)
        self._bars = bars.Progress(
            bars.BarColumn(),
            bars.MofNCompleteColumn(),
            bars.TextColumn("{task.fields[failed]} failed"),
            bars.TimeRemainingColumn(elapsed_when_finished=True),
            console=self._console,
            refresh_per_second=4,
        )
        self._kinds_shown: set[tuple[str, str]] = set()

    def __enter__(self) -> ProgressBar:
        self._bars.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._bars.stop()

    def began(self, done: int, total: int) -> None:
        self._bar, self._failed = self._bars.add_task("", total=total, completed=done, failed=0), 0

    def finished(self, sample: Sample) -> None:
        if failure := sample.failure:
            self._failed += 1
            if (failure.source, failure.kind) not in self._kinds_shown:
                self._kinds_shown.add((failure.source, failure.kind))
                self._console.print(printable(f"task {sample.task} of {sample.environment} failed: {failure}"[:500]))
        self._bars.update(self._bar, advance=1, failed=self._failed)


def describe(summaries: Sequence[Summary]) -> str:
    blocks = []
    for summary in summaries:
        rows = list(_rows(summary))
        width = max(len(label) for label, _ in rows)
        lines = [summary.environment, *(f"  {label:{width}}  {value}" for label, value in rows)]
        blocks.append("\n".join(map(printable, lines)))
    return "\n\n".join(blocks)


def _rows(summary: Summary) -> Iterator[tuple[str, str]]:
    yield "tasks", f"{summary.tasks:,}"
    yield "samples", f"{summary.scored:,} scored"
    if summary.failed:
        yield "failed", f"{summary.failed:,}, left out of all means ({_counts(summary.failures)})"
    if summary.missing:
        yield "not run", f"{summary.missing:,}"
    if rate := summary.success:
        yield "success", f"{rate.value:.1%} (95% interval {rate.low:.1%} to {rate.high:.1%})"
    if summary.unfinished:
        yield "  unfinished", f"{summary.unfinished:,} met a limit before any verdict, and count as unsolved"
    if summary.success_at_worst is not None:
        yield "  at worst", f"{summary.success_at_worst:.1%}, if all that failed or once ran out of time are unsolved"
    for k, chance in summary.pass_at.items() if len(summary.pass_at) > 1 else ():
        tasks = summary.pass_tasks[k]
        yield f"pass@{k}", f"{chance:.1%}" + (f" (of only {tasks:,} of the tasks)" if tasks < summary.tasks else "")
    if summary.reward is not None:
        yield "reward", f"{summary.reward:.6g}"
        yield from ((f"  {name}", f"{mean:.6g}") for name, mean in summary.signals.items())
        yield "steps", f"{summary.steps:.1f} on average ({_counts(summary.endings)})"
    if summary.response_tokens is not None:
        yield "tokens", f"{summary.prompt_tokens or 0:,} in, {summary.response_tokens:,} out"
    if summary.cut_replies:
        yield "cut off", f"{summary.cut_replies:,} of the replies reached the limit on their length"


def _counts(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in sorted(counts.items()))


def printable(line: str) -> str:
    """What a server or a stored run says must not steer the terminal."""
    return "".join(character if character.isprintable() else " " for character in line)
