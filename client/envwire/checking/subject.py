"""The environment under check, and the episodes that the rules share."""

from __future__ import annotations

import contextlib
import random
import time
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from envwire import local
from envwire.checking.answers import Answers, find_answers
from envwire.checking.plays import Play, Process, Start, until_hang
from envwire.checking.report import Skipped
from envwire.conversation import Action, ToolCall
from envwire.errors import EnvwireError, StepTimeout

_STARTS = 6
_STEPS = 12
_GENERIC_ACTIONS = ("0", "1", "2", "a", "yes", "look", "left", "right", "I do not know.", "<answer>1</answer>")


class Subject:
    def __init__(
        self, id: str, options: dict[str, Any], timeout: float, pool: dict[str, Any], processes: contextlib.ExitStack
    ) -> None:
        self.journal: list[Play] = []
        first, self._second = local.probe(id, options, timeout, pool), local.probe(id, options, timeout, pool)
        processes.callback(first.close)
        processes.callback(self._second.close)
        self.process = Process(first, self.journal)
        self.spec = self.process.env.spec
        self._second.launch()

        count = self.spec.num_tasks or _STARTS
        tasks = [0, 1, 2, count // 2, count - 2, count - 1] if count > _STARTS else range(_STARTS)
        self.starts = [Start(task % count, seed) for seed, task in enumerate(tasks)]
        self.hook_errors: dict[str, str] = {}
        """What went wrong in `reference` or `example_actions`. The rules go on without them."""
        self.examples = self._ask_hook("example_actions")
        self.references = {start: self._ask_hook("reference", *start) for start in self.starts}
        self.plays = until_hang(self._ordinary_plays())
        self.played_at = time.time()

    @cached_property
    def other_process(self) -> Process:
        return Process(self._second, self.journal)

    @cached_property
    def answers(self) -> list[Answers]:
        return [find_answers(self.process, start, self.references[start], self.examples) for start in self.starts]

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
        for start, reference in self.references.items():
            repertoire = [*(self.examples or generic), *reference]
            yield self.process.play_alone(start, random.Random(start.seed).choices(repertoire, k=_STEPS))
            if reference:
                yield self.process.play_alone(start, reference)
