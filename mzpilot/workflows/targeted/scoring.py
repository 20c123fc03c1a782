"""Scoring a cohort's samples, with no call where a panel's protein was not measured rather than absent."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from mzpilot.domain.cohort import Cohort
from mzpilot.models.panel.levels import Recipe, measure
from mzpilot.models.panel.locked import LockedPanel, Scoring


def _touched(cohort: Cohort, recipes: list[Recipe], words: set[str]) -> NDArray[np.bool_]:
    """By injection and protein, whether any of its transitions has one of these flags."""
    marks = np.full(cohort.light.shape, np.nan)
    for place, flags in cohort.flags.items():
        marks[place] = np.nan if words.isdisjoint(flags) else 1
    return np.isfinite(measure(replace(cohort, light=marks, heavy=marks), recipes).values)


def score_measured(panel: LockedPanel, cohort: Cohort) -> Scoring:
    """A panel takes a missing protein for a low one, which is wrong where the instrument did not look.

    So a marker that was not monitored or lost its standard gives no call, and so does a cut or doubtful peak
    of a protein that has no standard.
    """
    recipes = [each.recipe for each in panel.definition.inputs]
    is_marker = np.arange(len(recipes)) < len(panel.proteins)
    is_gap = np.isnan(measure(cohort, recipes).values)
    has_standard = np.isfinite(measure(replace(cohort, light=cohort.heavy), recipes).values).any(axis=0)
    is_bare = [
        not (each.is_ratio if each.analytes[0].is_transition else own)
        for each, own in zip(recipes, has_standard, strict=True)
    ]
    troubles = {
        "not monitored, or no standard": _touched(cohort, recipes, {"not-monitored", "lost-standard"})
        & is_gap
        & is_marker,
        "a cut or doubtful peak": _touched(cohort, recipes, {"truncated", "retention"}) & is_bare,
    }
    samples = list(cohort.samples)
    for trouble, is_troubled in troubles.items():
        for row in np.flatnonzero(is_troubled.any(axis=1) & cohort.usable("sample")):
            names = ", ".join(recipes[at].protein for at in np.flatnonzero(is_troubled[row]))
            samples[row] = replace(samples[row], qc_failure=f"{trouble}: {names}")
    return panel.score(replace(cohort, samples=tuple(samples)))
