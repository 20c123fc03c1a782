"""The published way to combine cleavage rules: stepwise logistic regression and discriminant analysis.

The classes count equally in every fit.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax
from scipy.stats import kruskal, mannwhitneyu
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.utils.class_weight import compute_sample_weight

from mzpilot.models.classes.digests import Floats

Labels = NDArray[np.intp]
SIGNIFICANCE = 0.05
_WALD_TO_ENTER = 3.84  # chi-squared with one degree of freedom, at `SIGNIFICANCE`
_ALMOST_NO_PENALTY = 1e4  # keeps the fit finite where the classes do not overlap
_PATIENCE = 3  # steps that may pass with no gain in accuracy


@dataclass(frozen=True, eq=False)
class Equation:
    """Each class's log odds, up to a constant, as a linear function of some columns of K."""

    columns: tuple[int, ...]
    weights: Floats  # a row for each of `columns`, a column a class
    intercepts: Floats

    def logits(self, k: Floats) -> Floats:
        return k[:, self.columns] @ self.weights + self.intercepts


def screen(k: Floats, label: Labels) -> Floats:
    """Each column's p-value for a difference between classes: Mann-Whitney, or Kruskal-Wallis for more."""
    groups = [k[label == each] for each in np.unique(label)]
    return np.nan_to_num((mannwhitneyu if len(groups) == 2 else kruskal)(*groups, axis=0).pvalue, nan=1)


def fit_equation(k: Floats, label: Labels, columns: Sequence[int]) -> Equation:
    """Logistic regression for two classes, and linear discriminant analysis for more."""
    classes, values = label.max() + 1, k[:, columns]
    if classes > 2:
        fit = LinearDiscriminantAnalysis(priors=np.full(classes, 1 / classes)).fit(values, label)
        return Equation(tuple(columns), fit.coef_.T, fit.intercept_)
    fit = LogisticRegression(C=_ALMOST_NO_PENALTY, class_weight="balanced", solver="newton-cholesky")
    fit.fit(values, label)
    return Equation(tuple(columns), fit.coef_.T * [0, 1], fit.intercept_ * [0, 1])


def nagelkerke_r2(logits: Floats, label: Labels) -> float:
    """(1 - (L0 / L) ** (2 / n)) / (1 - L0 ** (2 / n)), where L0 is the likelihood of even odds."""
    own = log_softmax(logits, axis=1)[np.arange(len(label)), label]
    fitted, null = np.average(own, weights=compute_sample_weight("balanced", label)), -np.log(logits.shape[1])
    return float(np.expm1(2 * (null - fitted)) / np.expm1(2 * null))


def _last_wald(equation: Equation, k: Floats, label: Labels) -> float:
    """The Wald statistic of the newest column. Weighted classes need the sandwich estimate of variance."""
    design = np.column_stack([np.ones(len(k)), k[:, equation.columns]])
    chance = np.exp(log_softmax(equation.logits(k), axis=1)[:, 1])
    weights = compute_sample_weight("balanced", label)
    bread = np.linalg.pinv((design.T * weights * chance * (1 - chance)) @ design)
    variance = bread @ (design.T * (weights * (label - chance)) ** 2) @ design @ bread
    return float(equation.weights[-1, 1] ** 2 / max(variance[-1, -1], 1e-300))


def stepwise_logistic(k: Floats, label: Labels, most: int = 4) -> list[Equation]:
    """Of the columns that pass the screen, add the best by Wald's statistic while that is significant."""
    left: list[int] = np.flatnonzero(screen(k, label) < SIGNIFICANCE).tolist()
    chosen: list[int] = []
    steps: list[Equation] = []
    while left and len(steps) < most:
        tried = [fit_equation(k, label, [*chosen, column]) for column in left]
        walds = [_last_wald(equation, k, label) for equation in tried]
        if max(walds) < _WALD_TO_ENTER:
            break
        steps.append(tried[np.argmax(walds)])
        chosen.append(left.pop(np.argmax(walds)))
    return steps


def _closest_classes(values: Floats, label: Labels) -> float:
    """The squared Mahalanobis distance between the two classes that are nearest to each other."""
    means = np.array([values[label == each].mean(axis=0) for each in range(label.max() + 1)])
    precision = np.linalg.pinv(np.atleast_2d(np.cov(values - means[label], rowvar=False)))
    return min((one - other) @ precision @ (one - other) for one, other in itertools.combinations(means, 2))


def stepwise_discriminant(k: Floats, label: Labels) -> list[Equation]:
    """Add the column that best parts the two closest classes, up to the step with the best accuracy."""
    left: list[int] = np.flatnonzero(screen(k, label) < SIGNIFICANCE).tolist()
    chosen: list[int] = []
    weights = compute_sample_weight("balanced", label)
    steps: list[Equation] = []
    best, kept = 0.0, 0
    while left and len(steps) < kept + _PATIENCE:
        distances = [_closest_classes(k.take([*chosen, column], axis=1), label) for column in left]
        chosen.append(left.pop(np.argmax(distances)))
        steps.append(fit_equation(k, label, chosen))
        accuracy = np.average(steps[-1].logits(k).argmax(axis=1) == label, weights=weights)
        if accuracy > best:
            best, kept = accuracy, len(steps)
    return steps[:kept]


def stepwise(k: Floats, label: Labels) -> list[Equation]:
    """The equation after each step. There is none if no column differs between the classes."""
    return stepwise_logistic(k, label) if label.max() == 1 else stepwise_discriminant(k, label)
