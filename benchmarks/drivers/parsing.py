"""Parses a reply of 1 kB of reasoning and one call with three arguments, over and over, in the client's process."""

# ruff: noqa: RUF001 (DeepSeek's tokens are spelt with full-width bars)

import json
import time

from benchmarks.trial import Stage, Tally
from envwire import Tool
from envwire.tools import parse_tool_calls

_ARGUMENTS = {"query": "the boiling point of ethanol at 2,000 m", "limit": 5, "sites": ["docs", "papers"]}
_TYPES = {"query": "string", "limit": "integer", "sites": "array"}
_TOOLS = (Tool("search", "", {"type": "object", "properties": {key: {"type": kind} for key, kind in _TYPES.items()}}),)
_BATCH = 100

_REASONING = "I do not know this figure, so I will look it up. " * 20
_THINK = f"<think>\n{_REASONING}\n</think>\n\n"
_JSON = json.dumps(_ARGUMENTS)
_BARE = {key: value if isinstance(value, str) else json.dumps(value) for key, value in _ARGUMENTS.items()}
_PARAMETERS = "".join(f"<parameter={key}>\n{value}\n</parameter>\n" for key, value in _BARE.items())
_PAIRS = "".join(f"<arg_key>{key}</arg_key><arg_value>{value}</arg_value>" for key, value in _BARE.items())
_KEYWORDS = ", ".join(f"{key}={value!r}" for key, value in _ARGUMENTS.items())

REPLIES = {
    "hermes": f'{_THINK}<tool_call>\n{{"name": "search", "arguments": {_JSON}}}\n</tool_call><|im_end|>',
    "qwen_xml": f"{_THINK}<tool_call>\n<function=search>\n{_PARAMETERS}</function>\n</tool_call><|im_end|>",
    "llama3": f'{_THINK}{{"name": "search", "parameters": {_JSON}}}<|eot_id|>',
    "pythonic": f"{_THINK}<|tool_call_start|>[search({_KEYWORDS})]<|tool_call_end|><|im_end|>",
    "mistral": f"[THINK]{_REASONING}[/THINK][TOOL_CALLS]search[ARGS]{_JSON}</s>",
    "deepseek": f"{_THINK}<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>search<｜tool▁sep｜>{_JSON}"
    "<｜tool▁call▁end｜><｜tool▁calls▁end｜><｜end▁of▁sentence｜>",
    "glm": f"{_THINK}<tool_call>search{_PAIRS}</tool_call>",
    "harmony": f"<|channel|>analysis<|message|>{_REASONING}<|end|>"
    f"<|start|>assistant to=functions.search<|channel|>commentary json<|message|>{_JSON}<|call|>",
}


def parse(format: str, stage: Stage) -> Tally:
    """A step is a call that was read rightly. `auto` takes the replies of all formats in turn."""
    replies = list(REPLIES.values()) if format == "auto" else [REPLIES[format]]
    parse_tool_calls(replies[0], format, _TOOLS)  # Compiles the format's patterns.
    tally = Tally()
    with stage.window():
        deadline = time.perf_counter() + stage.seconds
        while time.perf_counter() < deadline and not tally.errors:
            for reply in replies * _BATCH:
                calls = parse_tool_calls(reply, format, _TOOLS).tool_calls
                if len(calls) == 1 and calls[0].arguments == _ARGUMENTS:
                    tally.steps += 1
                else:
                    tally.errors.append(f"{format} was misread as {calls}")
    return tally
