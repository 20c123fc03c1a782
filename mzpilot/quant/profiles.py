"""From the PSMs of one plex to each protein's composition, its technical error and its background."""

from dataclasses import dataclass

import numpy as np

from mzpilot.quant import interference
from mzpilot.quant.composition import Floats
from mzpilot.quant.interference import Strays
from mzpilot.quant.noise import Noise, learn_noise
from mzpilot.quant.plex import Groups, Plex, spread_evenly

_PASSES = 3
_NOISE_SCANS = 4000
_USUAL_PURITY_CV = 0.4
_OUTLIER_Z, _OUTLIER_VARIANCES = 2.5, 2.5
_PURITY_KNOWN_SD = 0.25
_CLEAR_CHI2 = 16.0
_SMALLEST_SHARE = 2.0**-8  # of the mean channel; a scan has no more range than this
_LN2_SQUARED = np.log(2) ** 2


@dataclass(frozen=True)
class Pooled:
    """Compositions with a mean of 1, a column a channel, and the variance of their log2."""

    amounts: Floats
    variance: Floats


@dataclass(frozen=True)
class Profiles:
    plex: Plex
    proteins: Pooled
    peptides: Pooled
    peptide_groups: Groups  # by protein
    peptide_weight: Floats  # within its protein
    absent: Floats  # the share of a protein's evidence in which a channel had no peak
    limit: Floats  # the amount under which a protein's channel cannot be told from nothing
    background: Floats  # the flat share of each protein's amounts: a row for each of its three quantiles

    @property
    def protein(self) -> np.ndarray:
        return self.plex.protein[self.plex.proteins.starts]


class _Scans:
    """Weights for a plex's scans. Each scan has one for all its channels, so pooled background stays flat."""

    def __init__(self, plex: Plex, loading: Floats) -> None:
        self.plex, self.loading = plex, loading
        self.amounts = plex.signal / loading
        self.strength = self.amounts.mean(axis=1)
        self.amounts /= self.strength[:, None]
        self.repeats = plex.peptides.sizes[plex.peptides.of_row]
        self.noise, self.trust = Noise(), np.ones(len(self.strength))
        self.purity = self.trust

    def weights(self) -> Floats:
        variance = self.noise.of_scan(self.strength) + self.noise.peptide * self.repeats
        return self.plex.proteins.shares(self.trust * self.purity / variance)

    def refine(self) -> None:
        """Fit each scan as its protein plus background. What is left shows the noise, and the outliers."""
        proteins, weights = self.plex.proteins, self.weights()
        pooled = proteins.sum(weights[:, None] * self.amounts)
        stray = pooled - 1
        gauge = stray / pooled / (stray**2 / pooled).sum(axis=1, keepdims=True).clip(1e-12)
        gauges = gauge[proteins.of_row]
        self.length = np.einsum("ij,ij->i", gauges, self.amounts - 1)
        fitted = 1 + self.length[:, None] * stray[proteins.of_row]
        residual = self.amounts - fitted
        np.maximum(fitted, 0.3 * np.minimum(pooled, 1)[proteins.of_row], out=fitted)
        self.fitted, squared = fitted, (residual / fitted) ** 2
        signal = (fitted * self.strength[:, None] * self.loading).clip(1)

        rows = np.flatnonzero(weights < 0.8)
        rows = rows[spread_evenly(len(rows), _NOISE_SCANS)]
        leverage = (pooled / pooled.shape[1] + gauge * stray)[proteins.of_row[rows]]
        freedom = (1 - leverage) * (1 - weights[rows, None])
        is_free = freedom > 0.15
        if self.plex.doubt is not None:
            is_free &= self.plex.doubt[rows] == 0
        self.noise = learn_noise(signal[rows][is_free], squared[rows][is_free] / freedom[is_free])

        self.scan_variance = self.noise.of_scan(signal)
        if self.plex.doubt is not None:
            self.scan_variance += self.plex.doubt
        variance = self.scan_variance + self.noise.peptide
        self.length_sd = np.sqrt(np.einsum("ij,ij->i", (gauges * fitted) ** 2, variance))
        misfit = (squared / variance).sum(axis=1) / max(pooled.shape[1] - 2, 1) / (1 - weights).clip(0.2)
        overshoot = (self.length - 1) ** 2 / (self.length_sd**2 + _USUAL_PURITY_CV**2)
        self.trust = 1 / np.maximum(np.maximum(misfit / _OUTLIER_VARIANCES, overshoot / _OUTLIER_Z**2), 1)
        self.length_sd *= np.sqrt(np.maximum(misfit, 1))
        # Purer scans say more, as far as purity can be told from noise.
        certainty = (1 - (self.length_sd / _PURITY_KNOWN_SD) ** 2).clip(0)
        self.purity = (1 + certainty * (self.length - 1)).clip(0.1, 1.5)

    def covariates(self) -> Floats:
        """Standardised, with what is unknown at the mean."""
        columns = [np.ones(len(self.strength))]
        for values in (np.log(self.strength), *self.plex.covariates.values()):
            known = values[np.isfinite(values)]
            if len(known) and known.std() > 1e-6:
                columns.append(np.nan_to_num((values - known.mean()) / known.std()).clip(-3, 3))
        return np.column_stack(columns)


def _pool(scans: _Scans, weights: Floats) -> tuple[Pooled, Pooled, Groups, Floats]:
    plex = scans.plex
    within = plex.peptides.shares(weights)[:, None]
    amounts = plex.peptides.sum(within * scans.amounts)
    fitted = plex.peptides.sum(within * scans.fitted)
    counting = plex.peptides.sum(within**2 / scans.trust[:, None] * scans.scan_variance * scans.fitted**2)
    shared = scans.noise.peptide * plex.peptides.sum(within[:, 0] / scans.trust)
    if plex.n_psms is not None:
        shared /= plex.peptides.sum(plex.n_psms)
    variance = counting + shared[:, None] * fitted**2
    groups, weight = Groups.of(plex.protein[plex.peptides.starts]), plex.peptides.sum(weights)
    pooled = groups.sum(weight[:, None] * amounts)
    proteins = Pooled(pooled, groups.sum(weight[:, None] ** 2 * variance) / pooled**2 / _LN2_SQUARED)
    return proteins, Pooled(amounts, variance / fitted**2 / _LN2_SQUARED), groups, weight


def _background(scans: _Scans, weights: Floats, proteins: Pooled, limit: Floats) -> Floats:
    """Measured where a protein is clearly not flat; where it is, its scans' covariates are all there is."""
    plex, channels = scans.plex, proteins.amounts.shape[1]
    means = np.column_stack([plex.mean_over([condition]) for condition in plex.conditions])
    lowest = np.exp(np.log(proteins.amounts) @ means).min(axis=1)
    if len(plex.conditions) < channels:  # replicates differ too
        lowest = np.minimum(lowest, np.quantile(proteins.amounts, 0.2, axis=1))
    length = scans.length / plex.proteins.sum(weights * scans.length).clip(1e-3)[plex.proteins.of_row]
    strays = Strays(
        plex.proteins.of_row,
        length,
        scans.length_sd,
        1 / np.sqrt(scans.repeats, dtype=np.float64),
        scans.covariates(),
        lowest,
        limit,
    )
    excess = (np.log2(proteins.amounts) ** 2 / proteins.variance).sum(axis=1) - channels
    clarity = 1 - _CLEAR_CHI2 / np.maximum(excess, _CLEAR_CHI2)
    clear = strays.of_scans((clarity > 0)[strays.protein])
    coefficients = interference.learn_rates(clear)
    expected = interference.expected_background(strays.covariates @ coefficients)
    background = np.minimum(plex.proteins.sum(weights[:, None] * expected.T).T, 0.8 * lowest)
    if len(clear.protein):
        measured = interference.measured_background(clear, clear.covariates @ coefficients)
        rows = clarity > 0
        background[:, rows] += clarity[rows] * (measured - background[:, rows])
    return interference.widened(background, np.maximum(lowest - limit, 0) / (1 - limit))


def protein_profiles(plex: Plex, loading: Floats, *, subtract_background: bool = True) -> Profiles:
    """`loading` is what an unchanged protein shows in each channel, and so the background's shape."""
    scans = _Scans(plex, loading)
    for _ in range(_PASSES):
        scans.refine()
    weights = scans.weights()
    proteins, peptides, groups, peptide_weight = _pool(scans, weights)
    absent = plex.proteins.sum(weights[:, None] * (plex.signal <= 1))
    limit = plex.proteins.sum(weights / scans.strength).clip(_SMALLEST_SHARE, 0.5)
    background = np.zeros((len(interference.QUANTILES), len(limit)))
    if subtract_background:
        background = _background(scans, weights, proteins, limit)
    return Profiles(plex, proteins, peptides, groups, peptide_weight, absent, limit, background)
