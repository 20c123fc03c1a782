"""ROC curves, predictive values and their intervals."""

from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mzpilot.models.panel.levels import Floats
from mzpilot.models.panel.splits import Mask, Outcomes

HIGH_SENSITIVITY = 0.9
RESAMPLES = 2000
_LEAST_SPECIFICITY = 0.1
_Z95 = NormalDist().inv_cdf(0.975)


class Estimate(NamedTuple):
    """A value with its 95% interval."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return (
            "not defined" if np.isnan(self.value) else f"{self.value:.3f} ({self.low:.3f} to {self.high:.3f})"
        )


def probability(logits: Floats) -> Floats:
    return np.exp(-np.logaddexp(0, -logits))


def _roc(scores: Floats, is_case: Mask, weights: NDArray) -> tuple[Floats, Floats, Floats]:
    """The distinct scores, rising, and the shares of cases and of controls at or below each."""
    order = np.argsort(scores, kind="stable")
    is_last = np.append(np.diff(scores[order]) != 0, True)
    cases, controls = (
        np.cumsum((weights * side)[..., order], -1)[..., is_last] for side in (is_case, ~is_case)
    )
    with np.errstate(invalid="ignore"):
        return scores[order][is_last], cases / cases[..., -1:], controls / controls[..., -1:]


def roc_curve(scores: Floats, is_case: Mask) -> tuple[Floats, Floats, Floats]:
    """Thresholds, and the sensitivity and specificity of calling a case above each. The first is -inf."""
    thresholds, missed, cleared = _roc(scores, is_case, np.ones(len(scores)))
    return np.append(-np.inf, thresholds), np.append(1, 1 - missed), np.append(0, cleared)


def auc(scores: Floats, is_case: Mask, above: float = 0.0, weights: NDArray | None = None) -> Floats:
    """The area under the ROC curve where sensitivity exceeds `above`; one for each line of `weights`."""
    _, missed, cleared = _roc(scores, is_case, np.ones(len(scores)) if weights is None else weights)
    widths, rises = np.diff(missed, prepend=0), np.diff(cleared, prepend=0)
    within = np.clip(1 - above - (missed - widths), 0, widths)
    return (within * (cleared - rises + rises * within / np.maximum(2 * widths, 1e-300))).sum(axis=-1)


def mean_partial_auc(scores: Floats, is_case: Mask, is_held: Mask) -> float:
    """The mean over splits, each a line of `scores` and `is_held`, of the held-out rows' partial AUC."""
    widest = is_held.sum(axis=1).max()
    order = np.argsort(np.where(is_held, scores, np.inf), axis=1)[:, :widest]
    held = np.take_along_axis(is_held, order, 1)
    cases, controls = held & is_case[order], held & ~is_case[order]
    width = 1 / cases.sum(axis=1, keepdims=True)
    within = np.clip(1 - HIGH_SENSITIVITY - (cases.cumsum(axis=1) - 1) * width, 0, width) * cases
    return float(((within * controls.cumsum(axis=1)).sum(axis=1) / controls.sum(axis=1)).mean())


def predictive_values(sensitivity: Floats | float, specificity: Floats | float, prevalence: float) -> Floats:
    """NPV and PPV by Bayes' rule. NaN where no sample gets that call."""
    cleared, missed = specificity * (1 - prevalence), (1 - sensitivity) * prevalence
    found, alarmed = sensitivity * prevalence, (1 - specificity) * (1 - prevalence)
    with np.errstate(invalid="ignore"):
        return np.array([cleared, found]) / np.array([cleared + missed, found + alarmed])


def reference_value(scores: Floats, is_case: Mask, npv: float, prevalence: float) -> tuple[float, bool]:
    """The highest threshold that gives this NPV, and whether there is one. If not, it gives 90% sensitivity.

    A threshold must clear a tenth of the controls: the NPV of a handful of samples is luck.
    """
    thresholds, sensitivity, specificity = roc_curve(scores, is_case)
    reaches = predictive_values(sensitivity, specificity, prevalence)[0] >= npv - 1e-12
    reaches &= (specificity >= _LEAST_SPECIFICITY) & (sensitivity > 0)
    at = np.flatnonzero(reaches if reaches.any() else sensitivity >= HIGH_SENSITIVITY - 1e-12)[-1]
    # Going past cases alone would lose sensitivity and gain nothing.
    at = np.flatnonzero(specificity == specificity[at])[0]
    return float(thresholds[at : at + 2].mean() if at else scores.min() / 2), bool(reaches.any())


def with_interval(value: float, resampled: Floats) -> Estimate:
    known = resampled[np.isfinite(resampled)]
    low, high = np.percentile(known, [2.5, 97.5]) if len(known) else (np.nan, np.nan)
    return Estimate(float(value), float(low), float(high))


def _least_auc_if_separated(cases: int, controls: int) -> float:
    """The lower 95% limit of an AUC of 1, by the score method of Newcombe (2006, Stat Med 25:559)."""
    areas = np.linspace(0, 1, 10_001)[:-1]
    spread = 1 + ((cases + controls) / 2 - 1) * ((1 - areas) / (2 - areas) + areas / (1 + areas))
    return float(areas[np.argmax((1 - areas) * cases * controls <= _Z95**2 * areas * spread)])


def no_surer_than_separation(area: Estimate, outcomes: Outcomes, above: float = 0.0) -> Estimate:
    """Widen an AUC's interval to what so many subjects can show. Near 0 or 1 a bootstrap has no width."""
    least = _least_auc_if_separated(*outcomes.subjects_by_class())
    low, high = min(area.low, max(least - above, 0.0)), max(area.high, (1 - least) * (1 - above))
    return Estimate(area.value, low, high)


def bca_intervals(estimate: Floats, resampled: Floats, jackknifed: Floats) -> Floats:
    """Efron's bias-corrected and accelerated 95% interval of each column, as lines of low and high."""
    normal, intervals = NormalDist(), []
    for value, values, left_out in zip(estimate, resampled.T, jackknifed.T, strict=True):
        bias = normal.inv_cdf(float(np.clip(np.mean(values < value), 1 / len(values), 1 - 1 / len(values))))
        pull = left_out.mean() - left_out
        acceleration = (pull**3).sum() / max(6 * (pull**2).sum() ** 1.5, 1e-300)
        ends = [bias + (bias + z) / (1 - acceleration * (bias + z)) for z in (-_Z95, _Z95)]
        intervals.append(np.quantile(values, [normal.cdf(end) for end in ends]))
    return np.array(intervals)


@dataclass(frozen=True)
class Performance:
    cases: int
    controls: int
    auc: Estimate
    partial_auc: Estimate  # of at most 0.1; chance gives 0.005
    sensitivity: Estimate
    specificity: Estimate
    npv: Estimate
    ppv: Estimate

    def figures(self) -> dict[str, Estimate]:
        return {
            "AUC": self.auc,
            "partial AUC": self.partial_auc,
            "sensitivity": self.sensitivity,
            "specificity": self.specificity,
            "NPV": self.npv,
            "PPV": self.ppv,
        }


def auc_interval(scores: Floats, outcomes: Outcomes, above: float = 0.0) -> Estimate:
    weights, is_case = outcomes.bootstrap(RESAMPLES, np.random.default_rng(0)), outcomes.is_case
    area = with_interval(float(auc(scores, is_case, above)), auc(scores, is_case, above, weights))
    return no_surer_than_separation(area, outcomes, above)


def performance(scores: Floats, called_case: Mask, outcomes: Outcomes, prevalence: float) -> Performance:
    """The AUCs have bootstrap intervals over subjects, and the rest Jeffreys intervals.

    A bootstrap would give no width to a sensitivity of 100%. Replicates count as one subject in both.
    """
    rng, is_case = np.random.default_rng(0), outcomes.is_case
    areas = [auc_interval(scores, outcomes, above) for above in (0.0, HIGH_SENSITIVITY)]
    shares = float(called_case[is_case].mean()), float(1 - called_case[~is_case].mean())
    counts = outcomes.subjects_by_class()
    draws = [rng.beta(n * p + 0.5, n * (1 - p) + 0.5, 50_000) for p, n in zip(shares, counts, strict=True)]
    values = [*shares, *predictive_values(*shares, prevalence)]
    draws += list(predictive_values(draws[0], draws[1], prevalence))
    rates = [with_interval(*each) for each in zip(values, draws, strict=True)]
    rates = [Estimate(value, min(low, value), max(high, value)) for value, low, high in rates]
    return Performance(*counts, *areas, *rates)


def auc_difference(first: Floats, second: Floats, outcomes: Outcomes) -> Estimate:
    """The first scores' AUC less the second's, with a paired bootstrap interval."""
    weights, is_case = outcomes.bootstrap(RESAMPLES, np.random.default_rng(0)), outcomes.is_case
    resampled = auc(first, is_case, weights=weights) - auc(second, is_case, weights=weights)
    return with_interval(float(auc(first, is_case) - auc(second, is_case)), resampled)


def correlation(first: Floats, second: Floats) -> Estimate:
    """Pearson's r over the pairs that have both, with Fisher's interval."""
    is_known = np.isfinite(first) & np.isfinite(second)
    first, second = first[is_known], second[is_known]
    if len(first) < 4 or not (np.ptp(first) and np.ptp(second)):
        return Estimate(np.nan, np.nan, np.nan)
    r = float(np.corrcoef(first, second)[0, 1])
    centre, reach = np.arctanh(np.clip(r, -1 + 1e-12, 1 - 1e-12)), _Z95 / np.sqrt(len(first) - 3)
    return Estimate(r, float(np.tanh(centre - reach)), float(np.tanh(centre + reach)))
