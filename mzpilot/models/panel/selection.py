"""Choosing proteins and coefficients: the cooperative procedure of Li et al. (2013), and L1 beside it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mzpilot.models.panel.levels import Floats
from mzpilot.models.panel.logistic import fit
from mzpilot.models.panel.metrics import auc, mean_partial_auc
from mzpilot.models.panel.options import Options
from mzpilot.models.panel.preparation import Columns
from mzpilot.models.panel.search import Runner, Search, search_panels
from mzpilot.models.panel.splits import Mask, Outcomes

_SPLITS_AT_ONCE = 1000  # bounds memory
_L1_STRENGTHS = (0.03, 0.1, 0.3, 1.0, 3.0)
_L1_FOLDS, _L1_REPEATS = 3, 3


@dataclass(frozen=True)
class Step:
    """One model of the stepwise removal."""

    columns: tuple[int, ...]
    partial_auc: float
    least_stable: int  # the column that goes next
    stability: float  # its coefficient's mean over its standard deviation, without the sign


@dataclass(frozen=True, eq=False)
class Selection:
    """A logistic model over some columns of the standardised candidates."""

    columns: Columns
    weights: Floats  # the intercept first
    search: Search | None = None
    steps: tuple[Step, ...] = ()

    def logits(self, standardised: Floats) -> Floats:
        return self.weights[0] + standardised[:, self.columns] @ self.weights[1:]


def _blocks(is_held: Mask) -> Iterator[Mask]:
    return (is_held[start : start + _SPLITS_AT_ONCE] for start in range(0, len(is_held), _SPLITS_AT_ONCE))


def remove_stepwise(
    standardised: Floats, is_case: Mask, columns: Columns, is_held: Mask, ridge: float
) -> tuple[Step, ...]:
    """Drop the protein whose coefficient is least stable over the splits, until none is left."""
    steps, left = [], columns.tolist()
    while left:
        values, blocks, area = standardised[:, left], [], 0.0
        for held in _blocks(is_held):
            blocks.append(fit(values, is_case, ridge, ~held)[:, 1:])
            area += mean_partial_auc(blocks[-1] @ values.T, is_case, held) * len(held) / len(is_held)
        fits = np.vstack(blocks)
        stability = np.abs(fits.mean(axis=0)) / np.maximum(fits.std(axis=0), 1e-12)
        weakest = int(stability.argmin())
        steps.append(Step(tuple(left), area, left[weakest], float(stability[weakest])))
        del left[weakest]
    return tuple(steps)


def select_cooperative(
    standardised: Floats, outcomes: Outcomes, options: Options, runner: Runner, fold: int = 0
) -> Selection:
    search = search_panels(standardised, outcomes, options, runner, fold)
    scores, is_case = search.cooperative_scores, outcomes.is_case
    # Of equally frequent proteins, the one on the better panels comes first.
    merit = np.bincount(search.panels.ravel(), search.partial_auc.repeat(search.panels.shape[1]), len(scores))
    count = max(min(int((scores > 1).sum()), options.shortlist), options.size or 1)
    if len(scores) <= options.shortlist:
        count = len(scores)  # there is no need to choose
    rng = np.random.default_rng([options.seed, fold, 3])
    is_held = outcomes.monte_carlo(options.stability_splits, rng)
    steps = remove_stepwise(
        standardised, is_case, np.lexsort((-merit, -scores))[:count], is_held, options.ridge
    )
    if options.size:
        chosen = steps[-min(options.size, len(steps))]
    else:
        chosen = max(reversed(steps), key=lambda step: round(step.partial_auc, 9))
    values = standardised[:, chosen.columns]
    final = _blocks(outcomes.monte_carlo(2 * options.stability_splits, rng))
    weights = np.median(np.vstack([fit(values, is_case, options.ridge, ~held) for held in final]), axis=0)
    return Selection(np.array(chosen.columns), weights, search, steps)


def _fit_l1(standardised: Floats, is_case: Mask, strength: float) -> Selection:
    from sklearn.linear_model import LogisticRegression

    model = LogisticRegression(C=strength, l1_ratio=1, solver="liblinear", random_state=0, max_iter=1000)
    model.fit(standardised, is_case)
    columns = np.flatnonzero(model.coef_[0])
    return Selection(columns, np.append(model.intercept_, model.coef_[0, columns]))


def l1_of_size(standardised: Floats, is_case: Mask, size: int) -> Selection:
    """The least penalised L1 model that bisection finds with no more than `size` proteins."""
    low, high, best = 1e-3, 1e2, None
    for _ in range(16):
        middle = math.sqrt(low * high)
        model = _fit_l1(standardised, is_case, middle)
        if len(model.columns) > size:
            high = middle
        else:
            low, best = middle, model
    return best if best and len(best.columns) else _fit_l1(standardised, is_case, high)


def select_l1(standardised: Floats, outcomes: Outcomes, options: Options, fold: int = 0) -> Selection:
    """L1 logistic regression, whose penalty an inner cross-validation chooses by AUC."""
    is_case, rng = outcomes.is_case, np.random.default_rng([options.seed, fold, 4])
    if options.size:
        return l1_of_size(standardised, is_case, options.size)
    folds = [held for _ in range(_L1_REPEATS) for held in outcomes.folds(_L1_FOLDS, rng)]
    folds = [
        held for held in folds if np.ptp(is_case[held].astype(int)) and np.ptp(is_case[~held].astype(int))
    ]

    def merit(strength: float) -> float:
        models = (_fit_l1(standardised[~held], is_case[~held], strength) for held in folds)
        return sum(
            float(auc(m.logits(standardised[h]), is_case[h])) for m, h in zip(models, folds, strict=True)
        )

    model = _fit_l1(standardised, is_case, max(_L1_STRENGTHS, key=merit))
    return model if len(model.columns) else l1_of_size(standardised, is_case, 1)
