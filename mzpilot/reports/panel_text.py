"""A discovery or a validation in sentences and tables, for the terminal, the files and the pages alike."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from mzpilot.domain.text import counted
from mzpilot.models.panel.locked import NO_CALL, Call, LockedPanel
from mzpilot.models.panel.metrics import Performance, auc
from mzpilot.models.panel.options import METHOD_NAMES, Method
from mzpilot.models.panel.study import listed
from mzpilot.models.panel.validation import Validation

if TYPE_CHECKING:  # importing it compiles the search's kernels, which scoring does not need
    from mzpilot.models.panel.discovery import Discovery


def _rates(result: Performance, prevalence: float) -> list[str]:
    return [
        f"Sensitivity {result.sensitivity}, specificity {result.specificity}.",
        f"At a prevalence of {prevalence:g}: NPV {result.npv}, PPV {result.ppv}.",
    ]


def _comparison(found: "Discovery") -> list[str]:
    lead = found.nested["cooperative"].auc(less=found.nested["l1"])
    better: Method = "cooperative" if lead.value >= 0 else "l1"
    lines = [f"Nested AUC, {METHOD_NAMES[method]}: {each.auc()}" for method, each in found.nested.items()]
    verdict = "is within the noise" if lead.low <= 0 <= lead.high else f"favours {METHOD_NAMES[better]}"
    other = f" `--lock {better}` locks the one that is ahead." if better != found.method else ""
    return [*lines, f"The difference, {lead}, {verdict}.{other}"]


def discovery_summary(found: "Discovery") -> list[str]:
    study, panel = found.study, found.panel
    cases, controls = study.outcomes.subjects_by_class()
    lines = [
        f"{cases} {study.case} and {controls} {study.control} subjects in "
        f"{counted(len(study.samples), 'injection')}; "
        f"{counted(len(found.candidates), 'candidate protein')}. Intervals are 95%.",
        *(_comparison(found) if found.nested else []),
        f"Locked by {METHOD_NAMES[found.method]}, {counted(len(panel.proteins), 'protein')}: "
        f"{listed(panel.proteins, 25)}.",
        f"Normalisers: {listed(panel.normalisers) or 'none'}.",
        f"A score above {panel.definition.reference_value:.4g} is called {study.case}."
        + (" On the held-out folds, that gives:" if found.expected else ""),
        *(_rates(found.expected, found.options.prevalence) if found.expected else []),
    ]
    apparent = auc(found.logits, study.outcomes.is_case)
    return [*lines, f"On the samples that chose it the panel's AUC is {apparent:.3f}, which flatters it."]


def calls_summary(calls: Sequence[Call]) -> str:
    counts = ", ".join(
        f"{count} {call}" for call, count in Counter(each.call for each in calls).most_common()
    )
    first = next((each for each in calls if each.call == NO_CALL), None)
    return f"{counted(len(calls), 'sample')}: {counts}." + (
        f" The first no call is {first.sample}: {first.reason}." if first else ""
    )


def validation_summary(tried: Validation, rival: Validation | None = None) -> list[str]:
    result, is_called = tried.performance, tried.is_called
    lines = [
        tried.scoring.calibration,
        f"{is_called.sum()} of {counted(len(is_called), 'sample')} got a call (no-call rate "
        f"{1 - is_called.mean():.1%}), "
        f"from {counted(result.cases, 'case')} and {counted(result.controls, 'control')}. Intervals are 95%.",
        f"AUC {result.auc}. Partial AUC above 90% sensitivity {result.partial_auc}, of at most 0.1.",
        f"At the locked reference value of {tried.panel.definition.reference_value:.4g}:",
        *_rates(result, tried.prevalence),
    ]
    if np.isfinite(tried.logits).sum() > is_called.sum():
        lines.append(f"With the no calls scored too, by imputation, the AUC is {tried.auc_with_no_calls()}.")
    if rival:
        lead, count = tried.lead_over(rival)
        lines.append(
            f"{rival.panel.file.name} has an AUC of {rival.performance.auc}. On the {count} samples that "
            f"both call, this panel leads it by {lead}."
        )
    return lines


def calls_table(calls: Sequence[Call]) -> pl.DataFrame:
    schema = {
        "sample": pl.String,
        "score": pl.Float64,
        "call": pl.String,
        "reason": pl.String,
        "missing": pl.String,
    }
    rows = [(each.sample, each.score, each.call, each.reason, ";".join(each.missing)) for each in calls]
    return pl.DataFrame(rows, schema, orient="row").with_columns(pl.col("score").round_sig_figs(6))


def performance_table(results: Mapping[str, Performance]) -> pl.DataFrame:
    figures = {name: result.figures() for name, result in results.items()}
    columns = {name: list(map(str, each.values())) for name, each in figures.items()}
    return pl.DataFrame({"figure": list(next(iter(figures.values()))), **columns})


def coefficient_table(panel: LockedPanel) -> pl.DataFrame:
    definition, unknown = panel.definition, (None, None)
    rows = [
        (each.input.recipe.protein, each.coefficient, *(each.interval or unknown), each.p_value, each.fill)
        for each in definition.markers
    ]
    rows.append(("(constant)", definition.intercept, *(definition.intercept_interval or unknown), None, None))
    numbers = dict.fromkeys(("coefficient", "lower95", "upper95", "p_value", "imputed_log2"), pl.Float64)
    return pl.DataFrame(rows, {"protein": pl.String, **numbers}, orient="row")


def candidate_table(found: "Discovery") -> pl.DataFrame:
    """A row for each candidate, the most cooperative first."""
    study, preparation, selection = found.study, found.preparation, found.selections["cooperative"]
    assert selection.search
    standardised, places = preparation.standardised(study.levels), np.arange(len(found.candidates))
    last_sizes = {step.least_stable: len(step.columns) for step in selection.steps}
    columns = {
        "protein": found.candidates,
        "cooperative_score": selection.search.cooperative_scores,
        "top_panels": selection.search.frequencies,
        "cooperative_p": selection.search.p_values(),
        "removed_at_size": [last_sizes.get(at) for at in places.tolist()],
        "auc_alone": [float(auc(column, study.outcomes.is_case)) for column in standardised.T],
        "detected_share": np.isfinite(study.levels[:, preparation.candidates]).mean(axis=0),
        **{f"in_{method}": np.isin(places, each.columns) for method, each in found.selections.items()},
    }
    if found.nested:
        folds = found.nested[found.method].folds
        columns["chosen_share"] = np.mean(
            [np.isin(preparation.candidates, f.proteins) for f in folds], axis=0
        )
    table = pl.DataFrame(columns).join(
        coefficient_table(found.panel), on="protein", how="left", maintain_order="left"
    )
    table = table.sort("cooperative_score", descending=True, maintain_order=True)
    return table.with_columns(pl.col(pl.Float64).round_sig_figs(5))


def top_panel_table(found: "Discovery") -> pl.DataFrame:
    search, names = found.selections["cooperative"].search, found.candidates
    assert search
    proteins = [";".join(names[at] for at in panel) for panel in search.panels]
    return pl.DataFrame({"partial_auc": search.partial_auc.round(6), "proteins": proteins})
