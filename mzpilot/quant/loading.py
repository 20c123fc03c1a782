"""How much was put into each channel, judged from proteins that do not change."""

import numpy as np

from mzpilot.quant.composition import Floats
from mzpilot.quant.plex import Plex

MIN_PROTEINS_TO_NORMALISE = 20
_STEPS = 8
_KEPT_SHARE = 0.5
_NEAR = 3.0  # times the squared distance of the median protein
_PRECISE_SIGNAL = 100.0  # above this, more ions no longer make a scan more precise


def rough_profiles(plex: Plex) -> Floats:
    """Each protein's centred natural logs, from its PSMs' shares."""
    mean_signal = plex.signal.mean(axis=1, keepdims=True)
    logs = np.log(plex.proteins.sum(plex.signal / (mean_signal + _PRECISE_SIGNAL)))
    return logs - logs.mean(axis=1, keepdims=True)


def majority_loading(profiles: Floats) -> Floats:
    """The centre of the tightest half of the proteins, as factors with a geometric mean of 1.

    A plain median is dragged along when many proteins change in one direction.
    """
    centre = np.median(profiles, axis=0)
    for step in range(_STEPS):
        distance = (profiles - centre).var(axis=1)
        limit = np.quantile(distance, _KEPT_SHARE) * (_NEAR if step == _STEPS - 1 else 1)
        centre = np.median(profiles[distance <= limit], axis=0)
    return np.exp(centre - centre.mean())
