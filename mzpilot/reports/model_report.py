"""The page that `train` and `evaluate` write: the verdict, scores, plots and the model's card."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from mzpilot.models.card import Card
from mzpilot.models.evaluation import Comparison
from mzpilot.reports.page import Section, facts_section, sources_section, write_page
from mzpilot.reports.plots import image, new_figure

_SHOWN_PROPERTIES = 35
_MAX_POINTS = 5000
_MAX_BARS = 7


def _plots(comparison: Comparison) -> Figure:
    first = next(iter(comparison.marks.values()))
    figure = new_figure(9, 3.4)
    spread = figure.add_subplot(1, 2, 1)
    levels = np.unique(np.concatenate([marks.each.round(6) for marks in comparison.marks.values()]))
    width = 0.8 / len(comparison.marks)
    for at, (name, marks) in enumerate(comparison.marks.items()):
        if len(levels) <= _MAX_BARS:
            shares = [100 * np.mean(marks.each.round(6) == level) for level in levels]
            spread.bar(np.arange(len(levels)) - 0.4 + (at + 0.5) * width, shares, width, label=name)
            spread.set(
                xticks=range(len(levels)), xticklabels=[f"{level:.3g}" for level in levels], ylabel="% of all"
            )
        else:
            spread.plot(np.quantile(marks.each, np.arange(100) / 100), np.arange(100), label=name)
            spread.set(ylabel="% at or below")
    spread.set(xlabel=first.measure)
    spread.legend(frameon=False)
    if first.curve is not None:
        axes = figure.add_subplot(1, 2, 2)
        axes.set(xlabel=first.curve.columns[0], ylabel=first.curve.columns[1])
        axes.axline((0, 0), slope=1, color="0.7", linewidth=0.8)
        is_line = first.curve.to_series().is_sorted()
        for at, marks in reversed(list(enumerate(comparison.marks.values()))):
            assert marks.curve is not None
            x, y = marks.curve.gather_every(1 + len(marks.curve) // _MAX_POINTS).to_numpy().T
            axes.plot(x, y, "-" if is_line else ".", color=f"C{at}", markersize=2)
    return figure


def _importance(card: Card) -> Section:
    names = list(card.importance)[:_SHOWN_PROPERTIES][::-1]
    figure = new_figure(9, 7)
    axes = figure.add_subplot()
    axes.barh([name[:80] for name in names], [card.importance[name] for name in names])
    axes.set(xlabel="loss of out-of-bag accuracy when shuffled, in standard errors")
    axes.margins(y=0.01)
    caution = (
        "Many properties are nearly the same, so their order is stable only with many thousands of trees."
    )
    return Section("The most important properties", [caution], [image(figure, "Importance of each property")])


def write_model_report(path: Path, comparison: Comparison) -> None:
    card = comparison.card
    facts = {
        "method": card.method,
        "features": f"{card.features.name}, version {card.features.version}, {card.features.width} columns",
        "seed": card.seed,
        **card.settings,
        **card.scores,
        **card.software,
    }
    sections = [
        Section(
            f"Scores on {comparison.scope}",
            [comparison.verdict()],
            [image(_plots(comparison), "Scores")],
            comparison.table(),
        ),
        *([_importance(card)] if card.importance else []),
        facts_section("The model's card", facts),
        sources_section(card),
    ]
    write_page(path, f"A {card.kind} model", sections)
