"""Keeping coalescence out of fold changes.

In a crowded Orbitrap the N and C reporters of one nominal mass fuse, and the weaker one vanishes. That looks
like an infinite change, and it happens in the strongest scans, which count the most.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mzpilot.quant.composition import Floats
from mzpilot.quant.plex import Groups

_VANISHED = 0.02  # of the pair
_STRONG_SIGNAL = 500.0
_MIN_PROTEINS = 10
_MIN_SHARE, _MIN_RISE = 0.2, 10.0
_ONSET = 0.5  # peaks begin to fade at this share of the signal at which the first ones vanish
# The squared relative error of a pair that is split like the protein's weaker scans, or like the plex's.
_OWN_DOUBT, _PLEX_DOUBT = 0.2**2, 0.7**2


@dataclass(frozen=True)
class Unfused:
    signal: Floats
    doubt: Floats | None  # None if no pair fuses


def _onset(proteins: Groups, pair: Floats) -> float:
    """The pair's signal from which it fuses. No other loss of a peak grows commoner with signal."""
    total = pair.sum(axis=1)
    is_vanished = (pair.min(axis=1) < _VANISHED * total) & (total > _STRONG_SIGNAL)
    if len(np.unique(proteins.of_row[is_vanished])) < _MIN_PROTEINS:
        return np.inf
    first = np.quantile(total[is_vanished], 0.1)
    is_weaker = (total < _ONSET * first) & (total > 2 / _VANISHED)
    is_lopsided = pair.min(axis=1) < _VANISHED * total
    if is_weaker.sum() < 3 * _MIN_PROTEINS:
        return np.inf
    rises = is_lopsided[total >= first].mean() > max(_MIN_SHARE, _MIN_RISE * is_lopsided[is_weaker].mean())
    return float(_ONSET * first) if rises else np.inf


def unfuse(proteins: Groups, signal: Floats, channels: Sequence[str]) -> Unfused:
    """Where a pair fuses, keep its sum and split it as in the protein's weaker scans, or else the plex's."""
    repaired, doubt = signal.copy(), np.zeros(signal.shape)
    for first in range(len(channels) - 1):
        pair = signal[:, first : first + 2]
        if channels[first][:3] != channels[first + 1][:3] or np.isinf(onset := _onset(proteins, pair)):
            continue
        total = pair.sum(axis=1)
        is_fused = total >= onset
        sums = proteins.sum(pair * ~is_fused[:, None])[proteins.of_row[is_fused]]
        has_own = sums.any(axis=1, keepdims=True)
        split = np.where(has_own, sums, np.median(pair[~is_fused] / total[~is_fused, None], axis=0))
        repaired[is_fused, first : first + 2] = (
            total[is_fused, None] * split / split.sum(axis=1, keepdims=True)
        )
        doubt[is_fused, first : first + 2] = np.where(has_own, _OWN_DOUBT, _PLEX_DOUBT)
    return Unfused(repaired.clip(1), doubt) if doubt.any() else Unfused(signal, None)
