"""The page of a design: the proof that it fits, and each protein's choices with their reasons."""

from collections import defaultdict
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mzpilot.domain.assay import Transition
from mzpilot.reports.rendering import write_html
from mzpilot.reports.svg import BLUE, ORANGE, Axis, Chart
from mzpilot.transitions.labels import light_form
from mzpilot.transitions.limits import Load
from mzpilot.transitions.plan import Design

_COLUMNS = 300
_SHOWN_REJECTIONS = 8


def _highest(load: Load, edges_min: NDArray) -> NDArray:
    """The highest concurrency in each narrow column of time."""
    times = np.union1d(load.times_min[:-1], edges_min[:-1])
    levels = np.append(load.concurrent, 0)[load.times_min.searchsorted(times, "right") - 1]
    return np.maximum.reduceat(levels, times.searchsorted(edges_min[:-1]))


def _concurrency(design: Design) -> Chart:
    end_min, limit = max(float(load.times_min[-1]) for load in design.loads), design.limits.capacity
    counts = Axis(0, 1.1 * limit, f"{design.limits.unit} at once", least_step=1)
    chart = Chart("A line for each injection", Axis(0, end_min, "minutes"), counts, height=280)
    chart.draw_axes()
    edges_min = np.linspace(0, end_min, _COLUMNS + 1)
    for load in design.loads:
        chart.line(chart.x(edges_min.repeat(2)[1:-1]), chart.y(_highest(load, edges_min).repeat(2)), BLUE, 1)
    chart.line(chart.x((0, end_min)), chart.y((limit, limit)), ORANGE)
    chart.legend([(f"limit {limit}", ORANGE)])
    return chart


def write_assay_page(design: Design, path: Path) -> None:
    rows: dict[str, list[Transition]] = defaultdict(list)
    for row in design.assay:
        if row.label == "light":
            rows[str(light_form(row.peptide))].append(row)
    values = {
        "title": f"Assay for {design.limits.instrument.title}",
        "design": design,
        "rows": rows,
        "concurrency": _concurrency(design),
        "shown": _SHOWN_REJECTIONS,
    }
    write_html(path, "assay.html", values)
