"""Finds out what the right answer to a task is, from `reference()` or by trying what the environment hides."""

from __future__ import annotations

import re
import string
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from envwire.checking.budget import Budget
from envwire.checking.plays import Play, Process, Start
from envwire.conversation import Action
from envwire.errors import StepTimeout
from envwire.signals import RewardType

SLOT = "\ue000"
"""Stands for the answer in a form, such as `<answer>SLOT</answer>`."""

_FORMS = (SLOT, f"<answer>{SLOT}</answer>", f"\\boxed{{{SLOT}}}", f"#### {SLOT}")
_MARKED = re.compile(r"<answer>(.*)</answer>|\\boxed\{(.*)\}|(?:####|answer is|answer:)(.*)", re.DOTALL | re.I)
_SECRET_NAME = re.compile(r"(?:\b|_)(?:answers?|gold|solution|truth|password|secret(?:_word|_code)?)$", re.I)
_MOST_TRIED = 10
_LONGEST_TRIED = 2000
_SHIFTED = str.maketrans(
    string.ascii_letters + string.digits,
    "".join(letters[1:] + letters[0] for letters in (string.ascii_lowercase, string.ascii_uppercase, string.digits)),
)


@dataclass
class Answers:
    opening: Play
    """The reset that they belong to."""
    known: list[str] = field(default_factory=list)
    """Texts that are ground truth."""
    suspected: list[str] = field(default_factory=list)
    """The other values in `hidden`, which may as well be counters or scenery."""
    win: Play | None = None
    """Where the answer was found by trial."""
    near_miss: Action | None = None
    """A wrong answer in the right form."""


def find_answers(
    process: Process, budget: Budget, start: Start, reference: Sequence[Action], examples: Sequence[Action]
) -> Answers:
    opening = process.play_alone(start)
    answers = Answers(opening)
    if not opening.is_running:
        return answers
    seal = opening.last.next_state.seal
    hidden, attributes = process.ask("hidden_values", seal), process.ask("attribute_values", seal)
    held = _distinct(text for _, text in [*hidden, *attributes])
    if reference:
        answer = reference[-1]
        core = [*_texts_in_calls(answer), _unmarked(answer.text)]
        answers.known = _distinct([*core, *(text for text in held if any(find(text, each) for each in core))])
        if answers.known and not answer.tool_calls:
            answers.near_miss = Action(answer.text.replace(answers.known[-1], _spoiled(answers.known[-1])))
    else:
        _try_out(process, budget, answers, held, examples)
    named = (text for name, text in [*hidden, *attributes] if _SECRET_NAME.search(name) and not is_number(text))
    answers.known = _distinct([*answers.known, *named])
    answers.suspected = [text for text in _distinct(text for _, text in hidden) if text not in answers.known]
    return answers


def find(answer: str, text: str) -> list[int]:
    """Where it stands as a word or number of its own, in any case: 3 is not in 13, -3 or 3.5."""
    if answer.lower() not in text.lower():
        return []
    pattern = rf"(?<!\w)(?<!\d[.,])(?<!-(?=\d)){re.escape(answer)}(?!\w|[.,]\d)"
    return [match.start() for match in re.finditer(pattern, text, re.I)]


def is_number(text: str) -> bool:
    return re.fullmatch(r"-?[\d.]+|True|False", text) is not None


def leaves(value: Any, path: str = "") -> Iterator[tuple[str, str]]:
    """The texts in a JSON value, each with the keys that lead to it."""
    if isinstance(value, dict):
        for key, part in value.items():
            yield path, key
            yield from leaves(part, f"{path}[{key!r}]")
    elif isinstance(value, list):
        for part in value:
            yield from leaves(part, path)
    elif value is not None:
        yield path, str(value)


def _try_out(
    process: Process, budget: Budget, answers: Answers, held: Sequence[str], examples: Sequence[Action]
) -> None:
    """A value is the answer if saying it wins, and saying a spoiled copy of it does not."""
    tried = [text for text in held if len(text) <= _LONGEST_TRIED][:_MOST_TRIED]
    guesses = [(form, text) for form in _distinct([*map(_form_of, examples[:2]), *_FORMS]) for text in tried]
    for form, text in budget.take(guesses, "guesses at an answer"):
        right, wrong = (Action(form.replace(SLOT, said)) for said in (text, _spoiled(text)))
        play = process.branch(answers.opening, [right])
        if isinstance(play.error, StepTimeout):
            return
        if _wins(play) and not _wins(process.branch(answers.opening, [wrong])):
            answers.known, answers.win, answers.near_miss = [text], play, wrong
            return


def _wins(play: Play) -> bool:
    if play.error:
        return False
    outcomes = play.last.rewards.by_type(RewardType.OUTCOME)
    return any((signal.reward or 0) > 0 for signal in outcomes) if play.last.success is None else play.last.success


def _form_of(example: Action) -> str:
    """`guess apple` becomes `guess SLOT`."""
    return re.sub(r"\w+(?=(?:</\w+>|\W)*$)", SLOT, example.text[:200], count=1) if example.text else SLOT


def _unmarked(text: str) -> str:
    marked = _MARKED.search(text)
    return marked[marked.lastindex or 0] if marked else text


def _texts_in_calls(action: Action) -> list[str]:
    return [text for call in action.tool_calls for part in call.arguments.values() for _, text in leaves(part)]


def _spoiled(text: str) -> str:
    """Another text of the same shape."""
    shifted = text.translate(_SHIFTED)
    return shifted if shifted != text else "?" * len(text)


def _distinct(texts: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(filter(None, map(str.strip, texts))))
