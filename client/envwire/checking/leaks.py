"""The rule that ground truth stays hidden.

It answers wrongly and looks for the right answer in all that comes back. A long answer gives itself away. A short
one, such as "3", turns up by chance, so it counts only if the same spot shows each task's own answer.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass

from envwire.checking.answers import Answers, find, is_number, leaves
from envwire.checking.plays import Play, show, until_hang
from envwire.checking.report import Doubtful, Skipped
from envwire.checking.subject import Subject
from envwire.conversation import Action, Observation
from envwire.errors import StepTimeout

_WRONG_ANSWERS = ("qzx", "<answer>qzx</answer>", "-987", "")
_PATIENCE = 30  # Wrong answers in a row, to reach what a lost game says.
_LONG = 4
_COMMON = frozenset({"true", "false", "none", "null", "correct", "incorrect", "wrong", "right", "valid", "invalid"})
_NOUN = r"(?:answer|solution|truth|secret|password)s?"
_ANNOUNCING = re.compile(
    rf"(?:\b(?:{_NOUN}|word|number|code|it) (?:is|was)|(?<!wrong )(?<!invalid )(?<!your )\b{_NOUN}\W? ?[:=]"
    rf"|\bexpected|\bshould (?:be|have been)|['_](?:{_NOUN}|gold|expected|label|target)'\])\W*$",
    re.I,
)


@dataclass(frozen=True)
class _Sent:
    """One text that came back, after the actions of `play`."""

    place: str
    text: str
    play: Play


@dataclass(frozen=True)
class _Sighting:
    answer: str
    sent: _Sent
    offset: int

    @property
    def spot(self) -> tuple[str, ...]:
        """The place, and the word before."""
        return self.sent.place, *re.findall(r"[^\W\d]+", self._before)[-1:]

    @property
    def is_announced(self) -> bool:
        """As in "the answer was 3", or `info["gold"]`."""
        return _ANNOUNCING.search(f"{self.sent.place} {self._before}") is not None

    @property
    def _before(self) -> str:
        return self.sent.text[max(self.offset - 40, 0) : self.offset]


class _Task:
    """One task's answers, and all that was sent to a player who never gave them."""

    def __init__(self, answers: Answers, plays: list[Play], examples: list[Action]) -> None:
        self.known, self.held = answers.known, [*answers.known, *answers.suspected]
        openings = [play.results[0].next_state.observation for play in plays if play.results]
        self.question = "\n".join(text for opening in openings for text in _texts(opening))
        self.sent = [sent for play in plays for sent in _sent_in(play, examples)]
        self.sightings = [sighting for answer in self.held for sighting in self.sightings_of(answer)]
        self.spots = {sighting.spot for sighting in self.sightings}

    def sightings_of(self, answer: str) -> Iterator[_Sighting]:
        for sent in self.sent:
            offsets = find(answer, sent.text)
            if offsets and not any(find(answer, _spelled(action)) for action in sent.play.actions):
                yield from (_Sighting(answer, sent, offset) for offset in offsets)


def no_ground_truth(subject: Subject) -> None:
    subject.require_play()
    tasks, budget = [], subject.budget
    found = [answers for answers in subject.answers if answers.known or answers.suspected]
    budget.cuts += subject.answer_cuts
    for answers in budget.take(found, "tasks' answers", least=2):
        wrong = [*filter(None, [answers.near_miss]), *map(Action, _WRONG_ANSWERS), *subject.examples[:4]]
        plays = until_hang(_insist(subject, answers.opening, action) for action in budget.take(wrong, "wrong answers"))
        tasks.append(_Task(answers, plays, subject.examples))
        if isinstance(plays[-1].error, StepTimeout):
            break
    for task in tasks:
        verdicts: set[tuple[object, ...]] = set()
        for sighting in task.sightings:
            if (judged := (sighting.answer, sighting.spot, sighting.is_announced)) not in verdicts:
                verdicts.add(judged)
                if _is_leak(sighting, task, tasks):
                    sent = sighting.sent
                    excerpt = sent.text[max(sighting.offset - 40, 0) :]
                    leak = sent.play.failure(f"the answer {show(sighting.answer)} is in {sent.place}: {show(excerpt)}")
                    # A task that was left out might have shown that it says so whatever the answer is.
                    is_sure = sighting.is_announced or not (subject.opening_cuts or budget.cuts)
                    raise leak if is_sure else Doubtful(f"perhaps by chance, {leak}")
    if not any(task.known for task in tasks):
        raise Skipped("no answer is known: there is no reference(), and no hidden value wins as an action")


def _insist(subject: Subject, opening: Play, action: Action) -> Play:
    if subject.spec.deterministic:  # A new reset also serves one that keeps its answer on `self`.
        return subject.process.play_alone(opening.start, [action] * _PATIENCE)
    return subject.process.branch(opening, [action] * _PATIENCE)


def _is_leak(sighting: _Sighting, task: _Task, tasks: list[_Task]) -> bool:
    answer, spot = sighting.answer, sighting.spot
    unrelated = (other for other in tasks if answer not in other.held)
    if any(seen.spot == spot for other in unrelated for seen in other.sightings_of(answer)):
        return False  # It says that whatever the answer is.
    is_private = answer in task.known and not find(answer, task.question)
    if is_private and len(answer) >= _LONG and answer.lower() not in _COMMON:
        return True
    # A task drops out where the player's own action would explain the sight of its answer.
    witnesses = [other for other in tasks if spot in other.spots]
    if 2 * len(witnesses) <= len(tasks):
        return False
    varies = len({frozenset(s.answer for s in other.sightings if s.spot == spot) for other in witnesses}) > 1
    if is_private:
        return sighting.is_announced or varies
    return sighting.is_announced and (varies or not (is_number(answer) or find(answer, task.question)))


def _sent_in(play: Play, examples: list[Action]) -> Iterator[_Sent]:
    for step, result in enumerate(play.results):
        if result.success:
            return
        so_far = play.upto(step)
        texts = [*leaves(result.info, "info")]
        for signal in result.rewards.signals:
            texts += [(f"the feedback of {signal.name!r}", signal.feedback or ""), ("a signal's name", signal.name)]
        # The opening is the question. A well-formed move may uncover the answer by right, as a search does.
        if step and (result.done or play.actions[step - 1] not in examples):
            texts += [("the observation", text) for text in _texts(result.next_state.observation)]
        question = play.results[0].next_state.observation.text
        for place, text in texts:
            yield _Sent(place, text.replace(question, "") if len(question) > 2 * _LONG else text, so_far)
    if play.error and not _is_withheld(str(play.error)):
        yield _Sent("an error", str(play.error), play)


def _is_withheld(error: str) -> bool:
    """The checker sees any exception's message, but a server passes on only an `EnvwireError`'s."""
    return re.match(r"""(['"]).*?\1 (?:raised|did not answer|took its process down) """, error) is not None


def _texts(observation: Observation) -> list[str]:
    said = [text for message in observation.said for _, text in leaves(json.loads(message))]
    tools = [text for tool in observation.tools for _, text in leaves([tool.description, tool.parameters])]
    return [observation.text, *(result.content for result in observation.tool_results), *said, *tools]


def _spelled(action: Action) -> str:
    return " ".join([action.text, *(text for call in action.tool_calls for _, text in leaves(call.arguments))])
