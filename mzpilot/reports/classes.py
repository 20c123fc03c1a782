"""The pages of protein classification: the calls with their mass distributions, and a model's scores."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from mzpilot.chemistry.masses import STANDARD_RESIDUES
from mzpilot.domain.proteome import Proteome
from mzpilot.domain.text import counted
from mzpilot.models.card import Card
from mzpilot.models.classes.calls import NO_CALL, Subjects
from mzpilot.models.classes.digests import HIGH_DA, LOW_DA, Floats, MassLists
from mzpilot.models.classes.paper import exceedance, intervals, k_statistics
from mzpilot.reports.page import Section, facts_section, sources_section, write_page
from mzpilot.reports.svg import BLUE, GREY, INK, ORANGE, SERIES_COLOURS, Axis, Chart

if TYPE_CHECKING:
    from mzpilot.models.classes.scoring import Answers

_MAX_ROWS = 200
_PLOTTED_A_CALL = 100
_MAX_POINTS = 300
_WIDTH, _HEIGHT, _REACH = 470, 280, 8


def _exceedance_chart(title: str, unit: str, decades: int) -> Chart:
    across, up = Axis(0, _REACH, f"{unit} / mean {unit}"), Axis(-decades, 0, "share at or above", "1e{:g}", 1)
    chart = Chart(title, across, up, _HEIGHT, _WIDTH)
    chart.draw_axes()
    end = min(_REACH, decades * np.log(10))
    chart.line(chart.x([0, end]), chart.y([0, -end / np.log(10)]), INK, 1)
    return chart


def _add_curve(chart: Chart, values: Floats, colour: str) -> None:
    scaled, share = exceedance(values)
    rows = np.unique(np.geomspace(1, len(scaled), _MAX_POINTS).round().astype(np.intp)) - 1
    chart.dots(chart.x(scaled[rows]), chart.y(np.log10(share[rows])), colour, 4, 0.8)


def _one_digest(protease: str, lists: MassLists, is_complete: bool) -> Chart:
    title = f"{protease}: {counted(len(lists.mass), 'mass', 'masses')}, K = {k_statistics(lists)[0]:.3f}"
    chart = _exceedance_chart(title, "mass", 3)
    if not is_complete:
        # An exponential with the same mean, of which only the window is seen.
        mean, mass = lists.mass.mean(), np.linspace(LOW_DA, HIGH_DA, 50)[:-1]
        decay = np.exp(-(np.append(mass, HIGH_DA) - LOW_DA) / max(mean - LOW_DA, 50))
        chart.line(chart.x(mass / mean), chart.y(np.log10((decay[:-1] - decay[-1]) / (1 - decay[-1]))), GREY)
    _add_curve(chart, lists.mass, BLUE)
    return chart


def _pooled(title: str, unit: str, groups: Mapping[str, list[Floats]]) -> Chart:
    """Each protein's values over their own mean, pooled by call."""
    chart = _exceedance_chart(title, unit, 4)
    for parts, colour in zip(groups.values(), SERIES_COLOURS, strict=False):
        if scaled := [values / values.mean() for values in parts if len(values) > 1]:
            _add_curve(chart, np.concatenate(scaled), colour)
    chart.legend(zip(groups, SERIES_COLOURS, strict=False))
    return chart


def _distributions(table: pl.DataFrame, shown: Subjects, sequences: Proteome | None) -> Section:
    calls = table.filter(pl.col("task") == table["task"][0])["call"].to_numpy()[: len(shown.ids)]
    plotted = sorted(set(calls) - {NO_CALL}) or [NO_CALL]
    groups = {call: np.flatnonzero(calls == call)[:_PLOTTED_A_CALL].tolist() for call in plotted}
    paragraphs = [
        "Residues in random order give a nearly exponential distribution: the straight line. A heavier tail "
        "means long stretches with no cleavage site, such as a membrane helix makes for Glu-C or trypsin. "
        "K is the greatest excess over the line."
    ]
    charts = []
    for protease, lists in shown.digests.items():
        if len(lists) > 1:
            each = np.split(lists.mass, lists.offsets[1:-1])
            charts.append(
                _pooled(
                    protease, "mass", {call: [each[row] for row in rows] for call, rows in groups.items()}
                )
            )
        elif len(lists.mass):
            charts.append(_one_digest(protease, lists, shown.is_complete))
    if sequences:
        gaps = {
            call: [intervals(sequences.sequence(row), letter) for row in rows for letter in STANDARD_RESIDUES]
            for call, rows in groups.items()
        }
        charts.append(_pooled("like residues", "interval", gaps))
    if len(shown.ids) > 1:
        paragraphs.append(f"Up to {_PLOTTED_A_CALL} of the first proteins with each call are pooled.")
    if not shown.is_complete:
        paragraphs.append(
            "A peak list lacks the light fragments. The grey curve is an exponential cut to 500-4,000 Da."
        )
    return Section("Distributions against the exponential", paragraphs, charts)


def write_classes_page(
    path: Path, summary: Sequence[str], table: pl.DataFrame, shown: Subjects, sequences: Proteome | None
) -> None:
    rows = table.head(_MAX_ROWS).drop("auc", "balanced_accuracy", "measured_on")
    sections = [
        Section("Calls", summary),
        _distributions(table, shown, sequences),
        Section(
            "Probabilities",
            [f"The first {_MAX_ROWS} of {counted(len(table), 'row')}."] * (len(table) > _MAX_ROWS),
            table=rows.select(column for column in rows if column.null_count() < len(rows)),
        ),
    ]
    write_page(path, "Protein class from fragment masses", sections)


def _square(title: str, across: str, up: str) -> Chart:
    chart = Chart(title, Axis(0, 1, across), Axis(0, 1, up), _HEIGHT, _WIDTH)
    chart.draw_axes()
    chart.line(chart.x([0, 1]), chart.y([0, 1]), GREY, 1)
    return chart


def _roc_and_calibration(condition: str, answers: "Answers") -> list[Chart]:
    from sklearn.metrics import roc_curve

    roc = _square(condition, "false alarm rate", "hit rate")
    alarms, hits, _ = roc_curve(answers.label == 0, answers.probabilities[:, 0])
    roc.line(roc.x(alarms), roc.y(hits), BLUE)
    calibration = _square("calibration", "stated probability", "share that came true")
    stated, found, _ = answers.reliability()
    calibration.dots(calibration.x(stated), calibration.y(found), ORANGE, 7, 1)
    return [roc, calibration]


def write_scores_page(path: Path, card: Card, table: pl.DataFrame, answers: Mapping[str, "Answers"]) -> None:
    facts = {"method": card.method, "seed": card.seed, **card.settings, **card.software}
    charts = [chart for name, each in answers.items() for chart in _roc_and_calibration(name, each)]
    about = (
        "Digests are simulated from the sequences. Classes count equally, and the curves are for the first."
    )
    sections = [
        Section("Scores on proteins not trained on", [about], charts, table),
        facts_section("The model's card", facts),
        sources_section(card),
    ]
    write_page(path, f"A model for {card.settings['task']}", sections)
