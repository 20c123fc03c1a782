"""The page of a design: the proof that it fits, and each protein's choices with their reasons.

Its one plot is drawn as SVG by the template, since loading Matplotlib would take longer than the design.
"""

import math
from collections import defaultdict
from pathlib import Path

import numpy as np

from mzpilot.domain.assay import Transition
from mzpilot.reports.rendering import write_html
from mzpilot.transitions.labels import light_form
from mzpilot.transitions.limits import Load
from mzpilot.transitions.plan import Design

_WIDTH, _HEIGHT, _COLUMNS = 900, 220, 300
_SHOWN_REJECTIONS = 8


def _outline(load: Load, end_min: float, top: int) -> str:
    """SVG points of the highest concurrency in each narrow column of time."""
    edges = np.linspace(0, end_min, _COLUMNS + 1)
    times = np.union1d(load.times_min[:-1], edges[:-1])
    levels = np.append(load.concurrent, 0)[load.times_min.searchsorted(times, "right") - 1]
    heights = _HEIGHT * (1 - np.maximum.reduceat(levels, times.searchsorted(edges[:-1])) / top)
    step = _WIDTH // _COLUMNS
    return " ".join(f"{at * step},{y:.0f} {(at + 1) * step},{y:.0f}" for at, y in enumerate(heights.tolist()))


def _ticks(end: float, size: int) -> list[tuple[str, float]]:
    power = 10.0 ** math.floor(math.log10(end / 5))
    step = next(power * factor for factor in (1, 2, 5, 10) if end / (power * factor) <= 8)
    return [(f"{value:g}", round(size * value / end, 1)) for value in np.arange(0, end, step)]


def write_assay_page(design: Design, path: Path) -> None:
    end_min = max(float(load.times_min[-1]) for load in design.loads)
    top = math.ceil(design.limits.capacity * 1.1)
    rows: dict[str, list[Transition]] = defaultdict(list)
    for row in design.assay:
        if row.label == "light":
            rows[str(light_form(row.peptide))].append(row)
    values = {
        "design": design,
        "rows": rows,
        "outlines": [_outline(load, end_min, top) for load in design.loads],
        "width": _WIDTH,
        "height": _HEIGHT,
        "limit_y": round(_HEIGHT * (1 - design.limits.capacity / top), 1),
        "x_ticks": _ticks(end_min, _WIDTH),
        "y_ticks": _ticks(top, _HEIGHT),
        "shown": _SHOWN_REJECTIONS,
    }
    write_html(path, "assay.html", values)
