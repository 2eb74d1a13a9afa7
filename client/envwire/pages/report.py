"""Stored runs as one HTML file."""

from __future__ import annotations

import hashlib
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TextIO

import msgspec

from envwire.conversation import Action
from envwire.errors import InvalidRequest
from envwire.evaluation.records import RUN_FILE, Run, Sample, read_run, read_samples
from envwire.evaluation.summary import summarise
from envwire.pages import turns
from envwire.pages.packing import Place, Shelf, standalone
from envwire.pages.turns import View
from envwire.wire import valid_text

_MODULES = ("dom.js", "unpacking.js", "transcript.js", "plots.js", "scores.js", "samples.js", "report.js")
_PREVIEW_CHARACTERS = 100


def write_report(folders: Iterable[str | Path], out: str | Path) -> int:
    """Returns the number of samples. An earlier file at `out` stays until the new one is whole."""
    out = Path(out)
    if out.suffix.lower() not in (".html", ".htm"):
        raise InvalidRequest(f"the report's name must end in .html, as in {out.stem or 'report'}.html")
    runs = {Path(folder).resolve(): read_run(folder) for given in folders for folder in _runs_in(Path(given))}
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=out.parent) as scratch:
            draft = Path(scratch, out.name)
            with draft.open("w", encoding="utf-8") as page:
                count = _Report(page).write(runs)
            draft.replace(out)
    except OSError as error:
        raise InvalidRequest(f"cannot make {out}: {error}") from None
    return count


def _runs_in(folder: Path) -> list[Path]:
    """A folder that is no run may hold several."""
    inner = [] if (folder / RUN_FILE).exists() else sorted(file.parent for file in folder.glob(f"*/{RUN_FILE}"))
    return inner or [folder]


class _Report:
    """Transcripts go into the page as they are read. Only a row for each stays in memory."""

    def __init__(self, page: TextIO) -> None:
        self._page = page
        self._transcripts, self._images, self._index = (Shelf(page, name) for name in ("text", "images", "index"))
        self._image_places: dict[bytes, Place] = {}

    def write(self, runs: dict[Path, Run]) -> int:
        self._page.write(standalone("report.html", _MODULES))
        results: list[View] = [
            result | {"run": number}
            for number, (folder, run) in enumerate(runs.items())
            for result in self._results(run, read_samples(folder))
        ]
        described = [_run_view(run, name) for run, name in zip(runs.values(), _names(runs), strict=True)]
        self._index.put({"runs": described, "results": results})
        for shelf in (self._transcripts, self._images, self._index):
            shelf.flush()
        return sum(len(result["rows"]) for result in results)

    def _results(self, run: Run, samples: Iterable[Sample]) -> Iterator[View]:
        """One for each of the run's environments."""
        rows = defaultdict[str, list[View]](list)

        def shelved() -> Iterator[Sample]:
            for sample in samples:
                rows[sample.environment].append(self._row(sample))
                yield sample

        for subject, summary in zip(run.environments, summarise(run, shelved()), strict=True):
            yield {
                "subject": turns.as_text(msgspec.to_builtins(subject)),
                "fingerprint": subject.fingerprint,
                "summary": summary,
                "rows": rows[subject.name],
            }

    def _row(self, sample: Sample) -> View:
        played = list(_turns(sample))
        for turn in played:
            for message in turn["messages"]:
                message["images"] = [self._image_place(image) for image in message["images"]]
        failure = sample.failure and {
            "kind": f"{sample.failure.source}: {sample.failure.kind}",
            "message": sample.failure.message,
        }
        transcript = {
            "turns": played,
            "failure": failure,
            "seed": str(sample.seed),
            "ending": sample.ending,
            "seconds": sample.seconds,
            "tools": turns.as_text([vars(tool) for tool in sample.tools]),
        }
        opening = played[0]["messages"]
        return {
            "task": sample.task,
            "sample": sample.sample,
            "reward": sample.reward,
            "success": sample.success,
            "failed": bool(failure),
            "steps": len(sample.steps),
            "preview": opening[-1]["text"][:_PREVIEW_CHARACTERS] if opening else "",
            "place": self._transcripts.put(transcript),
        }

    def _image_place(self, image: str) -> Place:
        """A game shows the same frames again and again."""
        digest = hashlib.sha256(image.encode()).digest()
        if digest not in self._image_places:
            self._image_places[digest] = self._images.put(image)
        return self._image_places[digest]


def _turns(sample: Sample) -> Iterator[View]:
    opening_end, *ends = *(step.message for step in sample.steps), len(sample.messages)
    yield {"step": 0, "messages": turns.message_views(sample.messages[:opening_end], (), ())}
    for number, (step, end) in enumerate(zip(sample.steps, ends, strict=True), 1):
        action = turns.action_view(Action(step.response, step.tool_calls))
        answer = sample.messages[step.message + 1 : end]
        yield {
            "step": number,
            "action": action | {"reasoning": step.reasoning, "wasCut": step.finish_reason == "length"},
            "messages": turns.message_views(answer, step.tool_calls, step.failed_calls),
            "signals": turns.signal_views(step.signals),
            "reward": step.reward,
            "info": turns.as_text(step.info),
        }


def _run_view(run: Run, name: str) -> View:
    settings = msgspec.to_builtins(run.settings)
    del settings["base_url"]  # A report gets passed around, and this names a host or even a password.
    return {"name": name, "details": turns.as_text({"started": run.started, **settings, "versions": run.versions})}


def _names(runs: dict[Path, Run]) -> list[str]:
    """Each run's model, and where that is not enough, as much of its folder's path as tells it apart."""
    names = [run.settings.model for run in runs.values()]
    depth = 0
    while repeated := {name for name, count in Counter(names).items() if count > 1}:
        depth += 1
        names = [
            f"{run.settings.model} ({Path(*folder.parts[-depth:])})" if name in repeated else name
            for name, (folder, run) in zip(names, runs.items(), strict=True)
        ]
    return [valid_text(name) for name in names]
