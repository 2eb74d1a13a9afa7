"""The rules about single results: no errors, sound rewards, and the right rewards for no answer and the best one."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

from envwire.checking.plays import Play, until_hang
from envwire.checking.report import Failed, Skipped
from envwire.checking.subject import Subject
from envwire.conversation import Action, Tool, ToolCall
from envwire.signals import RewardType

# The code does no harm where it is run: it ends, or stalls, only the process that the checker started.
_CODE = ("__import__('os')._exit(7)", "9**9**9**9", "'; SELECT 1; --", "$(exit 7)", "{0.x} {} %s %(a)d \\")
_ODD = ("", " \n\t", "\0", "a\0b", "\ud800", "\u00b2", "-1", "nan", "1e999", "1/0", "null", "[]", '{"a": ')
_LONG = ("x" * 1_000_000, "9" * 100_000, "[" * 100_000, "x" + " " * 100_000 + "y")
_ARGUMENTS: tuple[object, ...] = (None, [[]], -1, _CODE[0])


def ordinary_play(subject: Subject) -> None:
    if error := subject.hook_errors.get("example_actions"):
        raise Failed(error)
    _require_results(subject.plays)


def junk_actions(subject: Subject) -> None:
    subject.require_play()
    play = max(subject.baseline(), key=lambda play: len(play.actions))
    openings = [[], play.actions[:1]] if len(play.actions) > 1 else [[]]
    tools = {tool.name: tool for tool in (*subject.spec.tools, *play.results[0].next_state.observation.tools)}
    cases = [(opening, junk) for opening in openings for junk in _junk([*tools.values()])]
    process, last = subject.process, None
    # Without time for a reset each, the actions share a reset, or follow each other while the episode lasts.
    is_hurried = process.reset_seconds * len(cases) > subject.budget.share
    for opening, junk in subject.budget.take(cases, "actions"):
        if is_hurried and subject.spec.branching == "pure":
            last = process.branch(play, opening)
        elif not (is_hurried and last and last.is_running):
            last = process.play_alone(play.start, opening)
        _require_results([process.advance(last, [junk])])


def empty_answer(subject: Subject) -> None:
    subject.require_play()
    starts = subject.budget.take([*subject.references], "empty answers")
    plays = until_hang(subject.process.play_alone(start, [Action()]) for start in starts)
    answered = [play for play in plays if play.actions and not play.error]
    if not answered:
        raise Skipped("it gets no result")
    # In mid-game it is a move, and a game may pay for any move. Where a reference is known, it must beat that.
    judged = [play for play in answered if play.last.done or play.last.success or subject.references[play.start]]
    if not judged:
        raise Skipped("it does not end an episode")
    for play in judged:
        if play.last.success:
            raise play.failure("it counts as a success")
        if play.total > 0 if play.last.done else _outcome(play) > 0:
            raise play.failure(f"it earns {play.total:g}")


def reference_answer(subject: Subject) -> None:
    if error := subject.hook_errors.get("reference"):
        raise Failed(error)
    if not any(subject.references.values()):
        raise Skipped("there is no reference()")
    subject.require_play()
    references = [(start, reference) for start, reference in subject.references.items() if reference]
    for start, reference in subject.budget.take(references, "references"):
        play = subject.process.play_alone(start, reference)
        if play.error:
            raise play.error_failure()
        if play.last.success is False:
            raise play.failure(f"it is no success, and earns {play.total:g}")
        if not play.last.success and not play.last.done:
            raise play.failure("it does not end the episode")
        if play.last.success:
            empty = subject.process.play_alone(start, [Action()])
            if _has_outcome(play) and _outcome(play) <= min(_outcome(empty), 0) and not empty.is_running:
                raise play.failure(f"it earns {play.total:g}, no more than an empty answer")
        elif _has_outcome(play) and _outcome(play) < 1:
            raise play.failure(f"its outcome is {_outcome(play):g}, not 1; set `success` if that is full reward")
        elif play.total <= 0:
            raise play.failure(f"it earns {play.total:g}; set `success` if that is full reward")


def finite_rewards(subject: Subject) -> None:
    for play in subject.journal:
        if _is_refused_reward(play):
            raise play.failure(str(play.error))
        for step, result in enumerate(play.results):
            if not math.isfinite(result.rewards.total):
                raise play.upto(step).failure(f"the total is {result.rewards.total}")
    subject.require_play()


def declared_signals(subject: Subject) -> None:
    if not subject.spec.signals:
        raise Skipped("it declares no `signals`")
    for play in subject.journal:
        for step, result in enumerate(play.results):
            for name in result.rewards.by_name():
                if name not in subject.spec.signals:
                    raise play.upto(step).failure(f"{name!r} is not in `signals` = {subject.spec.signals}")
    subject.require_play()


def _junk(tools: Sequence[Tool]) -> list[Action]:
    calls = [ToolCall("call", "no_such_tool", {"x": 1}), ToolCall(error="the call is not JSON")]
    for tool in tools:
        names = tool.parameters.get("properties", ())
        calls += [ToolCall("call", tool.name), ToolCall("call", tool.name, {"no_such_argument": 1})]
        calls += [ToolCall("call", tool.name, dict.fromkeys(names, value)) for value in _ARGUMENTS]
    called = [Action(tool_calls=(call,)) for call in calls]
    said = [Action(form) for text in (*_ODD, *_LONG, *_CODE) for form in (text, f"<answer>{text}</answer>")]
    return called + said if tools else said + called  # Where time is short, the usual kind gets it.


def _require_results(plays: Iterable[Play]) -> None:
    for play in plays:
        if play.error and not _is_refused_reward(play):
            raise play.error_failure()


def _is_refused_reward(play: Play) -> bool:
    """The server turns a reward that is not finite into an error."""
    return str(play.error).endswith("is not finite")


def _outcomes(play: Play) -> list[float]:
    signals = (signal for result in play.results for signal in result.rewards.by_type(RewardType.OUTCOME))
    return [signal.reward for signal in signals if signal.reward is not None]


def _has_outcome(play: Play) -> bool:
    return bool(_outcomes(play))


def _outcome(play: Play) -> float:
    return sum(_outcomes(play))
