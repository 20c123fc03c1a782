"""Channels that are not what the sample sheet says: told by declared empty ones, or by replicates."""

import itertools

import numpy as np
import polars as pl
from numpy.typing import NDArray

from mzpilot.domain.findings import Alert
from mzpilot.quant.composition import Floats
from mzpilot.workflows.checks.channels import SAMPLE_LEVEL, Levels, channel_levels, swapped_with_empty
from mzpilot.workflows.checks.run import NEEDS_FASTA, TOO_FEW_PSMS, Outcome, Rows, Run, Unchecked
from mzpilot.workflows.checks.trouble import Detector

_LOWEST_LEVEL = 0.05
_SCANS_A_BLOCK = 600  # a protein has one vote in each
_MAX_PROFILES = 600
# A protein votes if exchanging two channels changes its scatter within conditions by this much.
_MIN_VOTE_LOG2_SQUARED, _MIN_VOTE_VARIANCES = 0.25, 10.0
_VOTES = Detector(usual=0.35, faulty=0.95, evidence=6.5)
_MIN_VOTES_AGAINST = 4
_ACTION = "Check the labelling record. Correct the sample sheet, and repeat the command with the same --out."


def _protein_profiles(run: Run, levels: Levels, channels: NDArray) -> tuple[Rows, Floats]:
    """The most variable proteins' mean log2 levels, with the row at which each was first seen."""
    logs = np.log2((levels.values[:, channels] / levels.typical[channels]).clip(_LOWEST_LEVEL))
    parents = run["parent_row"][levels.rows]
    psms = np.searchsorted(run.psm_rows, np.where(parents >= 0, parents, levels.rows))
    protein = run.psms["protein"].gather(psms).rank("dense").cast(pl.Int64).to_numpy()
    block = np.arange(len(psms)) // _SCANS_A_BLOCK
    _, first, unit, scans = np.unique(
        block * (len(psms) + 1) + protein, return_index=True, return_inverse=True, return_counts=True
    )
    profiles = np.column_stack([np.bincount(unit, column) for column in logs.T]) / scans[:, None]
    kept = np.argsort(-profiles.var(axis=1), kind="stable")[:_MAX_PROFILES]
    kept = kept[np.argsort(first[kept])]
    return levels.rows[first[kept]], profiles[kept]


def _votes(profiles: Floats, condition: NDArray, pairs: NDArray) -> NDArray[np.int8]:
    """Protein by pair: 1 where replicates agree far better with the pair exchanged, -1 if far worse."""
    sizes = np.bincount(condition)
    means = (profiles @ np.eye(len(sizes))[condition] / sizes)[:, condition]
    scatter = ((profiles - means) ** 2).sum(axis=1, keepdims=True)
    one, other = pairs.T
    step = profiles[:, other] - profiles[:, one]
    gain = 2 * step * (means[:, one] - means[:, other]) + step**2 * (1 / sizes[condition[pairs]]).sum(axis=1)
    freedom = len(condition) - len(sizes)
    least = scatter - gain.clip(0)
    variance = np.maximum(least, np.quantile(least, 0.25, axis=0)) / freedom
    is_clear = np.abs(gain) > np.maximum(_MIN_VOTE_LOG2_SQUARED, _MIN_VOTE_VARIANCES * variance)
    return (np.sign(gain) * is_clear).astype(np.int8)


def _by_replicates(run: Run, levels: Levels) -> Outcome:
    assert run.kit and run.samples
    channels = np.flatnonzero(levels.is_sample & (levels.typical > SAMPLE_LEVEL / 2))
    labels = [sample.condition for at, sample in enumerate(run.samples) if sample and at in channels]
    _, condition, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    replicated = sizes[condition] > 1
    pairs = np.array(
        [
            (one, other)
            for one, other in itertools.combinations(range(len(channels)), 2)
            if condition[one] != condition[other] and (replicated[one] or replicated[other])
        ]
    )
    if not len(pairs):
        return Unchecked("needs replicates of two conditions")
    if not run.has_psms:
        return TOO_FEW_PSMS if run.result.engine else NEEDS_FASTA
    rows, profiles = _protein_profiles(run, levels, channels)
    votes = _votes(profiles, condition, pairs)
    for pair in np.argsort(-(votes > 0).sum(axis=0), kind="stable")[:3]:
        voted = votes[:, pair] != 0
        trouble = _VOTES.find(run, rows[voted], votes[voted, pair] > 0)
        if trouble and not trouble.is_over:
            names = [run.kit.channels[channels[at]] for at in pairs[pair]]
            one, other = (labels[at] for at in pairs[pair])
            message = (
                f"{names[0]} and {names[1]} look swapped: the first is like {other}, the second like {one}."
            )
            counted = "proteins that tell the conditions apart"
            return [
                trouble.alert(
                    "fault", "swapped-channels", message, _ACTION, counted=counted, subject=":".join(names)
                )
            ]
    between_replicates = replicated[pairs].all(axis=1)
    against = -votes.sum(axis=0, dtype=np.int64)[
        between_replicates if between_replicates.any() else slice(None)
    ]
    if against.min() >= _MIN_VOTES_AGAINST:
        return []
    is_early = not run.is_final and len(run.psms) < _SCANS_A_BLOCK
    return Unchecked("too few proteins tell the conditions apart", is_waiting=is_early)


def swapped_channels(run: Run) -> Outcome:
    if not run.kit:
        return None
    if not run.samples:
        return Unchecked("needs a sample sheet with replicates or empty channels")
    if isinstance(levels := channel_levels(run), Unchecked):
        return levels
    vacant, taken = (", ".join(run.kit.channels[at] for at in part) for part in swapped_with_empty(levels))
    if not vacant:
        return _by_replicates(run, levels)
    message = (
        f"{vacant} and {taken} look swapped: {vacant} is empty, and {taken}, declared empty, holds a sample."
    )
    evidence = f"the median of {len(levels.rows):,} scans"
    since_min, subject = run.minute(levels.rows[0]), f"{vacant}:{taken}"
    return [
        Alert("fault", "swapped-channels", message, _ACTION, since_min, None, "certain", evidence, subject)
    ]
