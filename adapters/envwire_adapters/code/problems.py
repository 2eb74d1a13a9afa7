"""Reads problems from HumanEval or from the user's file."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from envwire import InvalidRequest
from envwire_adapters.code.suites import BadProblem, Suite, parse, read_suite
from envwire_adapters.huggingface.columns import ColumnNames, cell
from envwire_adapters.huggingface.tables import TableReader, file_format

HUMANEVAL = "humaneval"
_FORMATS = (".jsonl", ".ndjson", ".json", ".parquet")

# The first of each that a row has is used.
_PROMPTS = ("prompt", "question", "problem", "text", "instruction", "description")
_TESTS = ("test", "tests", "test_list", "test_code")
_SOLUTIONS = ("canonical_solution", "solution", "reference", "code")
_TEST_SETUP = ("test_setup_code", "test_imports")


@dataclass(frozen=True)
class Problem:
    prompt: str
    stub: str
    """The prompt as a program, where it is the start of one; else empty."""
    suite: Suite
    reference: str


@dataclass(frozen=True)
class ProblemReader:
    prompt_column: str | None
    tests_column: str | None
    solution_column: str | None

    def read(self, source: str) -> list[Problem]:
        path, problems = _path_of(source), []
        table = TableReader(ColumnNames(self.prompt_column or _PROMPTS, self.tests_column, ""))
        for place, number, row in table.rows(str(path), path.name):
            try:
                problems.append(self._problem(row))
            except BadProblem as error:
                raise InvalidRequest(f"{place} {number}: {error}") from None
        if not problems:
            raise InvalidRequest(f"{path.name} has no problems")
        return problems

    def _problem(self, row: dict[str, Any]) -> Problem:
        prompt = _required(row, "prompt", self.prompt_column, _PROMPTS)
        tests = _required(row, "tests", self.tests_column, _TESTS)
        named = self.solution_column
        reference = _required(row, "solution", named, ()) if named else _text(row, _SOLUTIONS)
        names = _text(row, ["entry_point"]).replace(",", " ").split()
        if not all(map(str.isidentifier, names)):
            raise BadProblem("entry_point must be the name of a function or a class, or a list of such names")
        stub = _stub(prompt)
        suite = read_suite(f"{_text(row, _TEST_SETUP)}\n{tests}".removeprefix("\n"), stub, reference, names)
        return Problem(prompt, stub, suite, reference)


def _path_of(source: str) -> Path:
    if source == HUMANEVAL:
        from human_eval.data import HUMAN_EVAL

        return Path(HUMAN_EVAL)
    path = Path(os.path.expanduser(source))
    if not path.is_file():
        raise InvalidRequest(f"there is no file {path.absolute()}; use code/humaneval, or code//path if absolute")
    if file_format(source) not in _FORMATS:
        raise InvalidRequest(f"cannot read {path.name}: save it as one of {', '.join(_FORMATS)}")
    return path


def _stub(prompt: str) -> str:
    if re.search(r"^(?:def|class) ", prompt, re.MULTILINE):
        for ending in ("\n", "\n    pass\n", "\n        pass\n"):  # A signature alone is not yet a program.
            try:
                parse(prompt.rstrip() + ending)
            except (SyntaxError, ValueError):
                continue
            return prompt.rstrip() + ending
    return ""


def _required(row: dict[str, Any], role: str, named: str | None, usual: Sequence[str]) -> str:
    names = [named] if named else usual
    if not (text := _text(row, names)):
        raise BadProblem(
            f"there is nothing in a column named {' or '.join(map(repr, names[:3]))}; "
            f"fill it, or set {role}_column to one of {', '.join(map(repr, row))}"
        )
    return text


def _text(row: dict[str, Any], names: Sequence[str]) -> str:
    """The first of these cells that is filled. A list is its lines."""
    for name in names:
        value = cell(row, tuple(name.split("."))) or ""
        lines = value if isinstance(value, list) else [value]
        if not all(isinstance(line, str) for line in lines):
            raise BadProblem(f"the column {name!r} must hold text or a list of texts")
        if (text := "\n".join(lines).replace("\r\n", "\n")).strip():
            return text
    return ""
