"""What the training layer adds: TRL's reward functions beside a bare `score_many`, and masking at two depths."""

import json
import time
from pathlib import Path
from typing import Any

from benchmarks.drivers.batches import successes
from benchmarks.drivers.grading import SOLUTIONS
from benchmarks.systems.envwire import only_env
from benchmarks.trial import Stage, Tally

RESPONSES = 8192
_WARM_UP_RESPONSES = 256
_CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{{ '<|im_start|>assistant\n' }}"
)
_TEXT = "You are in a room with a table, a lamp and a door to the north. " * 3


def score_many(folder: Path, stage: Stage) -> Tally:
    pairs, tally = _responses(folder), Tally()
    with only_env(stage.address) as env:
        env.score_many(pairs[:_WARM_UP_RESPONSES])
        with stage.window():
            outcomes = env.score_many(pairs)
    tally.steps = len(successes(outcomes, tally))
    return tally


def reward_funcs(folder: Path, stage: Stage) -> Tally:
    """All the functions are called, as TRL calls them."""
    from envwire.training import Task, trl

    def rewards(count: int) -> list[list[float | None]]:
        columns = {"completions": completions[:count], "task": tasks[:count], "log_metric": lambda name, value: None}
        return [function(**columns) for function in functions]

    pairs = _responses(folder)
    with only_env(stage.address) as env:
        functions = trl.reward_funcs(env)
        tasks = [Task(env.spec.name, env.spec.fingerprint, task).reference for task, _ in pairs]
        completions = [[{"role": "assistant", "content": response}] for _, response in pairs]
        rewards(_WARM_UP_RESPONSES)
        with stage.window():
            first, *_ = rewards(RESPONSES)
    return Tally(RESPONSES - first.count(None), errors=["no reward"] * first.count(None))


def masking(turns: int, stage: Stage) -> Tally:
    """A step is a turn with 200 characters each way: its context is built, and its reply and observation are added."""
    from envwire.training import ChatTemplate, Transcript

    tokenizer, tally = _tokenizer(), Tally()
    template, reply = ChatTemplate(tokenizer), tokenizer.encode(f"{_TEXT}<|im_end|>")
    with stage.window():
        deadline = time.perf_counter() + stage.seconds
        while time.perf_counter() < deadline:
            transcript = Transcript(template, [{"role": "user", "content": _TEXT}])
            for turn in range(turns):
                transcript.context()
                transcript.add_reply(reply)
                transcript.add_observation([{"role": "user", "content": f"{tally.steps + turn} {_TEXT}"}])
            tally.steps += turns
    return tally


def _responses(folder: Path) -> list[tuple[int, str]]:
    solutions = map(json.loads, (folder / SOLUTIONS).read_bytes().splitlines())
    pairs = [(solution["task"], solution["response"]) for solution in solutions]
    return [pairs[row % len(pairs)] for row in range(RESPONSES)]


def _tokenizer() -> Any:
    """A small BPE, so that nothing is downloaded."""
    from tokenizers import ByteLevelBPETokenizer
    from transformers import PreTrainedTokenizerFast

    core = ByteLevelBPETokenizer()
    core.train_from_iterator([_TEXT], special_tokens=["<|im_start|>", "<|im_end|>"], show_progress=False)
    return PreTrainedTokenizerFast(tokenizer_object=core._tokenizer, eos_token="<|im_end|>", chat_template=_CHATML)
