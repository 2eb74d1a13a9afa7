"""The results as Markdown, and with every run's figures as JSON."""

from __future__ import annotations

import json
import textwrap
from collections import Counter
from collections.abc import Mapping, Sequence

from benchmarks.comparison import Row, Scenario
from benchmarks.runner import Results

_QUIET_CORES = 0.2


def as_markdown(scenarios: Sequence[Scenario], results: Results, conditions: Mapping[str, object]) -> str:
    sections = ["\n".join(f"- {name}: {value}" for name, value in conditions.items())]
    for scenario in scenarios:
        skipped = scenario.skipped_because
        body = f"Skipped: {skipped}." if skipped else _table(scenario.rows, results)
        sections.append(f"## {scenario.name}\n\n{scenario.method}\n\n{body}")
    sections.append(f"## Summary\n\n{_summary(scenarios, results)}")
    return "\n\n".join(sections) + "\n"


def as_json(scenarios: Sequence[Scenario], results: Results, conditions: Mapping[str, object]) -> str:
    rows = [
        {
            "scenario": scenario.name,
            "label": row.label,
            "unit": row.metric.unit,
            "medians": {reading.heading: reading.median(results) for reading in row.readings},
            "ratio": row.ratio(results),
            "target": row.target and vars(row.target),
            "met": row.met(results),
            "errors": row.errors(results),
        }
        for scenario in scenarios
        for row in scenario.rows
    ]
    trials = [
        {
            "system": system.name,
            "trial": trial.name,
            "runs": [run.figures | {"errors": Counter(run.errors)} for run in runs],
        }
        for (system, trial), runs in results.items()
    ]
    skipped = {scenario.name: scenario.skipped_because for scenario in scenarios if scenario.skipped_because}
    return json.dumps({"conditions": conditions, "rows": rows, "skipped": skipped, "trials": trials}, indent=2) + "\n"


def number(value: float | None, suffix: str = "") -> str:
    if value is None:
        return ""
    return (f"{value:,.0f}" if value >= 100 else f"{value:.3g}") + suffix


def _table(rows: Sequence[Row], results: Results) -> str:
    figures = [{reading.heading: number(reading.median(results)) for reading in row.readings} for row in rows]
    verdicts = [_verdict(row, results) for row in rows]
    columns = {"": [f"{row.label}, {row.metric.unit}" for row in rows]}
    for part in (figures, verdicts):
        for heading in dict.fromkeys(heading for cells in part for heading in cells):
            if any(column := [cells.get(heading, "") for cells in part]):
                columns[heading] = column

    padded = []
    for heading, column in columns.items():
        width = max(3, *map(len, [heading, *column]))
        align, rule = (str.rjust, "-" * (width - 1) + ":") if heading else (str.ljust, "-" * width)
        padded.append([align(cell, width) for cell in (heading, rule, *column)])
    return "\n".join(f"| {' | '.join(line)} |" for line in zip(*padded, strict=True))


def _verdict(row: Row, results: Results) -> dict[str, str]:
    return {
        "ratio": number(row.ratio(results), "x"),
        "target": f"{row.target.relation} {number(row.target.bound, 'x' if row.rivals else '')}" if row.target else "",
        "met": {True: "yes", False: "**no**", None: ""}[row.met(results)],
        "errors": number(row.errors(results) or None),
    }


def _summary(scenarios: Sequence[Scenario], results: Results) -> str:
    met = Counter(row.met(results) for scenario in scenarios for row in scenario.rows if row.target)
    lines = [f"- Targets: {met[True]} met, {met[False]} missed, {met[None]} without a verdict."]

    figures = [run.figures for runs in results.values() for run in runs]
    loads = [each["other_load_cores"] for each in figures if "other_load_cores" in each]
    if loads:
        busy = sum(load > _QUIET_CORES for load in loads)
        warning = f" **Distrust the times**: {busy} of {len(loads)} windows had over {_QUIET_CORES}." if busy else ""
        lines.append(f"- Other load on the machine: at most {max(loads):.2f} cores.{warning}")

    errors = {key: [error for run in runs for error in run.errors] for key, runs in results.items()}
    lines.append(f"- Errors: {sum(map(len, errors.values()))}.")
    lines += [
        f"  - {system.label}, {trial.name}: {len(seen)}, the first `` {textwrap.shorten(seen[0], 400)} ``"
        for (system, trial), seen in errors.items()
        if seen
    ]
    return "\n".join(lines)
