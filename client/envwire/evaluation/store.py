"""Writes a run's folder so that it survives a kill at any moment, and takes up a run that is there."""

from __future__ import annotations

import contextlib
import fcntl
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import msgspec

from envwire.errors import InvalidRequest
from envwire.evaluation.records import (
    RUN_FILE,
    SAMPLES_FILE,
    SUMMARY_FILE,
    Key,
    Run,
    Sample,
    encode,
    read_run,
    read_samples,
)
from envwire.evaluation.summary import Summary, summarise

_MAY_GROW = ("tasks", "samples")


class Store:
    """A folder that this process alone is writing to."""

    def __init__(self, folder: Path, run: Run, held: contextlib.ExitStack) -> None:
        self.folder, self.run = folder, run
        self.scored: set[Key] = set()
        self.failed_before: set[Key] = set()
        self._timed_out: set[Key] = set()
        if (folder / RUN_FILE).exists():
            stored = read_run(folder)
            if any(not sample.failure for sample in read_samples(folder)):  # Until then, a setting may be put right.
                self.run = _continued(stored, run, folder)
        elif any((folder / name).exists() for name in (SAMPLES_FILE, SUMMARY_FILE)):
            raise InvalidRequest(f"{folder} holds results but no {RUN_FILE}; give another --out")
        _replace(folder / RUN_FILE, [_readable(self.run)])
        _replace(folder / SAMPLES_FILE, self._scored_lines())
        (folder / SUMMARY_FILE).unlink(missing_ok=True)
        self._samples: BinaryIO = held.enter_context((folder / SAMPLES_FILE).open("ab"))

    def append(self, sample: Sample) -> None:
        if sample.key in self._timed_out:
            sample = msgspec.structs.replace(sample, timed_out_before=True)
        self._samples.write(_line(sample))
        self._samples.flush()

    def finish(self) -> list[Summary]:
        summaries = summarise(self.run, read_samples(self.folder))
        _replace(self.folder / SUMMARY_FILE, [_readable(summaries)])
        return summaries

    def _scored_lines(self) -> Iterator[bytes]:
        """Failed samples go, as they will be run again, and so does a line that was cut."""
        for sample in read_samples(self.folder):
            if sample.failure:
                self.failed_before.add(sample.key)
                if sample.timed_out_before or sample.failure.source == "timeout":
                    self._timed_out.add(sample.key)
            elif sample.key not in self.scored:
                self.scored.add(sample.key)
                yield _line(sample)


@contextlib.contextmanager
def open_store(folder: str | Path, run: Run) -> Iterator[Store]:
    folder = Path(folder)
    try:
        with contextlib.ExitStack() as held:
            folder.mkdir(parents=True, exist_ok=True)
            lock = held.enter_context((folder / ".lock").open("ab"))
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)  # The system lifts it however this process ends.
            except BlockingIOError:
                raise InvalidRequest(
                    f"another run is writing to {folder}; wait for it, or give another --out"
                ) from None
            yield Store(folder, run, held)
    except OSError as error:
        raise InvalidRequest(f"cannot write the run to {folder}: {error}") from None


def _continued(stored: Run, wanted: Run, folder: Path) -> Run:
    """The same run, perhaps with more tasks or samples. Samples made in any other way would not be comparable."""
    old, new = _facts(stored), _facts(wanted)
    if stored.settings.timeout != wanted.settings.timeout and all(s.ending != "timeout" for s in read_samples(folder)):
        old["timeout",] = new["timeout",] = None  # It has shaped no score.
    differences = [
        f"{' '.join(name)} was {old.get(name, 'not set')} and is now {new.get(name, 'not set')}"
        for name in dict.fromkeys([*old, *new])
        if old.get(name) != new.get(name) and not _has_grown(name, old, new)
    ]
    if old["environments",] != new["environments",]:
        differences = differences[:1]  # All else about them follows from that.
    if differences:
        raise InvalidRequest(
            f"{folder} holds another run: {'; '.join(differences)}. Repeat its settings, or give another --out"
        )
    return msgspec.structs.replace(wanted, started=stored.started, versions=stored.versions)


def _has_grown(name: tuple[str, ...], old: dict[tuple[str, ...], Any], new: dict[tuple[str, ...], Any]) -> bool:
    counts = old.get(name), new.get(name)
    is_count = name[-1] in _MAY_GROW and name[-2:-1] not in (("options",), ("sampling",))
    return is_count and isinstance(counts[0], int) and isinstance(counts[1], int) and counts[1] > counts[0]


def _facts(run: Run) -> dict[tuple[str, ...], Any]:
    """All that must stay the same, under flat names and as it reads from JSON."""
    subjects = {subject.name: subject for subject in run.environments}
    stated = {"environments": sorted(subjects), "rescored_from": run.rescored_from or None}
    settings = msgspec.structs.asdict(run.settings)
    return dict(fact for part in (stated, settings, subjects) for fact in _flat(msgspec.json.decode(encode(part))))


def _flat(table: dict[str, Any], path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    for name, value in table.items():
        if isinstance(value, dict):
            yield from _flat(value, (*path, name))
        elif value is not None:
            yield (*path, name), value


def _line(sample: Sample) -> bytes:
    return encode(sample) + b"\n"


def _readable(value: object) -> bytes:
    return msgspec.json.format(encode(value)) + b"\n"


def _replace(path: Path, content: Iterable[bytes]) -> None:
    draft = path.with_name(f".{path.name}.new")
    try:
        with draft.open("wb") as file:
            file.writelines(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
