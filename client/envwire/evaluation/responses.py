"""A file of responses that were made elsewhere."""

from __future__ import annotations

import csv
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, TextIO

import msgspec

from envwire import limits
from envwire.errors import InvalidRequest
from envwire.evaluation.records import Sample, StepRecord

_Natural = Annotated[int, msgspec.Meta(ge=0)]


class _Row(msgspec.Struct):
    task: _Natural
    response: str | Annotated[list[str], msgspec.Meta(min_length=1)]
    seed: _Natural = 0


def read_responses(path: Path) -> list[Sample]:
    """From a table, JSON lines or a JSON list. The samples are yet to be graded, and hold only the model's side."""
    samples: list[Sample] = []
    seen: Counter[int] = Counter()
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            for fields in _csv_rows(file) if path.suffix.lower() in (".csv", ".tsv") else _json_rows(file):
                row = msgspec.convert(fields, _Row, strict=False)
                samples.append(_sample(row, seen[row.task]))
                seen[row.task] += 1
    except UnicodeError:
        raise InvalidRequest(f"{path} is not in UTF-8; save it as that") from None
    except OSError as error:
        raise InvalidRequest(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, csv.Error) as error:
        raise InvalidRequest(
            f"row {len(samples) + 1} of {path}: {error}. Give a run's folder, or CSV or JSON "
            "with a `task`, which is the task's number, and a `response`"
        ) from None
    if not samples:
        raise InvalidRequest(f"{path} holds no responses")
    return samples


def _json_rows(file: TextIO) -> Iterator[Any]:
    for line in filter(str.strip, file):
        if line.lstrip().startswith("["):
            yield from msgspec.json.decode(line + file.read())
        else:
            yield msgspec.json.decode(line)


def _csv_rows(file: TextIO) -> Iterator[dict[str, Any]]:
    csv.field_size_limit(max(csv.field_size_limit(), limits.ACTION_BYTES))
    header = next(filter(str.strip, file), "")
    delimiter = max(",;\t", key=header.count)  # Spreadsheets in many countries save with semicolons.
    names = [name.strip().lower() for name in next(csv.reader([header], delimiter=delimiter))]
    for name in ("task", "response"):
        if names.count(name) != 1:
            raise ValueError(f"the header must name `{name}` once, and is {header.strip()[:80]!r}")
    for row in csv.DictReader(file, names, delimiter=delimiter, strict=True):
        if None in row:
            raise ValueError(f"it has more cells than the header; quote a response that holds {delimiter!r}")
        if any(cell and cell.strip() for cell in row.values()):
            yield row | {"task": (row["task"] or "").strip(), "seed": (row.get("seed") or "").strip() or 0}


def _sample(row: _Row, number: int) -> Sample:
    responses = [row.response] if isinstance(row.response, str) else row.response
    return Sample(
        environment="",
        task=row.task,
        sample=number,
        seed=row.seed,
        ending="max_steps",  # Where they do not finish the episode, it is unsolved.
        reward=None,
        messages=[{"role": "assistant", "content": response} for response in responses],
        steps=[StepRecord(place, response, 0.0) for place, response in enumerate(responses)],
    )
