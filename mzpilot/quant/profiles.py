"""From the reporter heights of one plex's PSMs to a log2 profile for each protein, with its technical error."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mzpilot.quant.composition import Floats

MIN_PROTEINS_TO_NORMALISE = 10
PRIOR_DF = 4.0  # how many peptides' worth of trust the common scatter gets against a protein's own
_REPEAT_CORRELATION = 0.5  # PSMs of one peptide share their interference
_DEFAULT_VARIANCE = 0.4**2
_MIN_VARIANCE = 0.01**2
_MIN_TREND_POINTS, _POINTS_PER_BIN, _MAX_BINS = 20, 150, 12


@dataclass(frozen=True)
class Profiles:
    """A row for each protein and a column for each channel. Only differences within a row mean anything."""

    protein: NDArray[np.integer]
    log2: Floats
    variance: Floats
    censored: Floats  # the share of the evidence in which the channel had no peak
    df: Floats
    n_psms: NDArray[np.integer]
    is_normalised: bool


def variance_trend(level: Floats, squared_error: Floats, at: Floats) -> Floats | None:
    """The typical squared error at each level of `at`, or None if there are too few to tell."""
    if len(level) < _MIN_TREND_POINTS:
        return None
    bins = np.array_split(level.argsort(), np.clip(len(level) // _POINTS_PER_BIN, 1, _MAX_BINS))
    # Capped, so that a few wrong identifications do not set the error of all.
    typical = [squared_error[rows].clip(max=np.quantile(squared_error[rows], 0.99)).mean() for rows in bins]
    return np.exp(
        np.interp(at, [level[rows].mean() for rows in bins], np.log(np.maximum(typical, _MIN_VARIANCE)))
    )


def _starts(sorted_ids: NDArray) -> NDArray[np.intp]:
    return np.flatnonzero(np.r_[True, sorted_ids[1:] != sorted_ids[:-1]])


def _pool(
    values: Floats, variance: Floats, censored: Floats, starts: NDArray[np.intp]
) -> tuple[Floats, Floats, Floats]:
    """Weighted means over runs of rows. A row has one weight for all channels, which keeps it a composition."""
    weight = 1 / variance.mean(axis=1, keepdims=True)
    weight /= np.repeat(np.add.reduceat(weight, starts), np.diff(starts, append=len(weight)), axis=0)
    return (
        np.add.reduceat(weight * values, starts),
        np.add.reduceat(weight**2 * variance, starts),
        np.add.reduceat(weight * censored, starts),
    )


def protein_profiles(
    protein: NDArray[np.integer],
    peptide: NDArray[np.integer],
    amounts: Floats,
    floor: Floats,
    *,
    normalise: bool,
) -> Profiles:
    """Pool PSMs into peptides, and those into proteins. Each peptide belongs to one protein.

    A channel without a peak is set to its scan's detection `floor`, so a change to or from nothing is
    reported as at least so large. Normalising centres each channel on the median protein.
    """
    order = np.lexsort((peptide, protein))
    protein, peptide, amounts, floor = protein[order], peptide[order], amounts[order], floor[order, None]
    censored = ~(amounts >= floor)
    strength = np.log2(np.where(censored, floor, amounts) / floor)
    logs = strength - strength.mean(axis=1, keepdims=True)
    channels = logs.shape[1]

    protein_starts = _starts(protein)
    n_psms = np.diff(protein_starts, append=len(protein))
    siblings = np.repeat(n_psms, n_psms)[:, None]
    residual = logs - np.repeat(np.add.reduceat(logs, protein_starts), n_psms, axis=0) / siblings
    squared = residual**2 * siblings / np.maximum(siblings - 1, 1) * channels / (channels - 1)
    informative = np.broadcast_to(siblings > 2, logs.shape)
    variance = variance_trend(strength[informative], squared[informative], strength)
    if variance is None:
        variance = np.full(logs.shape, _DEFAULT_VARIANCE)

    peptide_starts = _starts(peptide)
    peptide_logs, peptide_variance, peptide_censored = _pool(
        logs, variance, censored.astype(np.float64), peptide_starts
    )
    peptide_variance *= 1 + _REPEAT_CORRELATION * (np.diff(peptide_starts, append=len(peptide))[:, None] - 1)

    starts = _starts(protein[peptide_starts])
    n_peptides = np.diff(starts, append=len(peptide_starts))
    log2, protein_variance, protein_censored = _pool(peptide_logs, peptide_variance, peptide_censored, starts)
    misfit = ((peptide_logs - np.repeat(log2, n_peptides, axis=0)) ** 2 / peptide_variance).sum(axis=1) / (
        channels - 1
    )
    df = PRIOR_DF + n_peptides - 1
    protein_variance *= ((PRIOR_DF + np.add.reduceat(misfit, starts)) / df)[:, None]

    is_normalised = normalise and len(log2) >= MIN_PROTEINS_TO_NORMALISE
    if is_normalised:
        log2 -= np.median(log2, axis=0)
    return Profiles(
        protein[protein_starts], log2, protein_variance, protein_censored, df, n_psms, is_normalised
    )
