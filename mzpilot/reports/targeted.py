"""The pages about one targeted injection and about its cohort: no script, and nothing to fetch."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import polars as pl

from mzpilot.domain.cohort_findings import CohortFindings, InjectionFindings
from mzpilot.domain.findings import RunFindings
from mzpilot.quant.peaks import Peak, Trace
from mzpilot.reports.rendering import write_html
from mzpilot.reports.run import VERDICT_WORDS
from mzpilot.reports.svg import BLUE, GREEN, GREY, INK, ORANGE, PURPLE, SERIES_COLOURS, Axis, Chart, Drawing

_DRAWN_PRECURSORS, _DRAWN_POINTS, _DRAWN_PEAK_WIDTHS = 300, 240, 3.0
_LISTED_TRANSITIONS = 40
_WIDTH, _HEIGHT, _TOP, _FOOT = 220, 130, 4, 16
_TYPE_COLOURS = {"sample": BLUE, "pool": GREEN, "blank": GREY, "calibrant": PURPLE}


@dataclass(frozen=True)
class Chromatograms:
    """One precursor's traces, by the name of the fragment."""

    name: str
    protein: str
    light: Mapping[str, Trace]
    heavy: Mapping[str, Trace]
    peak: Peak | None
    flags: Sequence[str]

    @property
    def colours(self) -> dict[str, str]:
        return dict(zip({**self.light, **self.heavy}, itertools.cycle(SERIES_COLOURS), strict=False))


def _shown(trace: Trace, start_min: float, end_min: float) -> Trace:
    """The part between these times, thinned so that the tallest points stay."""
    rt_min, values = (each[slice(*trace.rt_min.searchsorted((start_min, end_min + 1e-9)))] for each in trace)
    starts = np.arange(0, len(values), 1 + len(values) // _DRAWN_POINTS)
    return (
        Trace(rt_min[starts], np.maximum.reduceat(values, starts)) if len(values) else Trace(rt_min, values)
    )


def _drawing(precursor: Chromatograms) -> Drawing:
    """Light traces point up and heavy ones down, each on their own scale. The integrated span is shaded."""
    traces, peak = [*precursor.light.values(), *precursor.heavy.values()], precursor.peak
    start_min, end_min = min(each.rt_min[0] for each in traces), max(each.rt_min[-1] for each in traces)
    if peak:
        reach_min = _DRAWN_PEAK_WIDTHS * (peak.end_min - peak.start_min)
        start_min, end_min = (
            max(start_min, peak.apex_min - reach_min),
            min(end_min, peak.apex_min + reach_min),
        )
    drawing, time = Drawing(precursor.name, _WIDTH, _HEIGHT), Axis(start_min, max(end_min, start_min + 1e-6))
    bottom = _HEIGHT - _FOOT
    zero = (_TOP + bottom) / 2 if precursor.heavy else bottom
    if peak:
        drawing.box((_WIDTH * time.share((peak.start_min, peak.end_min))).tolist(), (_TOP, bottom), "#eef2f7")
    for forms, edge in ((precursor.light, _TOP), (precursor.heavy, bottom)):
        shown = {name: _shown(trace, start_min, end_min) for name, trace in forms.items()}
        top = max((each.intensity.max(initial=0) for each in shown.values()), default=0)
        for name, each in shown.items():
            heights = zero + (edge - zero) * each.intensity / (top or 1)
            drawing.line(_WIDTH * time.share(each.rt_min), heights, precursor.colours[name], 1)
        if shown:
            drawing.text(2, edge + 9 if edge == _TOP else edge - 2, f"{top:.2g}", "start")
    drawing.text(0, _HEIGHT - 3, f"{start_min:.1f}", "start")
    drawing.text(_WIDTH, _HEIGHT - 3, f"{end_min:.1f} min", "end")
    return drawing


def _write(path: Path, head: dict[str, Any], summary: list[str], values: dict[str, object]) -> None:
    """`head` has those fields of `RunFindings` that the top of any run's page shows."""
    top = {"findings": head | {"summary": lambda: summary}, "verdict": VERDICT_WORDS[head["verdict"]]}
    write_html(path, "targeted.html", top | values, {"two_places": str})


def write_injection_report(
    path: Path, findings: RunFindings, injection: InjectionFindings, precursors: Sequence[Chromatograms]
) -> None:
    flagged_first = sorted(precursors, key=lambda each: not each.flags)[:_DRAWN_PRECURSORS]
    values = {
        "title": findings.name,
        "precursors": [(each, _drawing(each)) for each in flagged_first],
        "left_out": len(precursors) - len(flagged_first),
    }
    _write(path, msgspec.structs.asdict(findings), injection.summary(), values)


def _by_injection(
    title: str,
    label: str,
    injections: Sequence[InjectionFindings],
    value: Callable[[InjectionFindings], float | None],
    level: float | None = None,
) -> Chart | None:
    values = np.array([value(each) for each in injections], float)
    if np.isnan(values).all():
        return None
    order = Axis(0, len(injections) + 1, "Injection", least_step=1)
    chart = Chart(title, order, Axis.around([*values, 0, level or 0], label), 190)
    chart.draw_axes()
    for before, each in itertools.pairwise(injections):
        if each.method_version != before.method_version:
            chart.line(chart.x([each.order - 0.5] * 2), chart.y((-np.inf, np.inf)), GREY, 1)
    if level is not None:
        chart.line(chart.x((-np.inf, np.inf)), chart.y((level, level)), INK, 1)
    kinds = np.array(["fault" if each.verdict == "fault" else each.type for each in injections])
    colours = _TYPE_COLOURS | {"fault": ORANGE}
    drawn = [kind for kind in colours if np.isfinite(values[kinds == kind]).any()]
    for kind in drawn:
        chart.dots(
            chart.x(np.flatnonzero(kinds == kind) + 1), chart.y(values[kinds == kind]), colours[kind], 6, 0.85
        )
    chart.legend((kind, colours[kind]) for kind in drawn)
    return chart


def write_cohort_report(
    path: Path,
    findings: CohortFindings,
    injections: Sequence[InjectionFindings],
    quality: pl.DataFrame,
    reference_value: float | None,
    is_simulated: bool,
) -> None:
    charts = (
        _by_injection("Panel score", "Score", injections, lambda each: each.score, reference_value),
        _by_injection(
            "Retention, against the first injection", "Minutes later", injections, lambda each: each.shift_min
        ),
        _by_injection("Least room to a window's edge", "Minutes", injections, lambda each: each.room_min),
        _by_injection(
            "Signal, against recent injections", "Times", injections, lambda each: each.relative_signal, 1
        ),
        _by_injection("Carry-over in blanks", "Share", injections, lambda each: each.carry_over),
        _by_injection(
            "Red-cell proteins", "Times the usual", injections, lambda each: each.haemolysis_fold, 1
        ),
        _by_injection("Platelet proteins", "Times the usual", injections, lambda each: each.platelet_fold, 1),
        _by_injection("Fibrinogen", "Times the usual", injections, lambda each: each.fibrinogen_fold, 1),
        _by_injection("Mass offset of fragments", "ppm", injections, lambda each: each.mass_offset_ppm, 0),
    )
    serious = {alert.severity for alert in findings.alerts} | set(findings.verdicts)
    verdict = next(each for each in ("fault", "warning", "ok", "unchecked") if each in serious)
    checked = [name for name in ("pool_cv", "carry_over", "lod", "loq") if quality[name].count()]
    head = {
        "is_simulated": is_simulated,
        "verdict": verdict,
        "headline": findings.summary()[0],
        "alerts": findings.alerts,
        "checked": ["each injection", *(name.replace("_", " ") for name in checked)],
    }
    named = "protein", "peptide", "fragment", "product_mz", "detected_share", "ion_ratio_share"
    worst = quality.sort("pool_cv", "ion_ratio_share", descending=True, nulls_last=True, maintain_order=True)
    values = {
        "title": "Cohort",
        "charts": list(filter(None, charts)),
        "injections": injections,
        "quality": worst.head(_LISTED_TRANSITIONS).select(*named, *checked),
    }
    _write(path, head, [*findings.summary()[1:], *filter(None, [findings.calibration])], values)
