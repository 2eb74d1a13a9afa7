"""Episodes as the checker plays them, and the processes that it plays them in."""

from __future__ import annotations

import itertools
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from envwire import wire
from envwire.checking.report import Failed
from envwire.conversation import Action
from envwire.env import Env
from envwire.errors import EnvwireError, StepTimeout
from envwire.local import Probe
from envwire.signals import SignalBundle
from envwire.state import State, StepResult
from envwire.transport.dispatcher import NEEDS_HISTORY, read_outcome
from envwire.transport.requests import Request, StateRequest
from envwire.v1 import envwire_pb2 as pb

_SHOWN_CHARACTERS = 100


class Start(NamedTuple):
    task: int
    seed: int


@dataclass
class Play:
    """One path through an episode. `results[0]` is the reset, and `results[n]` follows `actions[n - 1]`."""

    start: Start
    actions: list[Action] = field(default_factory=list)
    results: list[StepResult] = field(default_factory=list)
    error: EnvwireError | None = None
    """What the last action, or the reset, gave instead of a result."""

    @property
    def last(self) -> StepResult:
        return self.results[-1]

    @property
    def is_running(self) -> bool:
        return self.error is None and not self.last.done

    @property
    def total(self) -> float:
        return sum(result.rewards.total for result in self.results)

    def upto(self, step: int) -> Play:
        return Play(self.start, self.actions[:step], self.results[: step + 1])

    def failure(self, what: str) -> Failed:
        runs = ((_show_action(action), len(list(run))) for action, run in itertools.groupby(self.actions))
        actions = ", ".join(shown if count == 1 else f"{shown} {count} times" for shown, count in runs)
        return Failed(f"{what} (task {self.start.task}, seed {self.start.seed}, actions [{actions}])")

    def error_failure(self) -> Failed:
        return self.failure(f"{type(self.error).__name__}: {str(self.error)[: 4 * _SHOWN_CHARACTERS]}")


class Process:
    """Plays in one probe. Every new play is added to `journal`."""

    def __init__(self, probe: Probe, journal: list[Play]) -> None:
        self.ask, self.close, self.journal = probe.ask, probe.close, journal
        self.reset_seconds = 0.0
        """How long the last reset took."""
        self.env = Env(self, wire.read_spec(pb.EnvironmentSpec.FromString(probe.ask("describe"))))

    def play(self, start: Start, actions: Iterable[Action] = ()) -> Play:
        """A new episode, as far as these actions go."""
        play = Play(start)
        self.journal.append(play)
        try:
            began = time.monotonic()
            state = self.env.reset(*start)
            self.reset_seconds = time.monotonic() - began
            play.results.append(
                StepResult(state, SignalBundle(), terminated=state.metadata.is_terminal, info=state.metadata.info)
            )
        except EnvwireError as error:
            play.error = error
        return self.advance(play, actions)

    def play_alone(self, start: Start, actions: Iterable[Action] = ()) -> Play:
        """With no other instance in the process, and none to reuse."""
        self.ask("forget")
        return self.play(start, actions)

    def branch(self, opening: Play, actions: Iterable[Action]) -> Play:
        """Play from this very reset where that is free, as another may draw another secret."""
        if self.env.spec.branching != "pure":
            return self.play_alone(opening.start, actions)
        self.journal.append(play := opening.upto(0))
        return self.advance(play, actions)

    def advance(self, play: Play, actions: Iterable[Action]) -> Play:
        for action in actions:
            if not play.is_running:
                break
            play.actions.append(action)
            try:
                play.results.append(self.env.step(play.last.next_state, action))
            except EnvwireError as error:
                play.error = error
        return play

    def ask_actions(self, question: str, *arguments: Any) -> list[Action]:
        messages = map(pb.Action.FromString, self.ask(question, *arguments))
        return [wire.read_action(message.text, message.tool_calls) for message in messages]

    def results_hash(self, state: State) -> bytes:
        return bytes(self.ask("results_hash", state.seal))

    def run(self, requests: Sequence[Request]) -> None:
        for request in requests:
            request.outcome = self._answer(request)

    def _answer(self, request: Request) -> Any:
        replayed = request.state.metadata.step if isinstance(request, StateRequest) and request.with_history else 0
        reply = self.ask("call", request.write(), steps=1 + replayed)
        outcome = read_outcome(request, reply, "")
        return self._answer(request) if outcome is NEEDS_HISTORY else outcome


def until_hang(plays: Iterable[Play]) -> list[Play]:
    """Each hang costs a timeout, so one is enough."""
    played = []
    for play in plays:
        played.append(play)
        if isinstance(play.error, StepTimeout):
            break
    return played


def show(value: object) -> str:
    text = repr(value)
    return text if len(text) <= _SHOWN_CHARACTERS else f"{text[:_SHOWN_CHARACTERS]}..."


def _show_action(action: Action) -> str:
    if action.tool_calls:
        return repr(action)
    if len(action.text) <= _SHOWN_CHARACTERS:
        return repr(action.text)
    # Junk is long by repetition, which this spells so that it can be pasted.
    groups = [(character, len(list(run))) for character, run in itertools.groupby(action.text)]
    character, count = max(groups, key=lambda group: group[1])
    before, _, after = action.text.partition(character * count)
    if count <= _SHOWN_CHARACTERS:
        return show(action.text)
    return " + ".join(filter(None, [before and show(before), f"{character!r} * {count}", after and show(after)]))
