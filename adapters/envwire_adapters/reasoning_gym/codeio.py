"""codeio makes a task by running one of 3,000 bundled programs. Some are unfit to run, and some fail."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from reasoning_gym.code.codeio import CodeIODataset

from envwire.errors import EnvironmentFailed

Program = dict[str, Any]

# fmt: off
_PURE_MODULES = frozenset({
    "__future__", "abc", "array", "ast", "base64", "binascii", "bisect", "calendar", "cmath", "collections",
    "copy", "csv", "dataclasses", "datetime", "decimal", "difflib", "enum", "fractions", "functools",
    "hashlib", "heapq", "io", "ipaddress", "itertools", "json", "math", "numbers", "numpy", "operator",
    "pprint", "queue", "random", "re", "statistics", "string", "struct", "sympy", "sys", "textwrap", "types",
    "typing", "unicodedata", "warnings",
})
# fmt: on
_IMPORT = re.compile(r"^[ \t]*(?:from +(\w+)[\w.]* +import\b|import +([\w., ]+))", re.MULTILINE)
_IMPURE_CALL = re.compile(
    r"\b(?:open|input|id|now|utcnow|today|fromtimestamp|SystemRandom|save|savetxt|loadtxt|empty_like)\("
    r"|\b(?:Random|RandomState|default_rng|seed)\((?:None)?\)|\b(?:np|numpy)\.empty\("
)
_ATTEMPTS = 20


def repeatable_programs(dataset: CodeIODataset) -> list[Program]:
    """The programs of a data set that was just made, each unfit one replaced by the fit one before it.

    The list keeps its length and order, so every other task is still the library's.
    """
    fit = [program if _is_repeatable(program) else None for program in dataset._jsonl_data]
    latest = next(filter(None, reversed(fit)))
    return [latest := program or latest for program in fit]


def working_item(programs: list[Program], index: int, generate: Callable[[int], dict[str, Any]]) -> dict[str, Any]:
    """Item `index`, or where its program fails, one from far beyond the data set's end. Run it in a fork."""
    CodeIODataset._jsonl_data = programs  # The library shares one list between all configs.
    for attempt in range(_ATTEMPTS):
        try:
            entry = generate(index + (attempt << 32))
        except (TypeError, ValueError, SystemExit):  # Such as a result that is no JSON.
            continue
        failed = entry["metadata"].get("input_data") == entry["metadata"].get("output_data") == {}
        if not failed and " at 0x" not in entry["question"]:
            return entry
    raise EnvironmentFailed(f"none of codeio's programs for task {index} works; skip this task")


def _is_repeatable(program: Program) -> bool:
    """Whether it keeps away from files, the network, the clock, entropy and optional packages."""
    source = f"{program['code_sample']}\n{program['input_generator']}"
    modules = {
        module.split()[0].partition(".")[0]
        for origin, listed in _IMPORT.findall(source)
        for module in (origin or listed).split(",")
        if module.strip()
    }
    # A set of its own objects is ordered by their addresses.
    orders_by_address = re.search(r"^class ", source, re.MULTILINE) and re.search(r"\bset\(", source)
    return modules <= _PURE_MODULES and not _IMPURE_CALL.search(source) and not orders_by_address
