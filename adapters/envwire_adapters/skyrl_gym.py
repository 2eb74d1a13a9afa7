"""`skyrl_gym/gsm8k`: SkyRL-Gym's environments, on a file of tasks in SkyRL's format."""

import hashlib
import json
from collections.abc import Callable
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypedDict

import msgspec
from skyrl_gym.envs.registration import load_env_creator, registry

from envwire import Action, Environment, InvalidRequest, Observation, RewardType, Signal, SignalBundle, TimeStep, hints
from envwire_adapters.huggingface.columns import ColumnNames
from envwire_adapters.huggingface.tables import FORMATS, TableReader, file_format


class _Message(TypedDict):
    role: str
    content: str


_Prompt = Annotated[list[_Message], msgspec.Meta(min_length=1)]


class _Kind(NamedTuple):
    gold_column: str
    form: str


_SERVED = {
    "aime": _Kind("reward_model", "Answer: {}"),
    "gsm8k": _Kind("reward_spec", "#### {}"),
    "gsm8k_multi_turn": _Kind("reward_spec", "#### {}"),
}
"""All that a step changes in these is the count of turns."""

_REFUSED = {
    "lcb": "it runs solutions outside a sandbox and times them by the clock: use the `code` adapter",
    "search": "it shows the policy an outage of its retrieval server as a result, and grades the episode anyway",
    "searchcode": "it runs the policy's Python outside a sandbox",
    "text2sql": "it runs the policy's SQL with the right to write files, and times it by the clock",
}


class Progress(NamedTuple):
    task: int
    ground_truth: str
    turns: int = 0


class SkyRLEnvironment(Environment[Progress]):
    """Task n is the file's row n, among those for this environment."""

    signals = ("reward",)

    def __init__(self, name: str, /, *, data: str | Path, max_turns: int | None = None) -> None:
        if max_turns is not None and (type(max_turns) is not int or max_turns < 1):
            raise InvalidRequest(f"option 'max_turns' must be a whole number above 0, not {max_turns!r}")
        self._name, self._kind, self._path, self._max_turns = name, _SERVED[name], Path(data).expanduser(), max_turns
        self._class = load_env_creator(registry[name].entry_point)

    def setup(self) -> None:
        if file_format(self._path.name) not in FORMATS or not self._path.is_file():
            raise InvalidRequest(f"option 'data' must name a Parquet or JSONL file, and {self._path} is none")
        reader = TableReader(ColumnNames("prompt", self._kind.gold_column, None))
        self._tasks = [
            self._task(row, f"{place} {number}")
            for place, number, row in reader.rows(str(self._path), self._path.name)
            if row.get("env_class") in (None, self._name)
        ]
        if not self._tasks:
            raise InvalidRequest(f"{self._path.name} has no row whose env_class is {self._name!r}")
        self.num_tasks = len(self._tasks)
        self.max_steps = max(self._open(task).max_turns for task in range(self.num_tasks))

    def identity(self) -> object:
        return [metadata.version("skyrl-gym"), self._name, hashlib.sha256(json.dumps(self._tasks).encode()).digest()]

    def reference(self, task: int, seed: int) -> list[str]:
        return [self._kind.form.format(self._open(task).ground_truth)]

    def example_actions(self) -> list[str]:
        return [self._kind.form.format(0)]

    def reset(self, task: int, seed: int) -> TimeStep[Progress]:
        env = self._open(task)
        messages, _ = env.init(self._tasks[task][0])
        return TimeStep(_observation(messages), hidden=Progress(task, env.ground_truth))

    def step(self, hidden: Progress, action: Action) -> TimeStep[Progress]:
        env = self._open(hidden.task)
        env.turns = hidden.turns
        result = env.step(action.text)
        reward, done = float(result["reward"]), result["done"]
        return TimeStep(
            _observation(result["observations"]),
            hidden=Progress(hidden.task, hidden.ground_truth, env.turns),
            rewards=SignalBundle((Signal("reward", RewardType.OUTCOME if done else RewardType.STEP, reward),)),
            terminated=done,
            success=reward == 1 if done else None,
        )

    def _open(self, task: int) -> Any:
        return self._class(extras=self._tasks[task][1])

    def _task(self, row: dict[str, Any], place: str) -> tuple[_Prompt, dict[str, Any]]:
        """The prompt, and the `extras` that the library reads."""
        column = self._kind.gold_column
        try:
            prompt = msgspec.convert(row["prompt"], _Prompt)
            gold = msgspec.convert(row[column]["ground_truth"], str | int)
            turns = self._max_turns or row.get("max_turns") or (row.get("extra_info") or {}).get("max_turns")
            limit = {"max_turns": int(turns)} if turns else {}
        except (msgspec.ValidationError, LookupError, TypeError, ValueError, AttributeError):
            raise InvalidRequest(
                f"{place} needs `prompt`, a list of messages with role and content, and `{column}` with a "
                "ground_truth; any max_turns must be a whole number"
            ) from None
        # The library compares texts, so a number would match no answer.
        return prompt, {column: {"ground_truth": str(gold)}, "extra_info": limit}


def find(name: str) -> Callable[..., SkyRLEnvironment]:
    if name in _REFUSED:
        raise InvalidRequest(f"SkyRL-Gym's {name} is not served, as {_REFUSED[name]}")
    if name not in _SERVED:
        raise hints.unknown("SkyRL-Gym environment", name, names())
    return partial(SkyRLEnvironment, name)


def names() -> list[str]:
    return list(_SERVED)


def _observation(messages: list[dict[str, str]]) -> str | Observation:
    if len(messages) == 1 and messages[0]["role"] == "user":
        return messages[0]["content"]
    return Observation("\n\n".join(message["content"] for message in messages), messages=messages) if messages else ""
