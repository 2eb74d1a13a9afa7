"""One small bar chart for each row in which envwire meets another system."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmarks.comparison import Row
from benchmarks.report import number
from benchmarks.runner import Results
from benchmarks.systems import ENVWIRE

_COLUMNS, _BARS = 4, 4
_OURS, _THEIRS, _INK, _FAINT = "#2563eb", "#b6bfcc", "#111827", "#6b7280"


def draw(rows: Sequence[Row], results: Results, caption: str, path: Path) -> None:
    """Leaves no file where there is nothing to compare."""
    path.unlink(missing_ok=True)
    rows = [row for row in rows if row.ratio(results) and row.rivals[0].system is not ENVWIRE]
    if not rows:
        return
    lines, columns = math.ceil(len(rows) / _COLUMNS), min(max(len(rows), 3), _COLUMNS)
    figure = Figure(figsize=(4.2 * columns, 1.8 * lines + 0.8), layout="constrained")
    figure.get_layout_engine().set(w_pad=0.15, h_pad=0.16)  # type: ignore[union-attr, call-arg]
    figure.suptitle("envwire beside its peers", x=0.012, ha="left", size=17, weight="bold", color=_INK)
    figure.supxlabel(caption, x=0.012, ha="left", size=9, color=_FAINT)
    for place, row in enumerate(rows, 1):
        _draw_row(figure.add_subplot(lines, columns, place), row, results)
    figure.savefig(path, dpi=130)


def _draw_row(axes: Axes, row: Row, results: Results) -> None:
    figures = {reading.heading: median for reading in row.readings if (median := reading.median(results))}
    colours = [_OURS if heading == ENVWIRE.label else _THEIRS for heading in figures]
    bars = axes.barh(list(figures), list(figures.values()), height=0.72, color=colours)
    axes.bar_label(bars, [number(figure) for figure in figures.values()], padding=4, size=9, color=_INK)
    axes.set(xticks=[], xlim=(0, max(figures.values()) * 1.25), ylim=(_BARS - 0.5, -0.5), frame_on=False)
    axes.tick_params(length=0, labelsize=9, labelcolor=_INK)

    errors = f", {count} errors" if (count := row.errors(results)) else ""
    better = "higher" if row.metric.higher_is_better else "lower"
    title = f"{row.label}: {number(row.ratio(results), 'x')}{errors}"
    axes.set_title(title, loc="left", pad=17, size=11, weight="bold", color=_INK)
    axes.text(0, 1.04, f"{row.metric.unit}, {better} is better", transform=axes.transAxes, size=8.5, color=_FAINT)
