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
    """From CSV or JSON lines. The samples are yet to be graded, and hold only the model's side."""
    samples: list[Sample] = []
    seen: Counter[int] = Counter()
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            for fields in _csv_rows(file) if path.suffix.lower() == ".csv" else _json_rows(file):
                row = msgspec.convert(fields, _Row, strict=False)
                samples.append(_sample(row, seen[row.task]))
                seen[row.task] += 1
    except UnicodeError:
        raise InvalidRequest(f"{path} is not in UTF-8; save it as that") from None
    except OSError as error:
        raise InvalidRequest(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, csv.Error) as error:
        raise InvalidRequest(
            f"row {len(samples) + 1} of {path}: {error}. Give a run's folder, or CSV or JSON lines "
            "with a `task`, which is the task's number, and a `response`"
        ) from None
    if not samples:
        raise InvalidRequest(f"{path} holds no responses")
    return samples


def _json_rows(file: TextIO) -> Iterator[Any]:
    return (msgspec.json.decode(line) for line in file if line.strip())


def _csv_rows(file: TextIO) -> Iterator[dict[str, Any]]:
    csv.field_size_limit(max(csv.field_size_limit(), limits.ACTION_BYTES))
    for row in csv.DictReader(file, strict=True):
        if None in row:
            raise ValueError("it has more cells than the header; quote a response that holds commas")
        yield row


def _sample(row: _Row, number: int) -> Sample:
    responses = [row.response] if isinstance(row.response, str) else row.response
    return Sample(
        environment="",
        task=row.task,
        sample=number,
        seed=row.seed,
        ending="terminated",
        reward=None,
        messages=[{"role": "assistant", "content": response} for response in responses],
        steps=[StepRecord(place, response, 0.0) for place, response in enumerate(responses)],
    )
