"""What needs Arrow, whose import takes longer than all else in serving a text file."""

from __future__ import annotations

import itertools
import json
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import pyarrow
import pyarrow.parquet

if TYPE_CHECKING:
    from envwire_adapters.huggingface.tables import Row


def parquet_rows(path: str, name: str) -> Iterator[Row]:
    try:
        with pyarrow.parquet.ParquetFile(path) as parquet:
            yield from arrow_rows(parquet.iter_batches(4096, use_threads=False), name)
    except pyarrow.ArrowException as error:
        raise OSError(error) from None


def arrow_rows(batches: Iterable[Any], name: str) -> Iterator[Row]:
    """The rows of Arrow batches, with numbers as their shortest text and class labels as their names."""
    place, numbers = f"{name}, row", itertools.count(1)
    for batch in batches:
        described = json.loads((batch.schema.metadata or {}).get(b"huggingface", "{}"))
        features, titles = described.get("info", {}).get("features", {}), batch.schema.names
        columns = [_as_written(batch.column(index), features.get(title)) for index, title in enumerate(titles)]
        for values in zip(*columns, strict=True):
            yield place, next(numbers), dict(zip(titles, values, strict=True))


def _as_written(column: Any, feature: Any) -> list[Any]:
    if isinstance(feature, dict) and feature.get("_type") == "ClassLabel":
        return list(map(dict(enumerate(feature["names"])).get, column.to_pylist()))
    if pyarrow.types.is_floating(column.type):
        return [None if text == "nan" else text for text in column.cast(pyarrow.string()).to_pylist()]
    return list(column.to_pylist())
