"""The charts of the page about one run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from mzpilot.domain.findings import RunFindings
from mzpilot.reports.svg import BLUE, GREY, INK, ORANGE, SERIES_COLOURS, Axis, Chart, Ternary, shortened

Floats = NDArray[np.float64]
Series = Mapping[str, tuple[Floats, Floats]]  # by name: retention times in minutes, and values

_SPELL_COLOUR = "#fdebd3"
_HEAT_STEPS, _MIN_SCANS_A_STEP, _HEAT_LOG2 = 60, 8, 2.0
_LOW_RGB, _EVEN_RGB, _HIGH_RGB = (31, 102, 176), (240, 242, 245), (200, 80, 10)
_WEAK_TO_STRONG = ("#a9c7e8", "#4f8fd0", "#0d3a6b")


@dataclass(frozen=True)
class ChannelLevels:
    """Scan by channel: the signal over that of the scan's typical channel."""

    rt_min: Floats
    levels: Floats
    conditions: Sequence[str]  # one a channel; empty without a sample sheet


@dataclass(frozen=True)
class Composition:
    """The PSMs of a protein, or of all, as three parts."""

    title: str
    caption: str
    parts: tuple[str, str, str]
    amounts: Floats
    signal: Floats


def _time_chart(
    findings: RunFindings, title: str, y: Axis, codes: Sequence[str], height: float = 150
) -> Chart:
    """Alerts with these codes shade their time."""
    first_min, last_min = findings.first_min or 0.0, findings.last_min or 0.0
    chart = Chart(title, Axis(first_min, max(last_min, first_min + 0.01), "Retention time (min)"), y, height)
    for alert in findings.alerts:
        if alert.code in codes and alert.since_min is not None:
            span = chart.x((alert.since_min, alert.until_min or last_min)).tolist()
            chart.box(span, chart.y((y.low, y.high)).tolist(), _SPELL_COLOUR, alert.message)
    chart.draw_axes()
    return chart


def _draw(chart: Chart, series: Series, *, as_dots: bool = False) -> Chart:
    colours = list(zip(series, SERIES_COLOURS, strict=False))
    for name, colour in colours:
        x, y = chart.x(series[name][0]), chart.y(series[name][1])
        if not as_dots:
            chart.line(x, y, colour)
        is_alone = np.isnan(np.append(y[1:], np.nan)) & np.isnan(np.append(np.nan, y[:-1]))
        chart.dots(x[is_alone | as_dots], y[is_alone | as_dots], colour, 2.5)
    chart.legend((name, colour) for name, colour in colours if name)
    return chart


def _steps(findings: RunFindings, values: Sequence[float | None]) -> tuple[Floats, Floats]:
    minutes = np.linspace(findings.first_min or 0, findings.last_min or 0, 2 * len(values) + 1)[1::2]
    return minutes, np.array(values, np.float64)


def _values(series: Series) -> Floats:
    values = np.concatenate([np.zeros(0), *(values for _, values in series.values())])
    return values[np.isfinite(values)]


def gradient_charts(findings: RunFindings, ion_current: Series, mass_error_ppm: Series) -> list[Chart]:
    if findings.first_min is None or findings.last_min is None:
        return []
    charts = []
    logs = {name: (rt_min, np.log10(current.clip(1))) for name, (rt_min, current) in ion_current.items()}
    if len(known := _values(logs)):
        axis = Axis.around((np.floor(known.min()), known.max()), "", "1e{:g}", least_step=1)
        charts.append(_draw(_time_chart(findings, "MS1 ion current", axis, ["spray-loss"]), logs))
    fills = {f"MS{level.ms_level}": _steps(findings, level.target_share_by_time) for level in findings.fills}
    if len(_values(fills)):
        title, codes = "Fills that reach the AGC target", ["fill-limit", "frozen-injection", "weak-reporters"]
        charts.append(_draw(_time_chart(findings, title, Axis(-0.04, 1.04, "", "{:.0%}"), codes, 160), fills))
    if (found := findings.identifications) and findings.last_min > findings.first_min:
        minutes, psms = _steps(findings, found.psms_by_time)
        rate = psms * len(psms) / (findings.last_min - findings.first_min)
        codes = ["falling-identifications", "few-identifications"]
        chart = _time_chart(findings, "PSMs a minute, at 1% FDR", Axis.around([0, *rate]), codes)
        charts.append(_draw(chart, {"": (minutes, rate)}))
    if len(known := _values(mass_error_ppm)):
        axis = Axis.around([-6, 6, *np.quantile(known, (0.003, 0.997))], "ppm", "{:+g}")
        charts.append(
            _draw(
                _time_chart(findings, "Mass error", axis, ["mass-offset"], 180), mass_error_ppm, as_dots=True
            )
        )
    return charts


def channel_bars(findings: RunFindings, found: ChannelLevels | None) -> Chart:
    names, shares = list(findings.channel_shares), np.array(list(findings.channel_shares.values()))
    levels = np.median(found.levels, axis=0) if found else shares / (np.median(shares) or shares.max() or 1)
    conditions = found.conditions if found and found.conditions else [""] * len(names)
    named = [name for name in dict.fromkeys(conditions) if name]
    colours = dict(zip(named, SERIES_COLOURS, strict=False)) if len(named) <= len(SERIES_COLOURS) else {}
    title = "Signal over the typical channel" + (", less impurities" if found else ", as measured")
    chart = Chart(title, Axis(0, len(names), "", ""), Axis(0, 1.15 * max(levels.max(), 1)), 190)
    chart.draw_axes()
    for at, (name, level, condition) in enumerate(zip(names, levels.tolist(), conditions, strict=True)):
        span, height = chart.x((at + 0.15, at + 0.85)).tolist(), chart.y((0, level)).tolist()
        chart.box(span, height, colours.get(condition, BLUE), f"{name} {condition}")
        chart.text(sum(span) / 2, height[1] - 4, f"{level:.2f}" if len(names) <= 18 else f"{level:.1f}")
        label = '<text x="{:.1f}" y="{:.1f}" text-anchor="middle" font-size="{}">{}</text>'
        chart.add(label, sum(span) / 2, height[0] + 15, 12 if len(names) <= 18 else 7.5, name)
    chart.legend((shortened(name, 12), colour) for name, colour in colours.items())
    return chart


def _heat(log2_level: float) -> str:
    far = min(abs(log2_level) / _HEAT_LOG2, 1)
    ends = zip(_EVEN_RGB, _HIGH_RGB if log2_level > 0 else _LOW_RGB, strict=True)
    return "#" + "".join(f"{round(even + far * (end - even)):02x}" for even, end in ends)


def channel_heat_map(findings: RunFindings, found: ChannelLevels) -> Chart | None:
    """A fault of the mix is a stripe from end to end. One that comes or goes is the instrument's."""
    if findings.first_min is None or findings.last_min is None:
        return None
    names = list(findings.channel_shares)
    rows = Axis(0, len(names), "", "")
    chart = _time_chart(findings, "Each channel along the gradient", rows, (), 62 + 14 * len(names))
    steps = int(np.clip(len(found.rt_min) // (4 * _MIN_SCANS_A_STEP), 1, _HEAT_STEPS))
    edges = np.linspace(chart.x_axis.low, chart.x_axis.high + 1e-6, steps + 1)
    tops, step_of = chart.y(np.arange(len(names), -1, -1)).tolist(), np.digitize(found.rt_min, edges) - 1
    for step in range(steps):
        if (step_of == step).sum() >= _MIN_SCANS_A_STEP:
            span = (chart.x(edges[step : step + 2]) + np.array([0, 0.5])).tolist()
            for at, level in enumerate(
                np.log2(np.median(found.levels[step_of == step], axis=0).clip(0.01)).tolist()
            ):
                chart.box(span, (tops[at], tops[at + 1] - 1), _heat(level))
    for name, top in zip(names, tops, strict=False):
        chart.text(58, top + 11, name, "end")
    chart.legend(
        [("a quarter or less", _heat(-_HEAT_LOG2)), ("even", GREY), ("four times or more", _heat(_HEAT_LOG2))]
    )
    return chart


def ternary(composition: Composition) -> Ternary:
    drawing = Ternary(composition.title, composition.parts)
    x, y = drawing.places(composition.amounts)
    thirds = np.array_split(np.argsort(-composition.signal, kind="stable"), len(_WEAK_TO_STRONG))[::-1]
    for rows, colour in zip(thirds, _WEAK_TO_STRONG, strict=True):
        drawing.dots(x[rows], y[rows], colour, 2.5 if len(x) > 300 else 6, 0.85)
    drawing.mark_centre()
    return drawing


def volcano(changes: pl.DataFrame, hits: pl.DataFrame, named: int = 8) -> Chart:
    def place(rows: pl.DataFrame) -> tuple[Floats, Floats]:
        return rows["log2_fold_change"].to_numpy(), -np.log10(rows["p_value"].to_numpy().clip(1e-300))

    change, surprise = place(changes)
    reach = np.abs(change[np.isfinite(change)]).max(initial=1)
    across = Axis.around((-reach, reach), "log2 fold change")
    chart = Chart("Volcano plot", across, Axis.around(np.append(surprise, (0, 2)), "-log10 p"), 380)
    chart.draw_axes()
    is_significant = (changes["q_value"] < 0.05).fill_null(False).to_numpy()
    chart.dots(chart.x(change[~is_significant]), chart.y(surprise[~is_significant]), GREY, 4)
    chart.dots(chart.x(change[is_significant]), chart.y(surprise[is_significant]), BLUE, 4.5)
    x, y = chart.x(place(hits)[0]), chart.y(place(hits)[1])
    chart.dots(x, y, ORANGE, 7, 1)
    taken: list[tuple[float, float]] = []
    for protein, one_x, one_y in zip(hits["protein"].head(named), x.tolist(), y.tolist(), strict=False):
        if all(abs(one_x - other_x) > 200 or abs(one_y - other_y) > 13 for other_x, other_y in taken):
            taken.append((one_x, one_y))
            side = 1 if one_x < 200 or chart.width / 2 < one_x < chart.width - 200 else -1
            chart.text(one_x + 7 * side, one_y + 4, shortened(protein, 26), "start" if side > 0 else "end")
    chart.legend([("q of 0.05 or more", GREY), ("q under 0.05", BLUE), ("a hit's clearest change", ORANGE)])
    return chart


def intervals(hits: pl.DataFrame) -> Chart:
    bounds = hits.select("lower95", "upper95", "log2_fold_change").to_numpy()
    across = Axis.around(np.append(bounds, (-0.5, 0.5)), "log2 fold change")
    chart = Chart("80% and 95% intervals", across, Axis(0, len(hits), "", ""), 62 + 18 * len(hits), left=330)
    chart.draw_axes()
    chart.line(chart.x((0, 0)), chart.y((0, len(hits))), INK, 1)
    for at, hit in enumerate(hits.iter_rows(named=True)):
        y = float(chart.y(len(hits) - at - 0.5))
        chart.text(324, y + 4, f"{shortened(hit['protein'], 26)}, {shortened(hit['condition'], 12)}", "end")
        for level, width in ((95, 1.5), (80, 5)):
            chart.line(chart.x((hit[f"lower{level}"], hit[f"upper{level}"])), (y, y), BLUE, width)
        chart.dots(chart.x([hit["log2_fold_change"]]), [y], ORANGE, 8, 1)
        if hit["bound"]:
            is_up = hit["bound"] == "at least"
            x = float(chart.x(hit["log2_fold_change"])) + (8 if is_up else -8)
            chart.text(x, y - 2, "→" if is_up else "←", "start" if is_up else "end", ORANGE)
    return chart
