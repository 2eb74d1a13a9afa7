"""Reads the rows of a file, with every value as it is written.

The loaders of `datasets` guess types ("007" and "1.10" become numbers, "NA" becomes nothing) and cache by
modification time, so the files that it finds are read here. No message quotes a cell: it may be a gold.
"""

from __future__ import annotations

import codecs
import csv
import io
import itertools
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any, TextIO

from envwire import InvalidRequest
from envwire_adapters.huggingface.columns import ColumnNames, cell
from envwire_adapters.huggingface.spreadsheets import refuse_if_changed, with_decimal_point

Row = tuple[str, int, dict[str, Any]]
"""Where a row is, such as "test.csv, line" and 7, and its cells."""

FORMATS = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".parquet")
_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}

_JSON = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None)
_NOT_BLANK = re.compile(r"\S")

_DELIMITERS = ",;\t|"
_TITLE_LINES = 50
_NAME = re.compile(r"\s*(?:[^\W\d]\w*(?: \w+)?)?\s*")


def file_format(name: str) -> str:
    """A file's suffix, before that of any compression."""
    path = PurePath(name.lower())
    return (path.with_suffix("") if path.suffix in _COMPRESSIONS else path).suffix


@dataclass(frozen=True)
class TableReader:
    names: ColumnNames
    encoding: str = "utf-8-sig"
    decimal_mark: str | None = "."
    """None stops at an answer that may have a decimal comma, and asks for an option of this name."""
    doubts_answers: bool = False
    """Whether to stop at one that a spreadsheet may have changed. Only envwire's grader can follow the advice."""

    def __post_init__(self) -> None:
        try:
            codecs.lookup(self.encoding)
        except LookupError:
            raise InvalidRequest(f"there is no encoding {self.encoding!r}; try 'utf-16' or 'cp1252'") from None

    def rows(self, path: str, name: str) -> Iterator[Row]:
        """The rows of the file at `path`, whose `name` gives its format."""
        try:
            if file_format(name) == ".parquet":
                from envwire_adapters.huggingface.arrow import parquet_rows

                yield from parquet_rows(path, name)
                return
            with io.TextIOWrapper(_opened(path, name), self.encoding) as text:
                read = self._delimited if file_format(name) in (".csv", ".tsv") else self._json
                yield from read(text, name)
        except UnicodeError:
            raise InvalidRequest(
                f"{name} is not {self.encoding.removesuffix('-sig').upper()} text; "
                "save it as UTF-8, or set encoding, such as 'utf-16' or 'cp1252'"
            ) from None
        except OSError as error:
            raise InvalidRequest(f"cannot read {name}: {error}") from None

    def _json(self, text: TextIO, name: str) -> Iterator[Row]:
        at_line, at_record = f"{name}, line", f"{name}, record"
        for count, (line, value) in enumerate(_json_values(text, name)):
            if count == 0 and isinstance(value, dict) and not self.names.fit(value):  # As in {"data": [...]}.
                lists = [inner for inner in value.values() if isinstance(inner, list) and inner]
                value = lists[0] if len(lists) == 1 and isinstance(lists[0][0], dict) else value
            elif count == 0 and isinstance(value, dict):
                value = _from_columns(value) or value
            if isinstance(value, dict):
                yield at_line, line, value
            elif isinstance(value, list) and all(isinstance(record, dict) for record in value):
                yield from ((at_record, number, record) for number, record in enumerate(value, 1))
            else:
                raise InvalidRequest(f"{at_line} {line}: each record must be a JSON object")

    def _delimited(self, text: TextIO, name: str) -> Iterator[Row]:
        top = list(itertools.islice(text, _TITLE_LINES))
        if not any(map(str.strip, top)):
            return
        csv.field_size_limit(2**31 - 1)
        skipped, delimiter = self._find_header(top, name)
        records = csv.reader(
            itertools.chain(top[skipped:], text), delimiter=delimiter, skipinitialspace=True, strict=True
        )
        place, line = f"{name}, line", skipped + 1
        try:
            header = _unique(next(records))
            [answer] = self.names.find(dict.fromkeys(header)).answer
            line = skipped + records.line_num + 1
            for cells in records:
                if len(cells) != len(header):
                    cells = _fitted(cells, len(header), delimiter)
                if cells != header:
                    row = dict(zip(header, cells, strict=True))
                    if not row[answer].isalnum():
                        row[answer] = self._gold(row[answer].strip(), cells, delimiter)
                    yield place, line, row
                line = skipped + records.line_num + 1
        except InvalidRequest as error:
            raise InvalidRequest(f"{place} {line}: {error}") from None
        except csv.Error:
            raise InvalidRequest(
                f"{place} {line}: a quote is out of place; close each quoted value and double quotes in it"
            ) from None

    def _gold(self, written: str, cells: list[str], delimiter: str) -> str:
        if self.doubts_answers:
            refuse_if_changed(written, cells)
        return with_decimal_point(written, delimiter, self.decimal_mark)

    def _find_header(self, top: list[str], name: str) -> tuple[int, str]:
        """How many lines lie above the header, and the delimiter under which it names the columns."""
        candidates = [
            (self.names.fit(cells), sum(map(bool, cells)), -number, delimiter, cells)
            for number, line in enumerate(top)
            for delimiter in _DELIMITERS
            for cells in csv.reader([line.replace("\0", "")], delimiter=delimiter)
        ]
        fitting = [candidate for candidate in candidates if candidate[0] == 2]
        fit, _, number, delimiter, cells = (fitting or [max(candidates, key=lambda found: found[:3])])[0]
        # What is taken for the header gets quoted in errors, and must not be a row of data.
        if not fitting and not (fit and all(map(_NAME.fullmatch, cells))):
            raise InvalidRequest(
                f"{name} has no header with a question column and an answer column; add one, or set "
                "question_column and answer_column (and encoding, if it is not UTF-8)"
            )
        return -number, delimiter


def _opened(path: str, name: str) -> Any:
    compression = _COMPRESSIONS.get(PurePath(name.lower()).suffix)
    if compression is None:
        return open(path, "rb")
    import pyarrow

    return pyarrow.input_stream(path, compression=compression)


def _fitted(cells: list[str], width: int, delimiter: str) -> list[str]:
    if "".join(cells[width:]).strip():
        raise InvalidRequest(f"more cells than the header; quote each value with a {delimiter!r}")
    return [*cells, *[""] * width][:width]


def _from_columns(table: dict[str, Any]) -> list[dict[str, Any]]:
    """The records of a table that is saved column by column, as pandas does. No other object has any."""
    if not all(isinstance(column, (list, dict)) for column in table.values()):
        return []
    columns = [column if isinstance(column, dict) else dict(enumerate(column)) for column in table.values()]
    is_chat = any(cell(first, ("role",)) for column in columns if (first := column.get(0)))
    if is_chat or any(column.keys() != columns[0].keys() for column in columns):
        return []
    return [dict(zip(table, (column[key] for column in columns), strict=True)) for key in columns[0]]


def _json_values(text: TextIO, name: str) -> Iterator[tuple[int, Any]]:
    """Each JSON value in the text, and its line. Lines are streamed until one is not a whole value."""
    for number, line in enumerate(text, 1):
        if line.isspace():
            continue
        try:
            yield number, _JSON.decode(line)
        except json.JSONDecodeError:
            yield from _spanning_values(line + text.read(), number, name)


def _spanning_values(text: str, first_line: int, name: str) -> Iterator[tuple[int, Any]]:
    line, start, end = first_line, 0, 0
    while following := _NOT_BLANK.search(text, end):
        line += text.count("\n", start, following.start())
        start = following.start()
        try:
            value, end = _JSON.raw_decode(text, start)
        except json.JSONDecodeError as error:
            place = f"{name}, line {first_line + error.lineno - 1}, column {error.colno}"
            raise InvalidRequest(f"{place}: invalid JSON ({error.msg})") from None
        yield line, value


def _unique(header: list[str]) -> list[str]:
    """Keeps columns with one name apart by trailing spaces, so that using one is refused as ambiguous."""
    return [name + " " * header[:index].count(name) for index, name in enumerate(header)]
