"""What is learned before any fit: normalisers, the detection filter, imputation and standardisation."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mzpilot.errors import UserError
from mzpilot.models.panel.levels import Floats, median, pool_level
from mzpilot.models.panel.splits import Outcomes

Columns = NDArray[np.intp]
_NORMALISER_COUNTS = (3, 4, 5, 6)
_MIN_COMPLETE = 15  # among fewer proteins, normalisers would take too many of the candidates
_MAX_COMPLETE = 2000  # the most intense of more are enough to choose from
_MAX_CLASS_T = 2.0
_MIN_TECHNICAL_RUNS = 3
_LEAST_GAIN = 0.02  # of the median standard deviation


@dataclass(frozen=True, eq=False)
class Preparation:
    normalisers: Columns
    normaliser_levels: Floats
    candidates: Columns
    fills: Floats  # these three are by candidate
    means: Floats
    sds: Floats

    def standardised(self, levels: Floats) -> Floats:
        values = _normalised(levels, self.normalisers, self.normaliser_levels)[:, self.candidates]
        return (np.where(np.isnan(values), self.fills, values) - self.means) / self.sds


def _normalised(levels: Floats, normalisers: Columns, usual: Floats) -> Floats:
    return levels - np.nan_to_num(median(levels[:, normalisers] - usual, axis=1))[:, None]


def _scatter_left(deviations: Floats) -> Floats:
    """For each protein as the only normaliser, the median variance that is left in all."""
    covariance = deviations.T @ deviations / len(deviations)
    variance = covariance.diagonal()
    return np.median(variance + variance[:, None] - 2 * covariance, axis=1)


def _technical_rank(levels: Floats, pools: Floats, outcomes: Outcomes) -> Floats:
    """From 0 to 1: low for a protein that is steady itself, and steadies the others and their drift."""
    groups = [
        pools,
        *(levels[outcomes.subjects == at] for at in np.flatnonzero(np.bincount(outcomes.subjects) > 1)),
    ]
    repeats = [group - group.mean(axis=0) for group in groups if len(group) > 1]
    if sum(map(len, repeats)) < _MIN_TECHNICAL_RUNS:
        return np.zeros(levels.shape[1])
    deviations = np.vstack(repeats)
    criteria = [_scatter_left(deviations), deviations.std(axis=0)]
    if len(pools) >= _MIN_TECHNICAL_RUNS:
        slopes = np.polyfit(np.arange(len(pools)), pools, 1)[0]
        criteria.append(np.median(np.abs(slopes - slopes[:, None]), axis=1))
    return (
        np.mean([each.argsort().argsort() for each in criteria], axis=0).argsort().argsort() / levels.shape[1]
    )


def _class_t(values: Floats, outcomes: Outcomes) -> Floats:
    sides = values[outcomes.is_case], values[~outcomes.is_case]
    variance = sum(side.var(axis=0) / n for side, n in zip(sides, outcomes.subjects_by_class(), strict=True))
    return np.abs(sides[0].mean(axis=0) - sides[1].mean(axis=0)) / np.sqrt(variance + 1e-12)


def choose_normalisers(levels: Floats, pools: Floats, outcomes: Outcomes) -> Columns:
    """Three to six proteins, seen in every injection and alike in both classes, that best steady the rest.

    There are none if scaling by them would not make the other proteins vary less.
    """
    # A pool that lost many proteins would disqualify them all.
    pools = pools[np.isfinite(pools).mean(axis=1) >= np.isfinite(levels).mean(axis=1).min()]
    complete = np.flatnonzero(
        np.isfinite(np.vstack([levels, pools])).all(axis=0) & (np.ptp(levels, axis=0) > 0)
    )
    if len(complete) < _MIN_COMPLETE:
        return complete[:0]
    complete = np.sort(complete[np.argsort(-levels[:, complete].mean(axis=0))[:_MAX_COMPLETE]])
    values = levels[:, complete] - np.median(levels[:, complete], axis=0)
    is_fit = _class_t(values - np.median(values, axis=1, keepdims=True), outcomes) < _MAX_CLASS_T
    is_fit &= _technical_rank(values, pools[:, complete], outcomes) < 0.75
    ranks = sum(each.argsort().argsort() for each in (_scatter_left(values - values.mean(0)), values.std(0)))
    order = np.argsort(ranks, kind="stable")
    order = order[is_fit[order]]

    def scatter_ratio(chosen: Columns) -> float:
        others = np.delete(values, chosen, axis=1)
        scaled = others - np.median(values[:, chosen], axis=1, keepdims=True)
        return float(np.median(scaled.std(axis=0) / others.std(axis=0)))

    best = min(
        (order[:count] for count in _NORMALISER_COUNTS if count <= len(order)),
        key=scatter_ratio,
        default=None,
    )
    return complete[best] if best is not None and scatter_ratio(best) < 1 - _LEAST_GAIN else complete[:0]


def prepare(
    levels: Floats, pools: Floats, outcomes: Outcomes, normalisers: Sequence[int] | None = None
) -> Preparation:
    """Learn from these samples alone. `normalisers` are chosen here unless they are given."""
    chosen = (
        choose_normalisers(levels, pools, outcomes) if normalisers is None else np.array(normalisers, np.intp)
    )
    in_pools = pool_level(pools[:, chosen])
    usual = np.where(np.isnan(in_pools), median(levels[:, chosen]), in_pools)
    if len(chosen):
        usual += median(median(levels[:, chosen] - usual, axis=1))  # the median sample keeps its scale
    values = _normalised(levels, chosen, usual)
    is_seen = np.isfinite(values)
    is_kept = (
        np.maximum(is_seen[outcomes.is_case].mean(axis=0), is_seen[~outcomes.is_case].mean(axis=0)) >= 0.5
    )
    is_kept[chosen] = False
    fills = np.where(is_seen, values, np.inf).min(axis=0) - 1
    filled = np.where(is_seen, values, fills)[:, is_kept]
    varies = filled.std(axis=0) > 1e-9
    candidates, filled = np.flatnonzero(is_kept)[varies], filled[:, varies]
    if not len(candidates):
        raise UserError(
            "No protein varies and is seen in half of the cases or of the controls. Check the table."
        )
    return Preparation(chosen, usual, candidates, fills[candidates], filled.mean(axis=0), filled.std(axis=0))
