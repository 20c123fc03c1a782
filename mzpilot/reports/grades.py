"""The page of an engine's grades."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl
from markupsafe import Markup
from matplotlib.axes import Axes

from mzpilot.reports.page import Section, write_page
from mzpilot.reports.plots import image, new_figure
from mzpilot.simulation.grading import summarise
from mzpilot.simulation.grid import FACTORS

_PANELS_A_ROW = 4
_HEADINGS = {
    "accuracy": "top match right, %",
    "identified_share": "right and accepted, %",
    "true_error_rate": "wrong among accepted, %",
    "sequence_error_rate": "wrong sequence, %",
    "residue_recall": "residue recall, %",
    "peptide_recall": "peptide recall, %",
}


def _levels(table: pl.DataFrame, factor: str) -> list[str]:
    """In numerical order: 7-14 before 31-50."""
    levels = table[factor].unique().to_list()
    return sorted(levels, key=lambda level: [part.zfill(6) for part in level.split("-")])


def _bars(
    axes: Axes, panel: pl.DataFrame, grade: str, along: list[str], series: str, levels: list[str]
) -> None:
    width = 0.8 / len(levels)
    for at, level in enumerate(levels):
        found = dict(panel.filter(pl.col(series) == level).select("coverage", grade).iter_rows())
        heights = 100 * np.array([found.get(coverage) for coverage in along], float)
        places = np.arange(len(along)) + (at + 0.5) * width - 0.4
        axes.bar(places, heights, width, color=f"C{at}", label=level)
        # A missing bar must not pass for a zero.
        for place in places[np.isnan(heights)]:
            axes.annotate(
                "none", (place, 0), (0, 2), textcoords="offset points", rotation=90, ha="center", size=7
            )
    axes.set_xticks(range(len(along)), along)
    axes.set(xlim=(-0.5, len(along) - 0.5), xlabel=FACTORS["coverage"].title)


def _profile(marks: pl.DataFrame, grade: str, series: str, line: float | None = None) -> Markup:
    """A panel for each kind of peptide: the grade against coverage, with a bar for each level of `series`."""
    table = summarise(marks, ["length", "modifications", "coverage", series])
    kinds = [
        (length, mods) for length in _levels(table, "length") for mods in _levels(table, "modifications")
    ]
    columns = min(len(kinds), _PANELS_A_ROW)
    rows = -(-len(kinds) // columns)
    figure = new_figure(max(2.3 * columns, 4.5), 0.5 + 2.3 * rows)
    panels = figure.subplots(rows, columns, sharey=True, squeeze=False)
    for axes, (length, mods) in zip(panels.flat, kinds, strict=False):
        panel = table.filter(length=length, modifications=mods)
        _bars(axes, panel, grade, _levels(table, "coverage"), series, _levels(table, series))
        axes.set_title(f"{length} residues, {mods} modifications", size=9)
        if line is not None:
            axes.axhline(100 * line, color="black", linewidth=0.8, linestyle="--")
    for axes in panels.flat[len(kinds) :]:
        axes.set_visible(False)
    panels[0, 0].set_ylim(0, 100 if line is None else None)
    figure.supylabel(_HEADINGS[grade], size=9)
    handles, labels = panels[0, 0].get_legend_handles_labels()
    figure.legend(
        handles, labels, loc="outside upper center", ncols=6, title=FACTORS[series].title, frameon=False
    )
    return image(figure, _HEADINGS[grade])


def _in_percent(table: pl.DataFrame, labels: Sequence[str]) -> pl.DataFrame:
    shares = [
        pl.Series(heading, ["" if share is None else f"{100 * share:.1f}" for share in table[grade]])
        for grade, heading in _HEADINGS.items()
    ]
    # A range must not break over two lines at its hyphen.
    names = [pl.col(label).str.replace(r"^(\d+)-(\d+)$", "${1}\u2011${2}") for label in labels]
    return table.select(*names, "spectra", "accepted", *shares)


def _by_factor(marks: pl.DataFrame, factors: Sequence[str]) -> pl.DataFrame:
    parts = [
        summarise(marks.filter(pl.col(factor) == level)).with_columns(
            factor=pl.lit(FACTORS[factor].title), level=pl.lit(level)
        )
        for factor in factors
        for level in _levels(marks, factor)
    ]
    return _in_percent(pl.concat(parts), ["factor", "level"])


def _grid_sections(marks: pl.DataFrame, fdr: float) -> list[Section]:
    sections = [
        Section(
            "Top match right",
            ["The sequence and the place of every modification must be right. I and L count as one."],
            [_profile(marks, "accuracy", series) for series in ("sound", "noise")],
        )
    ]
    if marks["accepted"].any():
        text = (
            f"The dashed line is the nominal {fdr * 100:g}%. A misplaced modification counts as wrong, "
            "which decoys do not measure; the second plot counts only wrong sequences. Where nothing was "
            "accepted, a bar says none."
        )
        figures = [
            _profile(marks, "true_error_rate", "sound", fdr),
            _profile(marks, "sequence_error_rate", "sound", fdr),
            _profile(marks, "identified_share", "sound"),
        ]
        sections.append(Section("True error rate among accepted matches", [text], figures))
    text = (
        "A residue is recalled if its mass is within 0.1 Da and its distance from either end within 0.5 Da."
    )
    figures = [_profile(marks, grade, "companions") for grade in ("residue_recall", "peptide_recall")]
    sections.append(Section("Recall, as for de novo sequencing", [text], figures))
    return [*sections, Section("By factor", table=_by_factor(marks, list(FACTORS)))]


def write_grade_page(
    path: Path, marks: pl.DataFrame, factors: Sequence[str], verdict: Sequence[str], fdr: float
) -> None:
    sections = [Section("Summary", [*verdict, "These spectra are simulated. Real ones are less regular."])]
    if list(factors) == list(FACTORS) and len(on_grid := marks.drop_nulls(factors)):
        sections += _grid_sections(on_grid, fdr)
    labels = list(factors) if factors and marks[factors[0]].null_count() == 0 else ["run", *factors]
    sections.append(Section("By condition", table=_in_percent(summarise(marks, labels), labels)))
    write_page(path, "Search results against the truth", sections)
