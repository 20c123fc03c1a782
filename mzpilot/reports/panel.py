"""The pages of `panel discover` and `panel validate`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mzpilot.models.panel import metrics
from mzpilot.models.panel.definition import RESEARCH_USE, SETTING
from mzpilot.models.panel.levels import Floats, median
from mzpilot.models.panel.locked import NO_CALL, LockedPanel
from mzpilot.models.panel.options import METHOD_NAMES
from mzpilot.models.panel.splits import Mask
from mzpilot.models.panel.validation import Validation, numeric_covariates
from mzpilot.reports import panel_text as text
from mzpilot.reports.page import Section, facts_section, write_page
from mzpilot.reports.plots import image, new_figure
from mzpilot.reports.svg import BLUE, ORANGE

if TYPE_CHECKING:
    from mzpilot.models.panel.discovery import Discovery

_SHOWN_PROTEINS, _SHOWN_PANELS, _SHOWN_COVARIATES, _SHOWN_NO_CALLS = 36, 10, 3, 100
_CASE, _CONTROL = ORANGE, BLUE


def _figure(count: int, height: float = 3.6) -> tuple[Figure, Sequence[Axes]]:
    figure = new_figure(9, height)
    return figure, [figure.add_subplot(1, count, at + 1) for at in range(count)]


def _plot_rocs(axes: Axes, curves: Mapping[str, tuple[Floats, Mask]]) -> None:
    axes.axhspan(metrics.HIGH_SENSITIVITY, 1, color="0.93")
    axes.plot([0, 1], [0, 1], color="0.7", linewidth=0.8)
    for name, (scores, is_case) in curves.items():
        _, sensitivity, specificity = metrics.roc_curve(scores, is_case)
        axes.plot(1 - specificity, sensitivity, label=name)
    axes.set(xlabel="1 - specificity", ylabel="sensitivity", aspect="equal")
    axes.legend(frameon=False, loc="lower right", fontsize=7)


def _plot_rates(axes: Axes, scores: Floats, is_case: Mask, prevalence: float, reference: float) -> None:
    thresholds, sensitivity, specificity = metrics.roc_curve(scores, is_case)
    npv = metrics.predictive_values(sensitivity, specificity, prevalence)[0]
    for name, values in (("NPV", npv), ("sensitivity", sensitivity), ("specificity", specificity)):
        axes.step(np.maximum(thresholds, 0), values, where="post", label=name)
    axes.axvline(reference, color="0.3", linestyle="--", linewidth=0.8)
    axes.set(xlabel="reference value (dashed: locked)", xlim=(0, 1))
    axes.legend(frameon=False, fontsize=7)


def _plot_scores(axes: Axes, scores: Floats, is_case: Mask, panel: LockedPanel) -> None:
    jitter = np.random.default_rng(0).uniform(-0.3, 0.3, len(scores))
    axes.scatter(is_case + jitter, scores, 8, np.where(is_case, _CASE, _CONTROL), alpha=0.6)
    axes.axhline(panel.definition.reference_value, color="0.3", linestyle="--", linewidth=0.8)
    axes.set(xticks=[0, 1], xticklabels=["controls", "cases"], ylabel="score", ylim=(-0.03, 1.03))


def _warnings(warnings: Sequence[str]) -> list[Section]:
    return [Section("Read this first", warnings)] if warnings else []


def _panel_sections(panel: LockedPanel) -> list[Section]:
    card, definition = panel.file.card, panel.definition
    explanation = [
        "The score is 1 / (1 + exp(-constant - sum of coefficient x normalised log2 level)). Intervals and "
        "p-values take the proteins as given, and make no allowance for their selection.",
        f"Normalisers: {', '.join(panel.normalisers) or 'none'}. A sample that lacks more than "
        f"{definition.max_missing} of the panel's proteins gets no call.",
    ]
    facts = {"method": card.method, "seed": card.seed, **card.settings, **card.scores, **card.software}
    facts |= {f"data: {source.name}": f"SHA-256 {source.sha256}" for source in card.sources}
    shown = {name: value for name, value in facts.items() if name != SETTING and value != ""}
    return [
        Section("The locked panel", explanation, table=text.coefficient_table(panel)),
        facts_section("The panel's card", shown, digits=7),
    ]


def _search_section(found: "Discovery") -> Section:
    selection, table = found.selections["cooperative"], text.candidate_table(found).head(_SHOWN_PROTEINS)
    assert selection.search
    figure, (bars, steps) = _figure(2, 5)
    colours = np.where(table["in_cooperative"].to_numpy(), _CASE, "0.65")
    bars.barh(range(len(table)), table["cooperative_score"], color=colours)
    bars.axvline(1, color="0.3", linestyle="--", linewidth=0.8)
    bars.set_yticks(range(len(table)), [name[:30] for name in table["protein"]], fontsize=7)
    bars.set(xlabel="cooperative score (coloured: kept)", ylim=(len(table), -1))
    steps.plot(*zip(*((len(step.columns), step.partial_auc) for step in selection.steps), strict=True), "o-")
    steps.axvline(len(selection.columns), color=_CASE, linestyle="--", linewidth=0.8)
    steps.set(xlabel="proteins left in stepwise removal", ylabel="Monte Carlo partial AUC")
    steps.locator_params(axis="x", integer=True)
    search = selection.search
    explanation = (
        f"{search.tried:,} random panels of {search.panels.shape[1]} proteins were each fitted to "
        f"{found.options.splits} splits. A cooperative score is a protein's frequency on the best "
        f"{len(search.panels)} over what chance would give. These partial AUCs are optimistic."
    )
    return Section(
        "The search",
        [explanation],
        [image(figure, "Cooperative scores")],
        text.top_panel_table(found).head(_SHOWN_PANELS),
    )


def write_discovery_page(path: Path, found: "Discovery") -> None:
    is_case, figure, (roc, spread) = found.study.outcomes.is_case, *_figure(2)
    pooled = {f"{METHOD_NAMES[method]}, held out": each.pooled() for method, each in found.nested.items()}
    curves = {name: (quantiles, is_case[rows]) for name, (rows, quantiles) in pooled.items()}
    _plot_rocs(roc, {**curves, "locked panel, on its own samples": (found.logits, is_case)})
    _plot_scores(spread, metrics.probability(found.logits), is_case, found.panel)
    spread.set_title("the locked panel, on its own samples", fontsize=9)
    results = {"held-out folds": found.expected} if found.expected else {}
    table = text.performance_table({**results, "own samples (optimistic)": found.apparent()})
    panel, card = _panel_sections(found.panel)
    sections = [
        *_warnings(found.warnings),
        Section(
            "What to expect",
            [RESEARCH_USE, *text.discovery_summary(found)],
            [image(figure, "ROC curves and scores")],
            table,
        ),
        panel,
        _search_section(found),
        card,
    ]
    write_page(path, f"A panel for {found.study.case} against {found.study.control}", sections)


def _covariate_section(tried: Validation) -> list[Section]:
    correlations = tried.correlations()
    if not correlations:
        return []
    covariates = list(numeric_covariates(tried.samples).items())[:_SHOWN_COVARIATES]
    figure, plots = _figure(len(covariates), 2.8)
    for axes, (name, values) in zip(plots, covariates, strict=True):
        axes.scatter(values, tried.scores, 8, np.where(tried.outcomes.is_case, _CASE, _CONTROL), alpha=0.6)
        axes.set(xlabel=name[:40], ylabel="score")
    rows = [(name, *map(str, estimates)) for name, estimates in correlations.items()]
    table = pl.DataFrame(rows, ["covariate", "all", "cases", "controls"], orient="row")
    return [
        Section(
            "Covariates",
            ["Pearson's r with the score. Cases are orange."],
            [image(figure, "Scores against covariates")],
            table,
        )
    ]


def _level_section(tried: Validation) -> Section:
    inputs, levels = tried.panel.definition.inputs, tried.scoring.levels
    columns = {
        "protein": [each.recipe.protein for each in inputs],
        "role": ["marker"] * len(tried.panel.proteins) + ["normaliser"] * len(tried.panel.normalisers),
        "missing %": 100 * np.isnan(levels).mean(axis=0),
        "median less discovery's, log2": median(levels) - [each.centre for each in inputs],
        "discovery's SD, log2": [each.spread for each in inputs],
    }
    return Section("This cohort's scale", [tried.scoring.calibration], table=pl.DataFrame(columns))


def write_validation_page(path: Path, tried: Validation, cohort_name: str, rival: Validation | None) -> None:
    figure, (roc, rates, spread) = _figure(3, 3.2)
    both = {"this panel": tried, **({"the other": rival} if rival else {})}
    _plot_rocs(
        roc, {name: (v.logits[v.is_called], v.outcomes.is_case[v.is_called]) for name, v in both.items()}
    )
    scores, is_case = tried.scores[tried.is_called], tried.outcomes.is_case[tried.is_called]
    _plot_rates(rates, scores, is_case, tried.prevalence, tried.panel.definition.reference_value)
    _plot_scores(spread, scores, is_case, tried.panel)
    table = text.performance_table({name: each.performance for name, each in both.items()})
    no_calls = text.calls_table(tried.calls).filter(call=NO_CALL).select("sample", "reason")
    count = f"{len(no_calls)} in all. The table of scores beside this page lists every sample."
    sections = [
        *_warnings(tried.warnings),
        Section(
            "Performance",
            [RESEARCH_USE, *text.validation_summary(tried, rival)],
            [image(figure, "ROC curve, rates and scores")],
            table,
        ),
        *_covariate_section(tried),
        _level_section(tried),
        *([Section("No calls", [count], table=no_calls.head(_SHOWN_NO_CALLS))] if len(no_calls) else []),
        *_panel_sections(tried.panel),
    ]
    write_page(path, f"{Path(tried.panel.file.name).name} on {cohort_name}", sections)
