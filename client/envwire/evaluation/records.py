"""What a run's folder holds: `run.json` is a `Run`, and each line of `samples.jsonl` is a `Sample`.

Users keep these. A field with a default may be added; any other change needs a new `FORMAT`, and a way to read the old.
"""

from __future__ import annotations

import json
import operator
from collections.abc import Container, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from envwire.agents.redaction import redacted
from envwire.agents.trajectory import Ending, Failure
from envwire.conversation import Action, Message, Tool, ToolCall
from envwire.errors import InvalidRequest
from envwire.signals import Signal
from envwire.wire import valid_text

FORMAT = 1
RUN_FILE, SAMPLES_FILE, SUMMARY_FILE = "run.json", "samples.jsonl", "summary.json"


class Settings(msgspec.Struct, frozen=True):
    """All that shapes the samples, apart from the environments."""

    model: str
    api: str = ""
    """Either "openai" or "anthropic". Empty for a policy of your own, or for responses from a file."""
    base_url: str = ""
    samples: int = 1
    """For each task."""
    seed: int = 0
    sampling: dict[str, Any] = {}
    """The fields of each request."""
    text_tools: bool = False
    system_prompt: str | None = None
    last_turns: int | None = None
    keep_reasoning: bool = True
    max_steps: int | None = None
    max_rollout_tokens: int | None = None
    timeout: float | None = None


class Subject(msgspec.Struct, frozen=True):
    """An environment as it was evaluated."""

    name: str
    tasks: int
    samples: int
    """How many the finished run has, over all these tasks."""
    options: dict[str, Any] | None = None
    """What it was made with. None where that is not known, as on a server: `name` then need not be an id."""
    version: str = ""
    fingerprint: str = ""


class Run(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    started: str
    versions: dict[str, str]
    settings: Settings
    environments: list[Subject]
    rescored_from: str = ""
    """The SHA-256 of the file that the responses came from."""


class StepRecord(msgspec.Struct, frozen=True, omit_defaults=True):
    message: int
    """The place of its action among the sample's messages. Those up to the next step's are the answer to it."""
    response: str
    """The model's own text, with any tool calls that it wrote out."""
    reward: float
    signals: tuple[Signal, ...] = ()
    reasoning: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    failed_calls: tuple[str, ...] = ()
    """The ids of the calls whose result is an error."""
    finish_reason: str | None = None
    prompt_tokens: int | None = None
    response_tokens: int | None = None
    info: dict[str, Any] = {}


class Key(NamedTuple):
    environment: str
    task: int
    sample: int


class Sample(msgspec.Struct, frozen=True, kw_only=True):
    """One rollout. One that failed has a `failure`, the steps before it, and neither reward nor success."""

    environment: str
    task: int
    sample: int = 0
    seed: int = 0
    ending: Ending
    reward: float | None
    success: bool | None = None
    failure: Failure | None = None
    seconds: float = 0.0
    timed_out_before: bool = False
    """Whether it replaces a try that ran out of time. Trying again favours short replies."""
    messages: list[Message] = []
    """The whole episode in OpenAI's chat form, with images as data URLs."""
    tools: tuple[Tool, ...] = ()
    steps: list[StepRecord] = []

    @property
    def key(self) -> Key:
        return Key(self.environment, self.task, self.sample)

    @property
    def signals(self) -> dict[str, float | None]:
        """Each signal's sum over the steps, without its weight. None for one that gave only feedback."""
        sums: dict[str, float | None] = {}
        for step in self.steps:
            for signal in step.signals:
                so_far = sums.get(signal.name)
                sums[signal.name] = so_far if signal.reward is None else (so_far or 0.0) + signal.reward
        return sums

    def action(self, step: StepRecord) -> Action:
        """What the environment was given in one of the steps."""
        return Action(self.messages[step.message]["content"], step.tool_calls)


class _Versioned(msgspec.Struct):
    format: int


def encode(value: object) -> bytes:
    """As JSON. A policy may count in NumPy's integers, and an environment's `info` may hold a lone surrogate."""
    try:
        return msgspec.json.encode(value, enc_hook=operator.index)
    except UnicodeEncodeError:
        text = json.dumps(msgspec.to_builtins(value, enc_hook=operator.index), ensure_ascii=False)
        return msgspec.json.encode(json.loads(valid_text(text)))


def as_stored(value: object) -> Any:
    """Settings or options as plain JSON values, and without credentials."""
    return redacted(json.loads(encode(msgspec.to_builtins(value, enc_hook=str, str_keys=True))))


def read_run(folder: str | Path) -> Run:
    path = Path(folder, RUN_FILE)
    try:
        stored = path.read_bytes()
        if (format := msgspec.json.decode(stored, type=_Versioned).format) != FORMAT:
            raise InvalidRequest(f"{path} has format {format}, and this envwire reads only {FORMAT}; upgrade envwire")
        return msgspec.json.decode(stored, type=Run)
    except OSError as error:
        raise InvalidRequest(f"cannot read {path} ({error.strerror}); give the --out folder of a run") from None
    except ValueError as error:
        raise InvalidRequest(f"{path} does not describe a run: {error}") from None


def read_samples(folder: str | Path) -> Iterator[Sample]:
    """Each sample once: the scored ones in the order in which they finished, then those whose last try failed.

    The run may still be going, or have been killed within a line.
    """
    names = {subject.name for subject in read_run(folder).environments}
    scored: set[Key] = set()
    failed: dict[Key, Sample] = {}
    for sample in _tries(Path(folder, SAMPLES_FILE), names):
        if (key := sample.key) in scored:
            continue
        if sample.failure:
            failed[key] = sample
        else:
            scored.add(key)
            failed.pop(key, None)
            yield sample
    yield from failed.values()


def _tries(path: Path, environments: Container[str]) -> Iterator[Sample]:
    if not path.exists():
        return
    decoder = msgspec.json.Decoder(Sample)
    with path.open("rb") as lines:
        for number, line in enumerate(lines, 1):
            try:
                sample = decoder.decode(line)
            except ValueError as error:
                if not line.endswith(b"\n"):
                    return
                raise InvalidRequest(f"line {number} of {path} is damaged ({error}); delete that line") from None
            if sample.environment not in environments:
                raise InvalidRequest(f"line {number} of {path} is from another run; delete that line")
            yield sample
