"""How much of a protein's reporter signal is co-isolated background.

A scan is (1 - f) * protein + f * background, and the background is flat once loading is divided out. So the
scans of one protein stray from flat in one direction, each by its own purity 1 - f. Their spread shows
how f is distributed, and a protein's cleanest scans show where purity is 1.

f follows an exponential cut off at 1, whose rate is log-linear in the scan's covariates. The rate, and how
large changes tend to be, are learned for each plex from the proteins that are clearly not flat.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_ndtr, ndtr

from mzpilot.quant.composition import Floats
from mzpilot.quant.plex import Groups, spread_evenly

QUANTILES = np.array([0.025, 0.5, 0.975])
_GRID, _SCANS_AT_ONCE = 24, 4000
_LEAST_SHARE, _BLUR = 0.3, 0.6  # the least f as a share of the usual, and its own spread
_MODEL_ERROR = (0.3, 0.6)  # by what share of itself the background may be less, or more, than the model says
_MAX_BACKGROUND = 0.8
_DEFAULT_LOG_RATE, _LOG_RATE_SD, _SLOPE_SD = np.log(8.0), 0.7, 0.3
_LOG_RATE_RANGE = (-2.0, 4.5)
_ANY_PURITY = 0.1  # the share of scans whose f is uniform, whatever their covariates
_STRAY = 0.01  # the density of a scan that does not belong to its protein
_PEPTIDE_SPREAD = 0.02  # of purity, as peptides of one protein differ even in clean scans
# A protein's depth is how far, in log2, its lowest condition lies under its mean.
_LOG_DEPTHS = np.linspace(np.log(0.05), np.log(8), 52)
_DEPTH_LOG2 = 6.0  # the scale of the default, an exponential
_DEPTH_SMOOTHING, _DEPTH_STEPS = 0.15, 10
_DEFAULT_PROTEINS, _DEFAULT_SHARE = 20, 0.1
_LEARNING_SCANS, _LEARNING_SCANS_A_PROTEIN, _LEARNING_STEPS = 3000, 30, 8
_MAX_LEARNING_SD = 0.2


@dataclass(frozen=True)
class Strays:
    """How far scans stray from flat. The first five have a value a scan, and the rest a value a protein."""

    protein: NDArray[np.intp]
    length: Floats  # as a multiple of the protein's pooled scans
    length_sd: Floats
    independence: Floats  # under 1 for repeated scans of a peptide
    covariates: Floats  # a column each, standardised, after a column of ones
    lowest: Floats  # the lowest condition of the pooled scans, whose mean is 1
    limit: Floats  # under which an amount cannot be told from nothing

    def of_scans(self, rows: NDArray) -> "Strays":
        scans = (self.protein, self.length, self.length_sd, self.independence, self.covariates)
        protein, length, length_sd, independence, covariates = (values[rows] for values in scans)
        return Strays(protein, length, length_sd, independence, covariates, self.lowest, self.limit)


def _least_background(rate: Floats) -> Floats:
    """Where background is common, even the cleanest scans have some."""
    return _LEAST_SHARE / (rate + 2)


class _Grid:
    """Each protein's pooled background, from none to as much as its lowest condition allows."""

    def __init__(self, strays: Strays) -> None:
        protein = np.unique(strays.protein)
        lowest, limit = strays.lowest[protein, None], strays.limit[protein, None]
        most = ((lowest - limit) / (1 - limit)).clip(1e-4, _MAX_BACKGROUND)
        self.edges = most * np.linspace(0, 1, _GRID + 1)
        self.purity = 1 - (self.edges[:, 1:] + self.edges[:, :-1]) / 2
        depth = -np.log2(((lowest - self.edges) / (1 - self.edges)).clip(1e-9, 1 - 1e-9))
        self._log_depth = np.log((depth[:, 1:] + depth[:, :-1]) / 2)
        self._log_width = np.log(np.diff(np.log(depth)).clip(1e-12))

    def mass(self, log_likelihood: Floats, depths: Floats) -> Floats:
        log_mass = self._log_width + np.interp(self._log_depth, _LOG_DEPTHS, np.log(depths))
        log_mass += log_likelihood
        mass = np.exp(log_mass - log_mass.max(axis=1, keepdims=True))
        return mass / mass.sum(axis=1, keepdims=True)

    def learn_depths(self, log_likelihood: Floats, depths: Floats) -> Floats:
        """Steps of smoothed EM. The default keeps a share, so that an unusual protein stays possible."""
        nearest = np.interp(self._log_depth, _LOG_DEPTHS, np.arange(len(_LOG_DEPTHS))).round().astype(np.intp)
        kernel = np.exp(-0.5 * ((_LOG_DEPTHS[:, None] - _LOG_DEPTHS) / _DEPTH_SMOOTHING) ** 2)
        default = _default_depths()
        for _ in range(_DEPTH_STEPS):
            counts = np.bincount(nearest.ravel(), self.mass(log_likelihood, depths).ravel(), len(_LOG_DEPTHS))
            depths = (
                kernel / kernel.sum(axis=0) @ counts
                + (_DEFAULT_PROTEINS + _DEFAULT_SHARE * counts.sum()) * default
            )
        return depths

    def quantiles(self, mass: Floats) -> Floats:
        below = mass.cumsum(axis=1) - mass
        cells = [((level - below) / mass.clip(1e-300)).clip(0, 1).sum(axis=1) for level in QUANTILES]
        return np.stack(cells) * self.edges[:, 1]


class _Likelihood:
    """Each scan's own background at each point of its protein's grid."""

    def __init__(self, strays: Strays) -> None:
        self.groups = Groups.of(strays.protein)
        self._purity = _Grid(strays).purity[self.groups.of_row]
        self._background = 1 - strays.length[:, None] * self._purity
        self._variance = (strays.length_sd[:, None] * self._purity) ** 2 + _PEPTIDE_SPREAD**2
        sd = np.sqrt(self._variance)
        uniform = ndtr(self._background / sd) - ndtr((self._background - 1) / sd)
        self._otherwise = _ANY_PURITY * uniform + _STRAY
        self._independence = strays.independence[:, None]

    def scan_terms(self, log_rate: Floats) -> Floats:
        """Each scan's log likelihood at each grid point: the exponential, blurred by the scan's noise."""
        rate = np.exp(log_rate.clip(*_LOG_RATE_RANGE))[:, None]
        least = _least_background(rate)
        background, sd = (
            (self._background - least) / (1 - least),
            np.sqrt(self._variance + (_BLUR * least) ** 2),
        )
        centre = background - rate * sd**2
        log_density = log_ndtr(centre / sd) - rate * (background + centre) / 2
        density = np.exp(log_density) * ndtr((1 - centre) / sd) * (rate / -np.expm1(-rate) / (1 - least))
        return self._independence * np.log(((1 - _ANY_PURITY) * density + self._otherwise) * self._purity)


def _default_depths() -> Floats:
    depth = np.exp(_LOG_DEPTHS)
    density = depth * np.exp(-depth / _DEPTH_LOG2)
    return density / density.sum()


def _telling(strays: Strays) -> Strays:
    """A sample of the scans that measure their purity well, from proteins with several such."""
    rows = np.flatnonzero(strays.length_sd < _MAX_LEARNING_SD)
    if len(rows):
        groups = Groups.of(strays.protein[rows])
        sizes, place = groups.sizes[groups.of_row], np.arange(len(rows)) - groups.starts[groups.of_row]
        rows = rows[(sizes > 1) & (place % -(-sizes // _LEARNING_SCANS_A_PROTEIN) == 0)]
    proteins = np.unique(strays.protein[rows])
    kept = spread_evenly(len(proteins), len(proteins) * _LEARNING_SCANS // max(len(rows), 1))
    return strays.of_scans(rows[np.isin(strays.protein[rows], proteins[kept])])


def learn_rates(strays: Strays) -> Floats:
    """The covariates' coefficients in the log rate, by Fisher scoring on the marginal likelihood."""
    default = np.zeros(strays.covariates.shape[1])
    default[0] = _DEFAULT_LOG_RATE
    precision = np.where(default, _LOG_RATE_SD, _SLOPE_SD) ** -2.0
    sample, coefficients = _telling(strays), default.copy()
    if not len(sample.protein):
        return coefficients
    grid, likelihood, nudge = _Grid(sample), _Likelihood(sample), 1e-3
    for _ in range(_LEARNING_STEPS):
        log_rate = sample.covariates @ coefficients
        terms = likelihood.scan_terms(log_rate)
        slope = (likelihood.scan_terms(log_rate + nudge) - terms) / nudge
        mass = grid.mass(likelihood.groups.sum(terms), _default_depths())[likelihood.groups.of_row]
        scores = (mass * slope).sum(axis=1)[:, None] * sample.covariates
        gradient = scores.sum(axis=0) - precision * (coefficients - default)
        coefficients += np.linalg.solve(scores.T @ scores + np.diag(precision), gradient).clip(-0.7, 0.7)
    return coefficients


def expected_background(log_rate: Floats) -> Floats:
    """`QUANTILES` of f in each scan, from its covariates alone."""
    rate = np.exp(log_rate.clip(*_LOG_RATE_RANGE))
    least, rest = _least_background(rate), -np.log1p(QUANTILES[:, None] * np.expm1(-rate)) / rate
    return np.minimum(least + (1 - least) * rest, _MAX_BACKGROUND)


def widened(background: Floats, most: Floats) -> Floats:
    """Allow for the assumption that no data can check: that a protein's cleanest scans are nearly pure."""
    low, middle, high = background
    less, more = (
        np.hypot(middle - low, _MODEL_ERROR[0] * middle),
        np.hypot(high - middle, _MODEL_ERROR[1] * middle),
    )
    return np.stack(
        [(middle - less).clip(0), middle, np.minimum(middle + more, np.maximum(most.clip(max=0.9), high))]
    )


def measured_background(strays: Strays, log_rate: Floats) -> Floats:
    """`QUANTILES` of the pooled f of each protein that has scans in `strays`."""
    grid, groups, parts = _Grid(strays), Groups.of(strays.protein), []
    cuts = np.unique(groups.starts[groups.of_row[::_SCANS_AT_ONCE]])[1:]
    for rows in np.split(np.arange(len(log_rate)), cuts):
        likelihood = _Likelihood(strays.of_scans(rows))
        parts.append(likelihood.groups.sum(likelihood.scan_terms(log_rate[rows])))
    log_likelihood = np.concatenate(parts)
    return grid.quantiles(grid.mass(log_likelihood, grid.learn_depths(log_likelihood, _default_depths())))
