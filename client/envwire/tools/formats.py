"""The formats: which marks open a call in each, and what reads the text after them."""

# ruff: noqa: RUF001 (DeepSeek's tokens are spelt with full-width bars)

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from envwire.tools import json_calls, python_calls, tagged_calls
from envwire.tools.reply import Reply

Reader = Callable[[Reply], None]

CLOSER = re.compile(
    r"\s*(?:</(?:tool_call|function|function_calls)>|<\|(?:call|tool_call_end|python_end|eom_id)\|>"
    rf"|<｜tool▁calls?▁end｜>|</{tagged_calls.DSML}(?:invoke|\w*calls)>)"
)
END_OF_TURN = re.compile(
    r"(?:<\|(?:im_end|eot_id|eom_id|eot|endoftext|return|observation|user)\|>|<｜end▁of▁sentence｜>|</s>)\s*\Z"
)
_DEEPSEEK_CALL = re.compile(rf"\s*(?:<｜tool▁call▁begin｜>|<{tagged_calls.DSML}invoke)")
_HARMONY_RECIPIENT = re.compile(r"\s*to=[^<]{1,200}<\|")


@dataclass(frozen=True)
class Syntax:
    readers: Mapping[str, Reader]
    """For each mark, what reads the text after it."""
    unmarked: Sequence[tuple[Callable[[Reply], object], Reader]] = ()
    """For calls that have no mark: how to recognise one where the reply begins, and its reader."""
    on_any_line: bool = False
    """Whether such a call may also begin a later line."""


def _read_python_tag(reply: Reply) -> None:
    read = python_calls.read_calls if python_calls.sees_call(reply) else json_calls.read_objects
    read(reply)


def _read_deepseek_section(reply: Reply) -> None:
    if not reply.sees(_DEEPSEEK_CALL):
        reply.read_call(lambda reply: reply.expect(_DEEPSEEK_CALL, "the token that begins a call"))


def _read_any_tool_call(reply: Reply) -> None:
    """Three families share `<tool_call>`, and differ in what follows it."""
    if tagged_calls.sees_glm(reply):
        tagged_calls.read_glm(reply)
    elif tagged_calls.sees_function(reply):
        tagged_calls.read_qwen(reply)
    else:
        json_calls.read_objects(reply)


SYNTAXES = {
    "hermes": Syntax({"<tool_call>": json_calls.read_objects}),
    "qwen_xml": Syntax({"<tool_call>": tagged_calls.read_qwen, "<function=": tagged_calls.read_function}),
    "llama3": Syntax(
        {"<|python_tag|>": _read_python_tag, "<function=": tagged_calls.read_function},
        unmarked=[(json_calls.sees_object, json_calls.read_objects)],
        on_any_line=True,
    ),
    "pythonic": Syntax(
        dict.fromkeys(("<|tool_call_start|>", "<|python_start|>", "<function_calls>"), python_calls.read_calls)
        | {"<|python_tag|>": _read_python_tag},
        unmarked=[(python_calls.sees_list, python_calls.read_calls)],
        on_any_line=True,
    ),
    "mistral": Syntax({"[TOOL_CALLS]": json_calls.read_mistral}),
    "deepseek": Syntax(
        {
            "<｜tool▁calls▁begin｜>": _read_deepseek_section,
            "<｜tool▁call▁begin｜>": json_calls.read_deepseek,
            **{f"<｜DSML｜{name}>": _read_deepseek_section for name in (" calls", "tool_calls", "function_calls")},
            **dict.fromkeys(("<｜DSML｜invoke", "<｜DSML｜ invoke"), tagged_calls.read_invoke),
        }
    ),
    "glm": Syntax({"<tool_call>": tagged_calls.read_glm}),
    "harmony": Syntax(
        {
            "<|start|>": json_calls.read_harmony,
            "<|channel|>": json_calls.read_harmony,
            "<|end|>": lambda reply: reply.said.append("\n"),
        },
        unmarked=[(lambda reply: reply.sees(_HARMONY_RECIPIENT), json_calls.read_harmony)],
    ),
}
SYNTAXES["auto"] = Syntax(
    {mark: read for syntax in SYNTAXES.values() for mark, read in syntax.readers.items()}
    | {"<tool_call>": _read_any_tool_call},
    unmarked=[entry for syntax in SYNTAXES.values() for entry in syntax.unmarked],
)

FORMATS = tuple(SYNTAXES)
