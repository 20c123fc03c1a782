"""The model of O'Brien et al. (2018), J. Proteome Res. 17, 590, by quadrature instead of sampling.

For each additive log-ratio y of one protein in one condition, with x the scan's scaled covariate:

    y ~ N(beta * (1 + delta * x), sigma),  beta ~ N(0, 10),  sigma ~ InverseGamma(2, tau),  tau ~ half-N(0, 5)

The reported change is beta * (1 + delta). beta integrates out exactly and sigma on a grid. tau and delta are
shared by all proteins and so well known: they are set to their mode, and delta's error is carried along.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np
import polars as pl
from scipy.special import ndtr, ndtri

from mzpilot.quant.composition import Floats
from mzpilot.quant.estimates import CHANGE_SCHEMA, LEVELS, Contrast, Estimates
from mzpilot.quant.loading import Loading
from mzpilot.quant.plex import Plex, spread_evenly

_BETA_VARIANCE, _TAU_VARIANCE, _SHAPE = 10.0**2, 5.0**2, 2.0
_COVARIATE_QUANTILE = 0.99
# Nodes for log sigma, in standard deviations from its mode. Its upper tail is the long one.
_NODES = np.sinh(np.linspace(-1.9, 2.8, 16))
_LOG_WIDTHS = 0.5 * np.log1p(_NODES**2)
_LEARNING_CELLS, _NEWTON_STEPS = 6000, 30
_MAX_DELTA = 20.0


@dataclass(frozen=True)
class Cells:
    """Sums over the log-ratios y of each protein in each condition, and over their covariates x."""

    n: Floats
    x: Floats
    xx: Floats
    y: Floats
    xy: Floats
    yy: Floats

    def __getitem__(self, at: object) -> "Cells":
        return Cells(*(getattr(self, field.name)[at] for field in fields(self)))


@dataclass(frozen=True)
class Posterior:
    """For each cell, the change as a mixture of normals over the nodes of sigma."""

    mass: Floats
    means: Floats
    variances: Floats
    log_evidence: float

    @property
    def mean(self) -> Floats:
        return (self.mass * self.means).sum(axis=1)

    @property
    def variance(self) -> Floats:
        return (self.mass * (self.variances + (self.means - self.mean[:, None]) ** 2)).sum(axis=1)

    def half_width(self, level: float) -> Floats:
        """Newton's method climbs to the quantile from below, where the mixture's distribution is concave."""
        precision = self.variances**-0.5
        width = ndtri((1 + level) / 2) / (self.mass * precision).sum(axis=1)
        for _ in range(4):
            z = width[:, None] * precision
            density = (self.mass * precision * np.exp(-(z**2) / 2)).sum(axis=1) / np.sqrt(2 * np.pi)
            width += ((1 + level) / 2 - (self.mass * ndtr(z)).sum(axis=1)) / density
        return width


def posterior(cells: Cells, tau: float, delta: float) -> Posterior:
    slope_squares = (cells.n + 2 * delta * cells.x + delta**2 * cells.xx)[:, None]
    products = (cells.y + delta * cells.xy)[:, None]
    squares = (cells.yy[:, None] - products**2 / slope_squares).clip(0)
    power = cells.n[:, None] - 1 + _SHAPE
    mode = (tau + np.sqrt(tau**2 + 4 * power * squares)) / (2 * power)
    step = (tau / mode + 2 * squares / mode**2) ** -0.5
    log_sigma = np.log(mode) + step * _NODES
    sigma = np.exp(log_sigma)
    shrunk = slope_squares + sigma**2 / _BETA_VARIANCE
    log_mass = _LOG_WIDTHS - power * log_sigma - tau / sigma - 0.5 * np.log(shrunk)
    log_mass -= (squares / sigma**2 + products**2 / slope_squares / shrunk / _BETA_VARIANCE) / 2
    top = log_mass.max(axis=1, keepdims=True)
    mass = np.exp(log_mass - top)
    total = mass.sum(axis=1, keepdims=True)
    evidence = float((top + np.log(total * step)).sum()) + len(top) * _SHAPE * np.log(tau)
    return Posterior(
        mass / total, (1 + delta) * products / shrunk, ((1 + delta) * sigma) ** 2 / shrunk, evidence
    )


def shared_parameters(cells: Cells) -> tuple[float, float, float]:
    """tau, delta and the standard deviation of delta: Newton steps in log tau and log(1 + delta), in turn."""
    sample = cells[spread_evenly(len(cells.n), _LEARNING_CELLS)]
    point, curvature, nudge = np.array([np.log(0.3), 0.0]), np.full(2, np.inf), 1e-3

    def height(at: Floats) -> float:
        tau = np.exp(at[0])
        return posterior(sample, tau, np.expm1(at[1])).log_evidence + at[0] - tau**2 / (2 * _TAU_VARIANCE)

    for _ in range(_NEWTON_STEPS):
        before = point.copy()
        for axis in range(2 if cells.x.any() else 1):
            below, here, above = (height(point + nudge * side * np.eye(2)[axis]) for side in (-1, 0, 1))
            curvature[axis] = max((2 * here - below - above) / nudge**2, 1.0)
            step = np.clip((above - below) / (2 * nudge) / curvature[axis], -0.7, 0.7) * np.eye(2)[axis]
            step = (point + step).clip((np.log(1e-3), 0), (np.inf, np.log1p(_MAX_DELTA))) - point
            while np.abs(step).max() > 10 * nudge and height(point + step) < here:
                step /= 2
            point += step
        if np.abs(point - before).max() < 1e-3:
            break
    return float(np.exp(point[0])), float(np.expm1(point[1])), float(np.exp(point[1]) / np.sqrt(curvature[1]))


def paper_loading(plex: Plex, loading: Loading) -> Floats:
    return next(
        each for each in (loading.named, loading.geometric, np.ones(len(plex.samples))) if each is not None
    )


@dataclass(frozen=True)
class Scaled:
    plex: Plex
    loading: Floats
    covariate: Floats  # a value a scan; all 0 for none


def log_ratio_cells(
    plexes: Sequence[Scaled], reference: str, conditions: Sequence[str]
) -> tuple[np.ndarray, Cells]:
    """The proteins, and their cells with a column for each condition. Every plex must hold the reference."""
    protein = np.unique(np.concatenate([each.plex.protein for each in plexes]))
    sums = np.zeros((6, len(protein), len(conditions)))
    scale = np.quantile(np.concatenate([each.covariate for each in plexes]), _COVARIATE_QUANTILE) or 1.0
    for each in plexes:
        plex, groups, x = each.plex, each.plex.proteins, each.covariate[:, None] / scale
        logs = np.log2(plex.signal / each.loading)
        y = logs - logs[:, [sample.condition == reference for sample in plex.samples]].mean(
            axis=1, keepdims=True
        )
        member = np.array(
            [[sample.condition == name for name in conditions] for sample in plex.samples], float
        )
        by_scan = (np.ones_like(x), x, x**2)
        parts = [groups.sum(values) * member.sum(axis=0) for values in by_scan]
        parts += [groups.sum(values) @ member for values in (y, x * y, y**2)]
        sums[:, protein.searchsorted(plex.protein[groups.starts])] += parts
    return protein, Cells(*sums)


def _summaries(cells: Cells, pool_variances: bool) -> Floats:
    """Mean, variance and the half-width at each level; NaN for a cell without values."""
    known = cells[cells.n > 0]
    summaries = np.full((2 + len(LEVELS), *cells.n.shape), np.nan)
    if pool_variances and (known.n > 1).any():
        variance = max((known.yy - known.y**2 / known.n).sum() / (known.n - 1).sum(), 1e-6) / known.n
        widths = [ndtri((1 + level) / 2) * np.sqrt(variance) for level in LEVELS]
        summaries[:, cells.n > 0] = known.y / known.n, variance, *widths
        return summaries
    tau, delta, delta_sd = shared_parameters(known)
    fit = posterior(known, tau, delta)

    def least_squares(at: float) -> Floats:
        return (1 + at) * (known.y + at * known.xy) / (known.n + 2 * at * known.x + at**2 * known.xx)

    from_delta = (least_squares(delta + delta_sd) - least_squares(delta)) ** 2
    widths = [
        np.sqrt(fit.half_width(level) ** 2 + ndtri((1 + level) / 2) ** 2 * from_delta) for level in LEVELS
    ]
    summaries[:, cells.n > 0] = fit.mean, fit.variance + from_delta, *widths
    return summaries


def paper_changes(
    plexes: Sequence[Scaled], contrasts: Sequence[Contrast], *, pool_variances: bool = False
) -> pl.DataFrame:
    """Log-ratios are taken to a condition that every plex has: the first reference, or else a bridge.

    `pool_variances` gives all cells one variance, as the paper does for modified peptides.
    """
    conditions = list(dict.fromkeys(name for each in plexes for name in each.plex.conditions))
    contrasts = [contrast for contrast in contrasts if set(contrast) <= set(conditions)]
    candidates = [*(reference for _, reference in contrasts), *conditions]
    common = [name for name in candidates if all(name in each.plex.conditions for each in plexes)]
    if not contrasts or not common:
        return CHANGE_SCHEMA.to_frame()
    others = [name for name in conditions if name != common[0]]
    protein, cells = log_ratio_cells(plexes, common[0], others)
    summaries = np.pad(_summaries(cells, pool_variances), ((0, 0), (0, 0), (0, 1)))  # the reference is at 0
    plain = np.pad(cells.y / cells.n.clip(1), ((0, 0), (0, 1)))
    upper, lower = np.array([[[*others, common[0]].index(name) for name in pair] for pair in contrasts]).T
    change, sd = (
        summaries[0][:, upper] - summaries[0][:, lower],
        np.sqrt(summaries[1][:, upper] + summaries[1][:, lower]),
    )
    widths = np.hypot(summaries[2:, :, upper], summaries[2:, :, lower])
    n_psms = np.zeros(change.shape, np.int64)
    for each in plexes:
        holds = [not set(contrast).isdisjoint(each.plex.conditions) for contrast in contrasts]
        rows = protein.searchsorted(each.plex.protein[each.plex.proteins.starts])
        n_psms[rows] += np.outer(each.plex.psms_a_protein, holds)
    return Estimates(
        protein,
        change,
        sd,
        [(change - width, change + width) for width in widths],
        2 * ndtr(-np.abs(change) / sd),
        np.full(change.shape, np.nan),
        plain[:, upper] - plain[:, lower],
        n_psms,
        np.zeros(len(protein), bool),
        np.zeros(change.shape, np.int64),
    ).table(contrasts)
