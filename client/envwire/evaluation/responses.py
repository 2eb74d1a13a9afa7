"""A file of responses that were made elsewhere."""

from __future__ import annotations

import csv
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TextIO

from envwire import limits
from envwire.errors import InvalidRequest
from envwire.evaluation.records import Sample, StepRecord

_Row = Iterable[tuple[str, Any]]
"""Names and values. A number is the text that it was written as."""

_TABLES = (".csv", ".tsv", ".txt")
_WHOLE_NUMBER = re.compile(r"([0-9]{1,20})([.,]00?)?")  # Not `1.000`, which may be a thousand.
_NOT_BLANK = re.compile(r"\S")


def read_responses(path: Path) -> list[Sample]:
    """From a table, JSON lines or a JSON list. The samples are yet to be graded, and hold only the model's side."""
    samples: list[Sample] = []
    seen: Counter[int] = Counter()
    try:
        with path.open(encoding="utf-8-sig") as file:
            for place, row in _table_rows(file) if path.suffix.lower() in _TABLES else _json_rows(file.read()):
                try:
                    samples.append(_sample(row, seen))
                except ValueError as error:
                    raise ValueError(f"{place} {error}") from None
    except UnicodeError:
        raise InvalidRequest(f"{path} is not text in UTF-8; save it as CSV or JSON in that encoding") from None
    except OSError as error:
        raise InvalidRequest(f"cannot read {path}: {error.strerror}") from None
    except (json.JSONDecodeError, RecursionError) as error:
        raise InvalidRequest(f"{path} is not JSON, or is cut short: {error}. A table's name must end in .csv") from None
    except (ValueError, csv.Error) as error:
        raise InvalidRequest(f"{path}: {error}") from None
    if not any(step.response for sample in samples for step in sample.steps):
        raise InvalidRequest(f"{path} holds no responses")
    return samples


def _json_rows(text: str) -> Iterator[tuple[str, _Row]]:
    decoder, end, number = json.JSONDecoder(object_pairs_hook=tuple, parse_int=str, parse_float=str), 0, 0
    while start := _NOT_BLANK.search(text, end):
        value, end = decoder.raw_decode(text, start.start())
        for row in value if isinstance(value, list) else [value]:
            number += 1
            if not isinstance(row, tuple):
                raise ValueError(f'record {number} is not an object such as {{"task": 0, "response": "42"}}')
            yield f"record {number}", row


def _table_rows(file: TextIO) -> Iterator[tuple[str, _Row]]:
    csv.field_size_limit(max(csv.field_size_limit(), limits.ACTION_BYTES))
    header_line, names, delimiter = _header(file)
    is_padded = any(name.startswith(" ") for name in names)
    rows = csv.reader(file, delimiter=delimiter, skipinitialspace=is_padded, strict=True)
    place = f"line {header_line + 1}"
    try:
        for cells in rows:
            if "".join(cells).strip():
                if len(cells) != len(names):  # Were short rows allowed, `1,000` could pass for two cells.
                    raise ValueError(
                        f"{place} has {len(cells)} cells and the header {len(names)}. "
                        f"It is cut short, or a response that holds {delimiter!r} lacks its quotes"
                    )
                yield place, zip(names, cells, strict=True)
            place = f"line {header_line + rows.line_num + 1}"
    except csv.Error as error:
        raise ValueError(f"{place} is cut short, or has a stray quote ({error})") from None


def _header(file: TextIO) -> tuple[int, list[str], str]:
    """Its line's number, its names and their delimiter. A title may stand above it."""
    for number, line in enumerate(file, 1):
        for delimiter in ",;\t":  # Spreadsheets in many countries save with semicolons.
            names = next(csv.reader([line], delimiter=delimiter))
            if {"task", "response"} <= set(map(_plain, names)):
                return number, names, delimiter
    raise ValueError("no line names the columns `task` and `response`, with commas, semicolons or tabs between them")


def _plain(name: str) -> str:
    return name.strip().strip('"').lower()


def _sample(row: _Row, seen: Counter[int]) -> Sample:
    """Counts itself among its task's samples, in `seen`."""
    fields: dict[str, Any] = {}
    for written, value in row:
        if (name := _plain(written)) in fields and name in ("task", "response", "seed"):
            raise ValueError(f"has two values for `{name}`")
        fields[name] = value
    for name in ("task", "response"):
        if fields.get(name) is None:
            raise ValueError(f"has no `{name}`")
    task, said = _whole_number("task", fields["task"]), fields["response"]
    responses = said if isinstance(said, list) else [said]
    if not responses or not all(isinstance(response, str) for response in responses):
        raise ValueError("has a `response` that is not a text, a number, or a list of those")
    seen[task] += 1
    return Sample(
        environment="",
        task=task,
        sample=seen[task] - 1,
        seed=_whole_number("seed", fields.get("seed") or "0"),
        ending="max_steps",  # Where they do not finish the episode, it is unsolved.
        reward=None,
        messages=[{"role": "assistant", "content": response} for response in responses],
        steps=[StepRecord(place, response, 0.0) for place, response in enumerate(responses)],
    )


def _whole_number(name: str, written: object) -> int:
    if not (match := _WHOLE_NUMBER.fullmatch(str(written).strip())):
        raise ValueError(f"has the {name} {written!r:.40}; give its number, counted from 0, in plain digits")
    return int(match[1])
