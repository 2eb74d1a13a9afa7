"""The ids that ask one question: `rg:` from Reasoning Gym, and `math:`, `qa:`, `logic:` and `eval:` from data sets."""

from __future__ import annotations

import hashlib
import json
from abc import abstractmethod
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

from gem.utils.parsing import extract_last_boxed_answer, extract_last_tagged_answer
from gem.utils.qa_em import em_check

from envwire import Action, Environment, InvalidRequest, RewardType, Signal, SignalBundle, TimeStep
from envwire_adapters.gem.tools import ToolUse
from envwire_adapters.grading import OverBudget, within_budget
from envwire_adapters.reasoning_gym import scoring
from envwire_adapters.reasoning_gym.options import make_config
from envwire_adapters.reasoning_gym.tasks import Tasks

_LONGEST_REPLY = 32_000  # Characters that are read, from the end. GEM's patterns take quadratic time.
_GRADING_SECONDS = 3.0


class Progress(NamedTuple):
    gold: Any
    tool_uses: int = 0


class Questions(Environment[Progress]):
    """Task n is question n. `tool_options` are those of `ToolUse`."""

    signals = ("reward", "tool")
    form = r"\boxed{%s}"
    contents: object
    """What the questions and their grading depend on."""

    def __init__(self, spec: Any, /, **tool_options: Any) -> None:
        self._id, self._registered = spec.id, spec.kwargs
        self._tool_use = ToolUse.from_options(tool_options)
        self.max_steps = 1 + (self._tool_use.max_tool_uses if self._tool_use else 0)
        self.deterministic = self._tool_use is None  # A program can read the clock.

    @abstractmethod
    def ask(self, task: int) -> tuple[str, Any]:
        """The question and its gold."""

    @abstractmethod
    def score(self, reply: str, gold: Any) -> float: ...

    @abstractmethod
    def right_answer(self, gold: Any) -> str | None: ...

    def identity(self) -> object:
        return [metadata.version("gem-llm"), self._id, self.contents, repr(self._tool_use)]

    def own_hidden(self, hidden: Progress) -> Any:
        return hidden.gold

    def reference(self, task: int, seed: int) -> list[str] | None:
        answer = self.right_answer(self.ask(task)[1])
        return [self.form % answer] if answer else None

    def example_actions(self) -> list[str]:
        return [self.form % 0]

    def reset(self, task: int, seed: int) -> TimeStep[Progress]:
        question, gold = self.ask(task)
        return TimeStep(self._tool_use.offer(question) if self._tool_use else question, hidden=Progress(gold))

    def step(self, hidden: Progress, action: Action) -> TimeStep[Progress]:
        reply = action.text[-_LONGEST_REPLY:]
        if self._tool_use and (used := self._tool_use.run(reply, hidden.tool_uses)):
            output, reward = used
            rewards = SignalBundle((Signal("tool", RewardType.STEP, reward),))
            return TimeStep(output, hidden=Progress(hidden.gold, hidden.tool_uses + 1), rewards=rewards)
        try:
            reward, info = self.score(reply, hidden.gold), {}
        except OverBudget:
            reward, info = 0.0, {"grading_timeout": True}
        rewards = SignalBundle((Signal("reward", RewardType.OUTCOME, reward),))
        return TimeStep("", hidden=hidden, rewards=rewards, terminated=True, success=reward == 1, info=info)


class Procedural(Questions):
    """Generated and scored through the reasoning_gym adapter, which guards the scorers that would run an answer."""

    def __init__(self, spec: Any, /, *, size: int | None = None, seed: int | None = None, **tool_options: Any) -> None:
        super().__init__(spec, **tool_options)
        name = spec.kwargs["name"]
        if name == "composite":
            raise InvalidRequest("GEM gives it no data sets to mix: use reasoning_gym/composite")
        given = {option: value for option, value in {"size": size, "seed": seed}.items() if value is not None}
        config = make_config(name, {"size": spec.kwargs["size"], "seed": spec.kwargs["seed"]} | given)
        self._tasks, self.num_tasks = Tasks(name, config), config.size
        self.contents = [metadata.version("reasoning-gym"), config.size, config.seed]

    def close(self) -> None:
        self._tasks.close()

    def ask(self, task: int) -> tuple[str, Any]:
        entry = self._tasks(task)
        return entry["question"], scoring.for_scoring(self._tasks, entry)

    def score(self, reply: str, gold: Any) -> float:
        answer = extract_last_boxed_answer(reply)
        return 0.0 if answer is None else scoring.score(self._tasks, answer, gold)

    def right_answer(self, gold: Any) -> str | None:
        return gold["answer"] and str(gold["answer"])


class _FromDataSet(Questions):
    def __init__(
        self, spec: Any, /, *, dataset: str | Path = "", split: str | None = None, **tool_options: Any
    ) -> None:
        super().__init__(spec, **tool_options)
        usual = spec.kwargs["dataset_name"]
        self._columns = [spec.kwargs["question_key"], spec.kwargs["answer_key"]]
        if not dataset:
            raise InvalidRequest(
                f"its questions are on the Hugging Face hub: set dataset={usual!r} to download them, or set it "
                f"to a file with the columns {' and '.join(self._columns)}"
            )
        self._source, self._split = str(dataset), split or (spec.kwargs.get("split") if dataset == usual else None)

    def setup(self) -> None:
        # Arrow takes a while to import, and games have no use for it.
        from envwire_adapters.huggingface.columns import ColumnNames
        from envwire_adapters.huggingface.sources import read_rows
        from envwire_adapters.huggingface.tables import TableReader

        reader = TableReader(ColumnNames(self._columns[0], self._columns[1], None))
        self._rows: list[tuple[str, list[str]]] = []
        for place, number, row in read_rows(self._source, reader, config=None, split=self._split, revision=None):
            question, gold = map(row.get, self._columns)
            if not isinstance(question, str) or gold in (None, []):
                raise InvalidRequest(f"{place} {number} needs the columns {' and '.join(self._columns)}")
            self._rows.append((question, list(map(str, gold if isinstance(gold, list) else [gold]))))
        self.num_tasks = len(self._rows)
        self.contents = hashlib.sha256(json.dumps(self._rows).encode()).hexdigest()

    def ask(self, task: int) -> tuple[str, Any]:
        return self._rows[task]

    def right_answer(self, gold: Any) -> str:
        return str(gold[0])


class Mathematics(_FromDataSet):
    def setup(self) -> None:
        super().setup()
        from envwire_adapters.gem.mathematics import is_correct  # SymPy is slow to import, too.

        self._is_correct = is_correct

    def score(self, reply: str, gold: Any) -> float:
        return float(within_budget(self._is_correct, reply, gold, seconds=_GRADING_SECONDS))


class Trivia(_FromDataSet):
    def setup(self) -> None:
        super().setup()
        from gem.envs.qa_env import apply_prompt  # And so is `datasets`.

        self._rows = [(apply_prompt({"question": question})["question"], gold) for question, gold in self._rows]
        self._extract = extract_last_boxed_answer
        if not self._registered.get("extract_boxed"):
            self._extract, self.form = extract_last_tagged_answer, "<answer>%s</answer>"

    def score(self, reply: str, gold: Any) -> float:
        answer = self._extract(reply)
        return float(answer is not None and em_check(answer, gold))
