"""How much was put into each channel, judged from proteins that do not change."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mzpilot.quant.composition import Floats
from mzpilot.quant.plex import Plex

MIN_PROTEINS_TO_NORMALISE = 20
_STEPS = 8
_MEDIAN_FROM = 5  # named proteins
_SCAN_SD_LOG2 = 0.15
_KEPT_SHARE = 0.5
_NEAR = 3.0  # times the squared distance of the median protein
_PRECISE_SIGNAL = 100.0  # above this, more ions no longer make a scan more precise


@dataclass(frozen=True)
class Loading:
    """A factor for each channel, by the unchanged majority and by named proteins. None does not apply."""

    majority: Floats | None = None
    named: Floats | None = None
    named_variance_log2: float = 0.0
    geometric: Floats | None = None  # the paper's, which gives all channels the same geometric mean

    @property
    def is_known(self) -> bool:
        return self.majority is not None or self.named is not None


def _rough_profiles(plex: Plex) -> Floats:
    """Each protein's centred natural logs, from its PSMs' shares."""
    mean_signal = plex.signal.mean(axis=1, keepdims=True)
    logs = np.log(plex.proteins.sum(plex.signal / (mean_signal + _PRECISE_SIGNAL)))
    return logs - logs.mean(axis=1, keepdims=True)


def _majority(profiles: Floats) -> Floats:
    """The centre of the tightest half of the proteins, as factors with a geometric mean of 1.

    A plain median is dragged along when many proteins change in one direction.
    """
    centre = np.median(profiles, axis=0)
    for step in range(_STEPS):
        distance = (profiles - centre).var(axis=1)
        limit = np.quantile(distance, _KEPT_SHARE) * (_NEAR if step == _STEPS - 1 else 1)
        centre = np.median(profiles[distance <= limit], axis=0)
    return np.exp(centre - centre.mean())


def find_loading(plex: Plex, is_named: NDArray[np.bool_] | None = None) -> Loading:
    """`is_named` marks, among the plex's proteins, those known not to change."""
    profiles, majority, geometric = _rough_profiles(plex), None, None
    if len(profiles) >= MIN_PROTEINS_TO_NORMALISE:
        logs = np.log(plex.signal).mean(axis=0)
        majority, geometric = _majority(profiles), np.exp(logs - logs.mean())
    if is_named is None:
        return Loading(majority, geometric=geometric)
    named, scans = profiles[is_named], plex.psms_a_protein[is_named]
    centre = np.median(named, axis=0) if len(named) >= _MEDIAN_FROM else np.average(named, 0, np.sqrt(scans))
    # One made-up protein, as precise as these scans should be, stands in where there are too few to compare.
    squares = (((named - centre) / np.log(2)) ** 2).mean(axis=1).sum() + _SCAN_SD_LOG2**2 / scans.mean()
    return Loading(majority, np.exp(centre), float(squares) / len(named) ** 2)
