"""The rules that the same state and action give the same result: again, elsewhere, among others, from a snapshot."""

from __future__ import annotations

import itertools
import os
import sys
import time

from envwire.checking.plays import Play, Process, show
from envwire.checking.report import Failed, Skipped
from envwire.checking.subject import Subject
from envwire.errors import EnvwireError
from envwire.state import StepResult

_BRANCHES = 3  # The instance itself, then two from its snapshot, of which the first may spoil it for the second.


def purity(subject: Subject) -> None:
    plays, process = _promised(subject), subject.process
    if subject.spec.branching == "pure":
        advice = "keep all that changes in `hidden`, not on `self`, and use neither a global generator nor the clock"
    else:
        advice = "use only the task, the seed and the actions: not the clock, an unseeded generator or earlier episodes"
    _let_the_clock_move(subject.played_at)
    for play in subject.budget.take(plays, "episodes"):
        _compare(process, play, process.play_alone(play.start, play.actions), "when it is played again", advice)
    if subject.spec.branching == "pure":  # A live state is stepped again by replay, or from a snapshot.
        for play in subject.budget.take(plays, "episodes stepped again"):
            for step in reversed(range(len(play.actions))):
                again = process.advance(play.upto(step), play.actions[step : step + 1])
                _compare(process, play, again, "when its state is stepped again later", advice)


def replay(subject: Subject) -> None:
    plays, other = _promised(subject), subject.other_process
    advice = "results and identity() must not depend on the process: its id, object addresses, or chance in setup()"
    for play in subject.budget.take(plays[::-1], "episodes"):
        _compare(other, play, other.play_alone(play.start, play.actions), "in another process", advice)
        middle = len(play.actions) // 2
        other.ask("forget")
        moved = other.advance(play.upto(middle), play.actions[middle:])
        _compare(other, play, moved, "when its state moves to another process", advice)


def interleaving(subject: Subject) -> None:
    process = subject.process
    plays = _promised(subject)
    process.ask("forget")
    together = [process.play(play.start) for play in subject.budget.take(plays, "episodes in turn", least=2)]
    for actions in itertools.zip_longest(*(play.actions for play in plays[: len(together)])):
        for mixed, action in zip(together, actions, strict=True):
            process.advance(mixed, filter(None, [action]))
    advice = "episodes share something: a class or module variable, or a generator that `global_random` leaves out"
    for play, mixed in zip(plays, together, strict=False):
        _compare(process, play, mixed, "when other episodes are played in turn with it", advice)

    process.ask("forget")
    advice = "reset must wipe every trace of an earlier episode; drop `reusable = True` if it cannot"
    for play in subject.budget.take([*plays, plays[0]], "episodes in a row", least=2):
        later = process.play(play.start, play.actions)
        _compare(process, play, later, "after another episode", advice)
        process.env.release(later.last.next_state)  # Which makes a reusable instance the next one's.


def snapshots(subject: Subject) -> None:
    plays, process, branching = _promised(subject), subject.process, subject.spec.branching
    if branching not in ("copy", "fork"):
        raise Skipped("it is pure" if branching == "pure" else f'branching = "{branching}" takes none')
    if branching == "fork" and sys.platform != "linux":
        raise Skipped("only Linux forks; here it is replayed")
    advice = "a snapshot must hold all that has changed since reset, and share none of it with another branch"
    points = [(play, step) for play in plays for step in _snapshot_steps(len(play.actions))]
    for play, step in subject.budget.take(points, "snapshots"):
        stem = process.play_alone(play.start, play.actions[:step])
        _compare(process, play, stem, "when it is played again", "see purity")
        try:
            process.env.checkpoint(stem.last.next_state)
        except EnvwireError as error:
            raise stem.failure(f"a checkpoint gave {type(error).__name__}: {error}") from None
        branches = [process.advance(stem.upto(step), play.actions[step:]) for _ in range(_BRANCHES)]
        for warning in process.ask("take_warnings"):
            if "snapshot" in warning:
                raise stem.failure(warning)
        for branch in branches:
            _compare(process, play, branch, f"after a snapshot at step {step}", advice)


def _let_the_clock_move(since: float) -> None:
    """Also one that is read in whole seconds."""
    time.sleep(max(int(since) + 1 - time.time(), 0))


def _snapshot_steps(count: int) -> list[int]:
    """Step 0 comes last, as a snapshot there has least to get wrong."""
    return [step for step in dict.fromkeys([1, count // 2, count - 1, 0]) if 0 <= step < count]


def _promised(subject: Subject) -> list[Play]:
    if not subject.spec.deterministic:
        raise Skipped("deterministic = False")
    if subject.spec.branching == "none":
        raise Skipped('branching = "none"')
    return subject.baseline()


def _compare(process: Process, first: Play, again: Play, when: str, advice: str) -> None:
    """Fail at the first step of `again` that is not as it was."""
    for step, (expected, result) in enumerate(zip(first.results, again.results, strict=False)):
        if difference := result is not expected and _difference(process, expected, result):
            raise first.upto(step).failure(
                f"{f'step {step}' if step else 'reset'} differs {when}: {difference}; {advice}"
            )
    if again.error:
        raise Failed(f"it fails only {when}: {again.error_failure()}")


def _difference(process: Process, first: StepResult, second: StepResult) -> str | None:
    for (name, was), now in zip(_promise(first).items(), _promise(second).values(), strict=True):
        if was != now:
            if isinstance(was, str) and isinstance(now, str):
                skipped = max(len(os.path.commonprefix([was, now])) - 30, 0)  # noqa: RUF071 (they are texts)
                was, now = (f"...{text[skipped:]}" if skipped else text for text in (was, now))
            return f"{name} {show(was)}, then {show(now)}"
    if process.results_hash(first.next_state) != process.results_hash(second.next_state):
        return "its digest()"
    return None


def _promise(result: StepResult) -> dict[str, object]:
    """All that must repeat. `info` need not."""
    observation, signals = result.next_state.observation, result.rewards.signals
    return {
        "observation": observation.text,
        "messages": "".join(observation.said),
        "images": [image.data for image in observation.images],
        "tools": observation.tools,
        "tool results": observation.tool_results,
        "rewards": [(signal.name, signal.reward) for signal in signals],
        "signals": repr(signals),
        "terminated": result.terminated,
        "truncated": result.truncated,
        "success": result.success,
    }
