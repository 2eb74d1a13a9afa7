"""Writes a run's folder so that it survives a kill at any moment, and takes up a run that is there."""

from __future__ import annotations

import contextlib
import fcntl
import os
from collections.abc import Container, Iterable, Iterator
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
_DIFFERENCES_NAMED = 5


class Store:
    """A folder that this process alone is writing to. A failed try keeps its line until the run comes to its end."""

    def __init__(self, folder: Path, run: Run, same_model: bool, held: contextlib.ExitStack) -> None:
        self.folder, self.run = folder, run
        self.scored: set[Key] = set()
        self.failed_before: set[Key] = set()
        self._timed_out: set[Key] = set()
        if (folder / RUN_FILE).exists():
            self._take_up(read_run(folder), {"base_url"} if same_model else set())
        elif any((folder / name).exists() for name in (SAMPLES_FILE, SUMMARY_FILE)):
            raise InvalidRequest(f"{folder} holds results but no {RUN_FILE}; give another --out")
        _replace(folder / RUN_FILE, [_readable(self.run)])
        (folder / SUMMARY_FILE).unlink(missing_ok=True)
        self._samples: BinaryIO = held.enter_context((folder / SAMPLES_FILE).open("ab"))

    def append(self, sample: Sample) -> None:
        if sample.key in self._timed_out:
            sample = msgspec.structs.replace(sample, timed_out_before=True)
        self._samples.write(_line(sample))
        self._samples.flush()

    def finish(self) -> list[Summary]:
        if self.failed_before:
            self._tidy()
        summaries = summarise(self.run, read_samples(self.folder))
        _replace(self.folder / SUMMARY_FILE, [_readable(summaries)])
        return summaries

    def _take_up(self, stored: Run, may_differ: set[str]) -> None:
        endings = set()
        for sample in read_samples(self.folder):
            endings.add(sample.ending)
            (self.failed_before if sample.failure else self.scored).add(sample.key)
            if sample.failure and (sample.timed_out_before or sample.failure.source == "timeout"):
                self._timed_out.add(sample.key)
        if "timeout" not in endings:  # The time limit has shaped no score.
            may_differ = may_differ | {"timeout"}
        if not (differences := _differences(stored, self.run, may_differ)):
            self.run = msgspec.structs.replace(self.run, started=stored.started, versions=stored.versions)
            if _ends_within_a_line(self.folder / SAMPLES_FILE):
                self._tidy()
        elif self.scored:
            advice = "add --same-model if the model has only moved, " if "base_url" in differences else ""
            named = "; ".join(f"{name} {change}" for name, change in [*differences.items()][:_DIFFERENCES_NAMED])
            raise InvalidRequest(
                f"{self.folder} holds another run: {named}. Repeat its settings, {advice}or give another --out"
            )
        else:  # Until a sample is scored, a setting may be put right.
            (self.folder / SAMPLES_FILE).unlink(missing_ok=True)
            self._timed_out.clear()

    def _tidy(self) -> None:
        """Leave one whole line for each sample."""
        _replace(self.folder / SAMPLES_FILE, map(_line, read_samples(self.folder)))


@contextlib.contextmanager
def open_store(folder: str | Path, run: Run, *, same_model: bool = False) -> Iterator[Store]:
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
            yield Store(folder, run, same_model, held)
    except OSError as error:
        raise InvalidRequest(f"cannot write the run to {folder}: {error}") from None


def _differences(stored: Run, wanted: Run, may_differ: Container[str]) -> dict[str, str]:
    """A run may gain tasks or samples. Samples made in any other way would not be comparable."""
    old, new = _facts(stored), _facts(wanted)
    names = [("environments",)] if old["environments",] != new["environments",] else dict.fromkeys([*old, *new])
    return {
        " ".join(name): f"was {old.get(name, 'not set')} and is now {new.get(name, 'not set')}"
        for name in names
        if old.get(name) != new.get(name) and " ".join(name) not in may_differ and not _has_grown(name, old, new)
    }


def _has_grown(name: tuple[str, ...], old: dict[tuple[str, ...], Any], new: dict[tuple[str, ...], Any]) -> bool:
    counts = old.get(name), new.get(name)
    is_count = name[-1] in _MAY_GROW and name[-2:-1] not in (("options",), ("sampling",))
    return is_count and isinstance(counts[0], int) and isinstance(counts[1], int) and counts[1] > counts[0]


def _facts(run: Run) -> dict[tuple[str, ...], Any]:
    """All that must stay the same, under flat names and as it reads from JSON."""
    # A subject's number of samples follows from the rest.
    subjects = {subject.name: msgspec.structs.replace(subject, samples=0) for subject in run.environments}
    stated = {"environments": sorted(subjects), "rescored_from": run.rescored_from or None}
    settings = msgspec.structs.asdict(run.settings)
    return dict(fact for part in (stated, settings, subjects) for fact in _flat(msgspec.json.decode(encode(part))))


def _flat(table: dict[str, Any], path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    for name, value in table.items():
        if isinstance(value, dict):
            yield from _flat(value, (*path, name))
        elif value is not None:
            yield (*path, name), value


def _ends_within_a_line(path: Path) -> bool:
    with path.open("a+b") as file:
        file.seek(max(file.tell() - 1, 0))
        return file.read() not in (b"", b"\n")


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
