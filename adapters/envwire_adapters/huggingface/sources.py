"""Finds the files that an id names: a local file, a local data set folder, or a data set on the hub."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path

from envwire import InvalidRequest
from envwire_adapters.huggingface.tables import FORMATS, Row, TableReader, file_format


def read_rows(
    source: str, reader: TableReader, *, config: str | None, split: str | None, revision: str | None
) -> Iterator[Row]:
    path = Path(os.path.expanduser(source))
    if path.is_dir():
        yield from _data_set_rows(str(path.absolute()), reader, config, split, revision)
    elif not path.exists():
        if _names_a_path(source):
            raise InvalidRequest(f"there is no file {path.absolute()}; an absolute path is huggingface//path")
        # The user cannot correct a published file.
        yield from _data_set_rows(source, replace(reader, doubts_answers=False), config, split, revision)
    elif file_format(source) not in FORMATS:
        raise InvalidRequest(f"cannot read {path.name}: save it as one of {', '.join(FORMATS)}, in UTF-8")
    elif config or split or revision:
        raise InvalidRequest("config, split and revision choose among a data set's files; leave them out for a file")
    else:
        yield from reader.rows(str(path), path.name)


def _names_a_path(source: str) -> bool:
    """Whether this cannot be meant as the hub's `owner/name`, and so must not be sent there."""
    owner, _, name = source.partition("/")
    has_suffix = file_format(source) in (*FORMATS, ".txt", ".xlsx", ".xls", ".arrow")
    return has_suffix or source.startswith(("/", ".", "~")) or "/" in name or Path(owner).is_dir()


def _data_set_rows(
    name: str, reader: TableReader, config: str | None, split: str | None, revision: str | None
) -> Iterator[Row]:
    # These are read when the libraries are imported, which takes a second that a local file is spared.
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("HF_UPDATE_DOWNLOAD_COUNTS", "0")
    import datasets

    from envwire_adapters.huggingface.arrow import arrow_rows

    try:
        builder = datasets.load_dataset_builder(name, config, revision=revision)
        splits = builder.config.data_files or builder.info.splits or {}
    except (OSError, ValueError, RuntimeError) as error:
        raise InvalidRequest(f"cannot open the data set {name}: {error}") from None
    split = _chosen(split, splits)
    files = list((builder.config.data_files or {}).get(split, ()))
    try:
        if files and all(file_format(file) in FORMATS for file in files):
            for file, path in zip(files, datasets.DownloadManager().download(files), strict=True):
                yield from reader.rows(str(path), Path(file).name)
        else:  # Arrow files, archives, or what `datasets` has cached for use offline.
            builder.download_and_prepare()
            yield from arrow_rows(builder.as_dataset(split).data.to_batches(), split)
    except (OSError, datasets.exceptions.DatasetsError) as error:
        # The loaders' own messages quote the data.
        raise InvalidRequest(f"cannot load split {split!r} of {name}: {type(error).__name__}") from None


def _chosen(split: str | None, splits: Collection[object]) -> str:
    names = list(map(str, splits))
    if split is None and len(names) == 1:
        return names[0]
    if split is None or split not in names:
        problem = "the data set has several splits" if split is None else f"there is no split {split!r}"
        raise InvalidRequest(f"{problem}; set split to one of {', '.join(map(repr, names))}")
    return split
