"""The default model: fold changes between conditions, from the profiles of one or more plexes.

A change is tested as it was measured, since a flat background cannot make one. Its size is then corrected for
the background. It must stand against the scatter of the protein's peptides and, where there are biological
replicates, against theirs too.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.special import ndtri, stdtr, stdtrit

from mzpilot.quant.composition import Floats
from mzpilot.quant.estimates import CHANGE_SCHEMA, LEVELS, Contrast, Estimates
from mzpilot.quant.linear import Design, Fit
from mzpilot.quant.loading import Loading
from mzpilot.quant.moderation import variance_prior
from mzpilot.quant.plex import Plex
from mzpilot.quant.profiles import Profiles, protein_profiles

_PEPTIDE_PRIOR_DF = 4.0  # how many peptides' worth of trust the noise model gets against a protein's own
_MIN_PROTEINS = 30
_MEDIAN_OF_CHI2 = 0.455
_MOSTLY = 0.5
_SMALL_AMOUNT = 0.1  # of the mean channel
_MAX_LEAK = 0.35  # of the spread of all changes: what co-isolating other proteins can add to one scan
_LEAST_SAMPLE_VARIANCE = 0.02**2  # no two samples are prepared more alike
_PIPETTING_VARIANCE = 0.07**2  # where no normalisation takes it out
_PURITY_CV = 0.3


@dataclass(frozen=True)
class _Loaded:
    """A plex's profiles, and what is left to do about its channels' loading."""

    profiles: Profiles
    offset_log2: Floats  # taken off each channel
    loading_variance: float

    @classmethod
    def of(cls, plex: Plex, loading: Loading, subtract_background: bool) -> "_Loaded":
        # The background is made of the majority, whichever proteins the channels are normalised to.
        choices = loading.majority, loading.named, np.ones(len(plex.samples))
        background = next(each for each in choices if each is not None)
        return cls(
            protein_profiles(plex, background, subtract_background=subtract_background),
            np.log2((background if loading.named is None else loading.named) / background),
            loading.named_variance_log2 + _LEAST_SAMPLE_VARIANCE if loading.is_known else _PIPETTING_VARIANCE,
        )


@dataclass(frozen=True)
class _Error:
    variance: Floats
    df: Floats


class _Samples:
    """All plexes side by side: a row a protein, a column a sample within a plex; 0 where it was not seen."""

    def __init__(self, plexes: Sequence[_Loaded], contrasts: Sequence[Contrast]) -> None:
        self.plexes = plexes
        self.protein = np.unique(np.concatenate([plex.profiles.protein for plex in plexes]))
        self.rows = [self.protein.searchsorted(plex.profiles.protein) for plex in plexes]
        keys = {
            (number, sample.condition, sample.replicate): sample.is_bridge
            for number, plex in enumerate(plexes)
            for sample in plex.profiles.plex.samples
        }
        self.conditions = list(dict.fromkeys(condition for _, condition, _ in keys))
        samples = list(dict.fromkeys(key[1:] for key in keys))
        self.design = Design(
            np.array([key[0] for key in keys]),
            np.array([self.conditions.index(key[1]) for key in keys]),
            np.array([samples.index(key[1:]) for key in keys]),
            [(self.conditions.index(upper), self.conditions.index(lower)) for upper, lower in contrasts],
        )
        self.is_bridge = np.array(list(keys.values()))
        shape = len(self.protein), len(keys)
        self.log2, self.variance, self.loading_variance, self.censored, self.gain = np.zeros((5, *shape))
        self.corrected = np.zeros((3, *shape))
        self.n_psms, self.absent = np.zeros((2, *shape))
        for number, plex in enumerate(plexes):
            self._add(number, plex, [key[1:] for key in keys if key[0] == number])
        self.seen = self.n_psms > 0

    def _add(self, number: int, loaded: _Loaded, samples: list[tuple[str, str]]) -> None:
        profiles, plex = loaded.profiles, loaded.profiles.plex
        at = np.ix_(self.rows[number], self.design.plex == number)
        # Channels of one sample are technical repeats, and are averaged.
        own = np.array(
            [[(each.condition, each.replicate) == key for key in samples] for each in plex.samples]
        )
        own = own / own.sum(axis=0)
        alike = np.column_stack([plex.mean_over([condition]) for condition, _ in samples])
        log2, offset = np.log2(profiles.proteins.amounts), loaded.offset_log2
        self.log2[at] = (log2 - offset) @ own
        self.variance[at] = profiles.proteins.variance @ alike * (own**2).sum(axis=0)
        self.loading_variance[at] = loaded.loading_variance * (own**2).sum(axis=0)
        self.n_psms[at] = plex.psms_a_protein[:, None]
        # The background comes off a condition's mean: off single replicates it would blow up their noise.
        amounts, background = np.exp2(log2 @ alike), profiles.background[:, :, None]
        least = np.minimum(profiles.limit[:, None], amounts)
        corrected = np.maximum((amounts - background) / (1 - background), least)
        self.corrected[:, at[0], at[1]] = np.log2(corrected) - offset @ alike
        self.gain[at] = amounts / corrected[1] / (1 - background[1])
        self.absent[at] = profiles.absent @ alike
        may_be_nothing = (corrected[2] < 1.5 * profiles.limit[:, None]) & (corrected[1] < _SMALL_AMOUNT)
        self.censored[at] = np.maximum(self.absent[at], may_be_nothing)

    def weights(self, variance: Floats) -> Floats:
        return self.seen / np.where(self.seen, variance, 1)


def _channel_weights(profiles: Profiles, contrast: Contrast, links: set[str]) -> Floats:
    """A plex's part in a contrast. Its links to other plexes stand in for a condition that it lacks."""
    plex = profiles.plex
    shared = [name for name in plex.conditions if name in links and name not in contrast]
    sides = [[name] if name in plex.conditions else shared for name in contrast]
    return plex.mean_over(sides[0]) - plex.mean_over(sides[1]) if all(sides) else np.zeros(len(plex.samples))


def _peptide_scatter(samples: _Samples, contrasts: Sequence[Contrast]) -> _Error:
    """By what factor each protein's peptides disagree about each contrast more than the noise model says."""
    squares, df, shift = np.zeros((3, len(samples.protein), len(contrasts)))
    present = [name for plex in samples.plexes for name in plex.profiles.plex.conditions]
    links = {name for name in present if present.count(name) > 1}
    for loaded, rows in zip(samples.plexes, samples.rows, strict=True):
        profiles, groups = loaded.profiles, loaded.profiles.peptide_groups
        channels = np.column_stack([_channel_weights(profiles, contrast, links) for contrast in contrasts])
        used = np.flatnonzero(channels.any(axis=0))
        change = np.log2(profiles.peptides.amounts) @ channels[:, used]
        precision = 1 / (profiles.peptides.variance @ channels[:, used] ** 2)
        total = groups.sum(precision)
        mean, at = groups.sum(precision * change) / total, np.ix_(rows, used)
        squares[at] += groups.sum(precision * (change - mean[groups.of_row]) ** 2)
        df[at] += groups.sizes[:, None] - 1
        shift[at] += mean**2 * total * (1 - 1 / groups.sizes[:, None])
    prior = np.ones(len(contrasts))
    # Unequal purity scatters the peptides of a changed protein, which says nothing about unchanged ones.
    for column, is_telling in enumerate(((df > 0) & (_PURITY_CV**2 * shift < df)).T):
        if is_telling.sum() >= _MIN_PROTEINS:
            own_df = df[is_telling, column]
            typical = own_df * (1 - 2 / (9 * own_df)) ** 3  # the median of chi-square
            prior[column] = max(float(np.median(squares[is_telling, column] / typical)), 1.0)
    return _Error((_PEPTIDE_PRIOR_DF * prior + squares) / (_PEPTIDE_PRIOR_DF + df), _PEPTIDE_PRIOR_DF + df)


def _replicate_fit(samples: _Samples) -> tuple[Fit, Floats, Floats]:
    """The fit with a variance between samples, then each protein's moderated factor on it and its freedom."""
    same_sample = samples.design.indicators[2]
    # A sample's own deviation is the same in every plex that holds it, and a bridge's cancels.
    repeats = np.where(samples.is_bridge, 0, samples.seen @ same_sample @ same_sample.T)
    technical = samples.variance + _LEAST_SAMPLE_VARIANCE
    level = np.log(technical.sum(axis=1, where=samples.seen) / samples.seen.sum(axis=1))
    squares, df = Fit(samples.design, samples.weights(np.ones(1))).scatter(samples.log2)
    rows, between = df > 0, 0.0
    if rows.any():
        excess = squares[rows] / df[rows] / (1 - 2 / (9 * df[rows])) ** 3 - np.exp(level[rows])
        between = max(float(np.median(excess[level[rows] <= np.median(level[rows])])), 0.0)
    fit = Fit(samples.design, samples.weights(technical + repeats * between))
    factor, total_df = np.zeros((2, len(df)))
    if rows.any():
        squares, _ = fit.scatter(samples.log2)
        prior, prior_df = variance_prior(level[rows], squares[rows] / df[rows], df[rows])
        total_df[rows] = prior_df + df[rows]
        factor[rows] = (prior_df * prior + squares[rows]) / total_df[rows]
        factor[~rows] = np.median(prior) if between else 0.0
        total_df[~rows] = prior_df
    return fit, factor[:, None], total_df[:, None]


def _unexplained_variance(change: Floats, variance: Floats) -> Floats:
    """For each contrast, the least further variance that makes the median protein look unchanged."""
    extra = np.zeros(change.shape[1])
    for column, known in enumerate(~np.isnan(variance.T)):
        if known.sum() >= _MIN_PROTEINS:
            own = variance[known, column]
            needed = change[known, column] ** 2 / _MEDIAN_OF_CHI2 - own
            # Well-measured proteins are the ones that a small shared error would make significant.
            extra[column] = max(np.median(needed), np.median(needed[own <= np.quantile(own, 0.25)]), 0.0)
    return extra


def _t_quantile(df: Floats, level: float) -> Floats:
    known = np.geomspace(1, 1e4, 300)[::-1]
    return np.interp(1 / df, 1 / known, stdtrit(known, (1 + level) / 2))


def _interval(change: Floats, noise: Floats, ends: Sequence[Floats], level: float) -> tuple[Floats, Floats]:
    """Join the noise's half-width with the range that the background allows.

    Towards zero they are joined as ratios, so the interval leaves out zero exactly when the test does.
    """
    size, sign = np.abs(change).clip(1e-12), np.where(change < 0, -1, 1)
    scale = ndtri((1 + level) / 2) / ndtri(0.975)
    less, more = (scale * (pick(sign * ends[0], sign * ends[1]) - size) for pick in (np.minimum, np.maximum))
    ratios = np.log((1 - noise / size).clip(1e-12)), np.log((1 + less / size).clip(0.05, 1))
    near = np.where(size > noise, size * np.exp(-np.hypot(*ratios)), size - noise)
    far = size + np.hypot(noise, more.clip(0))
    return np.minimum(sign * near, sign * far), np.maximum(sign * near, sign * far)


def _errors(
    samples: _Samples, contrasts: Sequence[Contrast], most_are_unchanged: bool
) -> tuple[Fit, list[_Error], NDArray[np.bool_]]:
    fit, factor, replicate_df = _replicate_fit(samples)
    is_replicated = factor[:, 0] > 0
    scatter = _peptide_scatter(samples, contrasts)
    technical = Fit(samples.design, samples.weights(samples.variance)).variance()
    loading = Fit(samples.design, samples.weights(samples.variance + samples.loading_variance)).variance()
    loading -= technical
    errors = [_Error(technical * scatter.variance + loading, scatter.df)]
    if is_replicated.any():
        errors.append(_Error(fit.variance() * factor, np.broadcast_to(replicate_df, technical.shape)))
        if is_replicated.all() and (scatter.df == _PEPTIDE_PRIOR_DF).all():  # no protein has two peptides
            del errors[0]
    if most_are_unchanged:
        measured = np.where(np.isnan(technical), 0, fit.changes(samples.log2))
        # A t distribution strays further than a normal one of the same scale.
        variance = np.max([each.variance * _t_quantile(each.df, 0.5) ** 2 for each in errors], axis=0)
        variance /= _MEDIAN_OF_CHI2
        if is_replicated.any():
            # Replicates cannot show what leaks in from changed proteins. More scans average some of it out.
            shape = (samples.n_psms.max(axis=1, keepdims=True)) ** -0.25
            leak = _unexplained_variance(measured / np.sqrt(shape), variance / shape)
            extra = shape * np.minimum(leak, _MAX_LEAK**2 * (measured**2).mean(axis=0))
        else:
            extra = _unexplained_variance(measured, variance)
        errors = [_Error(error.variance + extra, error.df) for error in errors]
    return fit, errors, is_replicated


def background_changes(
    plexes: Sequence[tuple[Plex, Loading]], contrasts: Sequence[Contrast], *, subtract_background: bool = True
) -> pl.DataFrame:
    """A row for each protein and contrast whose two conditions a plex, or a chain of plexes, links."""
    present = {name for plex, _ in plexes for name in plex.conditions}
    contrasts = [contrast for contrast in contrasts if present.issuperset(contrast)]
    if not contrasts:
        return CHANGE_SCHEMA.to_frame()
    samples = _Samples([_Loaded.of(*each, subtract_background) for each in plexes], contrasts)
    most_are_unchanged = all(each.majority is not None and each.named is None for _, each in plexes)
    fit, errors, is_replicated = _errors(samples, contrasts, most_are_unchanged)
    measured = fit.changes(samples.log2)
    least, change, most = (fit.changes(values) for values in samples.corrected)
    ratio = change / np.where(np.abs(measured) > 1e-9, measured, np.inf)
    gains = fit.means(samples.gain)
    gain = ratio.clip(np.maximum(np.minimum(*gains), 1), np.maximum(np.maximum(*gains), 1))

    sds, dfs = np.sqrt([error.variance for error in errors]), np.array([error.df for error in errors])
    p_value = (2 * stdtr(dfs, -np.abs(measured) / sds.clip(1e-9))).max(axis=0)
    widths = [gain * sds * _t_quantile(dfs, level) for level in LEVELS]
    intervals = [
        _interval(change, width.max(axis=0), (least, most), level)
        for width, level in zip(widths, LEVELS, strict=True)
    ]
    widest = widths[0].argmax(axis=0)[None]
    sd, df = (np.take_along_axis(values, widest, 0)[0] for values in (sds, dfs))
    no_condition, no_reference = (share > _MOSTLY for share in fit.means(samples.censored))
    in_contrast = np.array([np.isin(samples.design.condition, pair) for pair in samples.design.contrasts])
    plexes_of = samples.design.indicators[0]
    n_psms = (samples.n_psms @ plexes_of / plexes_of.sum(axis=0)) @ (in_contrast @ plexes_of > 0).T
    return Estimates(
        samples.protein,
        np.where(np.isnan(p_value) | (np.minimum(*fit.means(samples.absent)) > _MOSTLY), np.nan, change),
        np.hypot(gain * sd, (most - least) / (2 * ndtri(0.975))),
        intervals,
        p_value,
        df,
        measured,
        n_psms.round().astype(np.int64),
        is_replicated,
        no_reference.astype(np.int64) - no_condition,
    ).table(contrasts)
