"""The environment under check, and the episodes that the rules share."""

from __future__ import annotations

import random
import time
from collections.abc import Iterator
from functools import cached_property

from envwire.checking.answers import Answers, find_answers
from envwire.checking.budget import Budget
from envwire.checking.plays import Play, Process, Start, until_hang
from envwire.checking.report import Skipped
from envwire.conversation import Action, ToolCall
from envwire.errors import EnvwireError, StepTimeout
from envwire.local import Probe

_STARTS = 6
_STEPS = 12
_GENERIC_ACTIONS = ("0", "1", "2", "a", "yes", "look", "left", "right", "I do not know.", "<answer>1</answer>")


class Subject:
    def __init__(self, process: Process, second: Probe, budget: Budget) -> None:
        self.process, self._second, self.budget = process, second, budget
        self.spec, self.journal = process.env.spec, process.journal
        if self.spec.deterministic and self.spec.branching != "none":
            second.launch()
        self.hook_errors: dict[str, str] = {}
        """What went wrong in `reference` or `example_actions`. The rules go on without them."""
        self.examples = self._ask_hook("example_actions")
        self.references: dict[Start, list[Action]] = {}
        """For each start that there was time to play."""
        with budget.apart() as self.opening_cuts:
            self.plays = until_hang(self._ordinary_plays())
        self.played_at = time.time()
        self.answer_cuts: list[str] = []

    @cached_property
    def other_process(self) -> Process:
        return Process(self._second, self.journal)

    @cached_property
    def answers(self) -> list[Answers]:
        with self.budget.apart() as self.answer_cuts:
            starts = self.budget.take([*self.references.items()], "tasks' answers", least=2)
            return [find_answers(self.process, self.budget, *start, self.examples) for start in starts]

    def baseline(self) -> list[Play]:
        """Episodes that were played alone, as far as they went without an error."""
        self.require_play()
        # Without the wins, state that only a right answer brings out would go unseen.
        plays = [*self.plays, *(answers.win for answers in self.answers if answers.win)]
        return [play.upto(len(play.results) - 1) for play in plays if play.results]

    def require_play(self) -> None:
        if any(isinstance(play.error, StepTimeout) for play in self.plays):
            raise Skipped("ordinary play hangs")
        if not any(play.results for play in self.plays):
            raise Skipped("no reset succeeds")

    def _ask_hook(self, hook: str, *arguments: int) -> list[Action]:
        if hook not in self.hook_errors:
            try:
                return self.process.ask_actions(hook, *arguments)
            except EnvwireError as error:
                self.hook_errors[hook] = f"{hook}({', '.join(map(str, arguments))}): {error}"
        return []

    def _ordinary_plays(self) -> Iterator[Play]:
        tool_calls = [Action(tool_calls=(ToolCall("call", tool.name),)) for tool in self.spec.tools]
        generic = [*map(Action, _GENERIC_ACTIONS), *tool_calls]
        count = self.spec.num_tasks or _STARTS
        tasks = [0, 1, 2, count // 2, count - 2, count - 1] if count > _STARTS else range(_STARTS)
        starts = [Start(task % count, seed) for seed, task in enumerate(tasks)]
        for start in self.budget.take(starts, "tasks", least=2):
            reference = self.references[start] = self._ask_hook("reference", *start)
            repertoire = [*(self.examples or generic), *reference]
            yield self.process.play_alone(start, random.Random(start.seed).choices(repertoire, k=_STEPS))
            if reference:
                yield self.process.play_alone(start, reference)
