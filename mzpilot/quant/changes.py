"""Protein fold changes between conditions, from the profiles of one or more plexes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.special import stdtr, stdtrit

from mzpilot.quant.composition import Floats
from mzpilot.quant.profiles import PRIOR_DF, Profiles, variance_trend

_MIN_PROTEINS_FOR_NULL = 30
_MEDIAN_OF_CHI2 = 0.455
_MOSTLY = 0.5

CHANGE_SCHEMA = pl.Schema(
    {
        "protein": pl.Int64,
        "condition": pl.String,
        "reference": pl.String,
        **dict.fromkeys(("log2_fold_change", "sd", "lower95", "upper95", "p_value", "q_value"), pl.Float64),
        "n_psms": pl.Int64,
        "p_value_basis": pl.String,
        "bound": pl.String,
    }
)


@dataclass(frozen=True)
class Plex:
    profiles: Profiles
    samples: Sequence[tuple[str, str]]  # the condition and biological replicate of each column


@dataclass(frozen=True)
class _Samples:
    """All plexes side by side: a row a protein, a column a sample within a plex, NaN where it was not seen."""

    protein: NDArray[np.integer]
    keys: list[tuple[int, str, str]]  # plex, condition, replicate
    log2: Floats
    variance: Floats
    censored: Floats
    df: Floats
    n_psms: NDArray[np.integer]


def _side_by_side(plexes: Sequence[Plex]) -> _Samples:
    protein = np.unique(np.concatenate([plex.profiles.protein for plex in plexes]))
    keys = list(
        dict.fromkeys((number, *sample) for number, plex in enumerate(plexes) for sample in plex.samples)
    )
    log2, variance, censored = np.full((3, len(protein), len(keys)), np.nan)
    df, n_psms = np.full(len(protein), PRIOR_DF), np.zeros(len(protein), np.int64)
    for number, plex in enumerate(plexes):
        profiles, rows = plex.profiles, protein.searchsorted(plex.profiles.protein)
        df[rows] += profiles.df - PRIOR_DF
        n_psms[rows] += profiles.n_psms
        for sample in set(plex.samples):  # channels of one sample are technical repeats, and are averaged
            channels, column = [other == sample for other in plex.samples], keys.index((number, *sample))
            log2[rows, column] = profiles.log2[:, channels].mean(axis=1)
            variance[rows, column] = profiles.variance[:, channels].mean(axis=1) / sum(channels)
            censored[rows, column] = profiles.censored[:, channels].mean(axis=1)
    return _Samples(protein, keys, log2, variance, censored, df, n_psms)


@dataclass(frozen=True)
class _Fit:
    """A row a protein; a column a contrast, NaN where no plex or bridge links its two conditions."""

    change: Floats
    leverage: Floats  # the variance of `change` if each sample had a variance of 1
    technical: Floats
    censored_condition: Floats
    censored_reference: Floats
    replicate_variance: Floats  # a value a protein
    replicate_df: Floats


def _fit(samples: _Samples, contrasts: Sequence[tuple[str, str]]) -> _Fit:
    """Least squares for log2 = plex + condition, once for each pattern of plexes in which proteins are seen."""
    conditions = [condition for _, condition, _ in samples.keys]
    terms = list(dict.fromkeys([*conditions, *(plex for plex, _, _ in samples.keys), *sum(contrasts, ())]))
    design = np.array(
        [[term in (plex, condition) for term in terms] for plex, condition, _ in samples.keys], np.float64
    )
    wanted = np.array(
        [[(term == upper) - (term == lower) for term in terms] for upper, lower in contrasts], np.float64
    )
    columns = np.full((5, len(samples.protein), len(contrasts)), np.nan)
    scatter, scatter_df = np.zeros((2, len(samples.protein)))
    patterns, pattern_of = np.unique(~np.isnan(samples.log2), axis=0, return_inverse=True)
    for number, seen in enumerate(patterns):
        rows = np.flatnonzero(pattern_of.ravel() == number)
        log2, variance, censored = (
            values[np.ix_(rows, seen)] for values in (samples.log2, samples.variance, samples.censored)
        )
        inverse = np.linalg.pinv(design[seen], rcond=1e-10)
        weights = wanted @ inverse
        weights[~np.isclose(weights @ design[seen], wanted).all(axis=1)] = np.nan
        rising, falling = weights.clip(0), (-weights).clip(0)
        columns[:, rows] = (
            log2 @ weights.T,
            np.broadcast_to((weights**2).sum(axis=1), (len(rows), len(contrasts))),
            variance @ weights.T**2,
            censored @ rising.T / rising.sum(axis=1),
            censored @ falling.T / falling.sum(axis=1),
        )
        present = {key[1:] for key, is_seen in zip(samples.keys, seen, strict=True) if is_seen}
        df = seen.sum() - np.linalg.matrix_rank(design[seen])
        if df and len(present) > len({condition for condition, _ in present}):
            scatter[rows] = ((log2 - log2 @ (design[seen] @ inverse).T) ** 2).sum(axis=1) / df
            scatter_df[rows] = df
    return _Fit(*columns, scatter, scatter_df)  # type: ignore[call-arg]


def _unexplained_variance(change: Floats, technical: Floats, leverage: Floats) -> float:
    """The least variance a sample that makes the median protein look unchanged."""
    known = ~np.isnan(change)
    if known.sum() < _MIN_PROTEINS_FOR_NULL:
        return 0.0
    needed = (change[known] ** 2 / _MEDIAN_OF_CHI2 - technical[known]) / leverage[known]
    # Well-measured proteins tell most, and they are the ones that a small shared error would make significant.
    precise = technical[known] <= np.quantile(technical[known], 0.25)
    return max(float(np.median(needed)), float(np.median(needed[precise])), 0.0)


def benjamini_hochberg(p_value: Floats) -> Floats:
    order = p_value.argsort()[::-1]
    q_value = np.empty(len(order))
    q_value[order] = np.minimum.accumulate(p_value[order] * len(order) / np.arange(len(order), 0, -1))
    return q_value


def fold_changes(plexes: Sequence[Plex], contrasts: Sequence[tuple[str, str]]) -> pl.DataFrame:
    """A row for each protein and (condition, reference), with q-values over the whole table.

    With biological replicates the error is their scatter, moderated by that of equally well-measured proteins.
    Without, it is technical only, and the row says so.
    """
    if not plexes or not contrasts:
        return CHANGE_SCHEMA.to_frame()
    samples = _side_by_side(plexes)
    fit = _fit(samples, contrasts)
    variance, df = fit.technical.copy(), samples.df.copy()
    if all(plex.profiles.is_normalised for plex in plexes):
        for column, (change, technical, leverage) in enumerate(
            zip(fit.change.T, fit.technical.T, fit.leverage.T, strict=True)
        ):
            variance[:, column] += leverage * _unexplained_variance(change, technical, leverage)

    replicated = fit.replicate_df > 0
    scatter, scatter_df = fit.replicate_variance[replicated], fit.replicate_df[replicated]
    technical_level = np.log(np.nanmean(samples.variance[replicated], axis=1))
    expected = variance_trend(technical_level, scatter, technical_level)
    if expected is None:
        expected = np.maximum(np.exp(technical_level), scatter)
    df[replicated] = PRIOR_DF + scatter_df
    moderated = (PRIOR_DF * expected + scatter_df * scatter) / df[replicated]
    variance[replicated] = fit.leverage[replicated] * moderated[:, None]

    no_condition, no_reference = fit.censored_condition > _MOSTLY, fit.censored_reference > _MOSTLY
    row, column = np.nonzero(~np.isnan(fit.change) & ~(no_condition & no_reference))
    change, sd = fit.change[row, column], np.sqrt(variance[row, column])
    distinct_df, df_of = np.unique(df, return_inverse=True)
    half_width = stdtrit(distinct_df, 0.975)[df_of][row] * sd
    p_value = 2 * stdtr(df[row], -np.abs(change) / sd)
    columns = (
        samples.protein[row],
        pl.Series([condition for condition, _ in contrasts]).gather(column),
        pl.Series([reference for _, reference in contrasts]).gather(column),
        change,
        sd,
        change - half_width,
        change + half_width,
        p_value,
        benjamini_hochberg(p_value),
        samples.n_psms[row],
        pl.Series(["technical only", "replicates"]).gather(replicated[row].astype(np.int64)),
        pl.Series([None, "at most", "at least"]).gather(
            no_condition[row, column] + 2 * no_reference[row, column]
        ),
    )
    return pl.DataFrame(dict(zip(CHANGE_SCHEMA, columns, strict=True)), CHANGE_SCHEMA)
