"""Finds the solution in a model's response, in time linear in its length. Only the sandbox parses it as Python."""

import re
import textwrap
from collections.abc import Iterator, Sequence

from envwire_adapters.grading import without_reasoning
from envwire_adapters.grading.notation import END_OF_TURN

_OPENING = re.compile(r"([ \t]*)(`{3,}|~{3,})[ \t]*(\S*)")
_OPENING_AFTER_TEXT = re.compile(r"(?<=[^`\s])(?<![\"'])[ ]?(?=```python[ \t]*$)", re.MULTILINE)
_PYTHON = ("", "python", "python3", "py", "py3")
_ANSWER_TAG = re.compile(r"^</?answer>|</answer>$", re.MULTILINE)
_END_OF_TURN = re.compile(rf"(?:{END_OF_TURN})\s*\Z")
_INDENT = "    "


def solution_in(response: str, names: Sequence[str]) -> str:
    """After the reasoning: the last block that defines a name, or the last that is no mere use, or the bare text."""
    reply = _without_end_of_turn(without_reasoning(response)).replace("\r\n", "\n")
    reply = _OPENING_AFTER_TEXT.sub("\n", _ANSWER_TAG.sub("", reply))
    blocks = [block for block in _blocks(reply) if block.strip()]
    if not blocks:
        return reply.rstrip().removesuffix("```")
    defining = [block for block in blocks if _defines(textwrap.dedent(block), names)]
    return (defining or [block for block in blocks if not _only_uses(block)] or blocks)[-1]


def readings(code: str, stub: str, names: Sequence[str]) -> list[str]:
    """The programs that this may be meant as, likeliest first: whole, or the body of the stub's last function."""
    whole = textwrap.dedent(code)
    if not stub:
        return [whole]
    code = code.lstrip("\n")
    # A body is indented, or not at all, or has lost only its first line's indentation to a `strip()`.
    indented = textwrap.indent(whole, _INDENT)
    bodies = [code, indented] if code[0].isspace() else [indented, _INDENT + code]
    return [whole] * _defines(whole, names) + [stub + body for body in bodies]


def _without_end_of_turn(reply: str) -> str:
    """Only at the end, as a string in the code may hold such a token. Padding repeats it."""
    end = len(reply)
    while token := _END_OF_TURN.match(reply, max(reply.rfind("<", 0, end), 0), end):
        end = token.start()
    return reply[:end]


def _blocks(reply: str) -> Iterator[str]:
    """A block that is never closed runs to the end."""
    lines = iter(reply.split("\n"))
    for line in lines:
        if "`" not in line.lstrip(" \t`") and (opening := _OPENING.match(line)):
            indent, fence, language = opening.groups()
            block = []
            for inner in lines:
                if _closes(inner, fence, indent):
                    block.append(inner.rstrip().rstrip(fence[0]))
                    break
                block.append(inner)
            if language.lower() in _PYTHON:
                yield "\n".join(block)


def _closes(line: str, fence: str, indent: str) -> bool:
    """A fence that is indented further belongs to the code, as in a docstring."""
    is_nested = line.lstrip().startswith(fence) and line.startswith(indent + _INDENT)
    return line.rstrip().endswith(fence) and not is_nested


def _only_uses(block: str) -> bool:
    """As do an example call and its output."""
    return re.search(r"\b(?:return|yield|def|class|lambda)\b", block) is None


def _defines(code: str, names: Sequence[str]) -> bool:
    name = f"(?:{'|'.join(map(re.escape, names))})"
    return re.search(rf"^(?:(?:def|class) +{name}\b|{name} *=(?!=))", code, re.MULTILINE) is not None
