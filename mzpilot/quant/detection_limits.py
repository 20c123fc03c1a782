"""Limits of detection and quantification from a dilution series."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

MIN_LEVELS = 3
_MAX_ERROR = 0.2  # of accuracy and of precision at the LOQ
_LOD_SDS = 3.3
_LOW_POINTS = 5


class DetectionLimits(NamedTuple):
    """In the unit of the concentrations. None where the series does not show one."""

    lod: float | None = None
    loq: float | None = None
    slope: float | None = None
    intercept: float | None = None


def _line(concentration: Floats, response: Floats) -> tuple[float, float]:
    """Least squares weighted by 1/x², as errors grow with the concentration."""
    slope, intercept = np.polyfit(concentration, response, 1, w=1 / concentration)
    return float(slope), float(intercept)


def _is_quantified(found: Floats, nominal: float) -> bool:
    spread = found.std(ddof=1) / nominal if len(found) > 1 else 0.0
    return bool(abs(found.mean() / nominal - 1) <= _MAX_ERROR and spread <= _MAX_ERROR)


def detection_limits(concentration: Floats, response: Floats) -> DetectionLimits:
    """A response is NaN where there was no peak. A concentration of 0 is a matrix blank.

    The LOQ is the lowest level from which upwards every level reads within 20% of its concentration, with
    a CV of at most 20%. Low levels that fail, and saturated top ones, are left out of the line. The LOD is
    3.3 SD / slope, with the SD about the line of the lowest points, and never below the lowest level from
    which every injection had a peak.
    """
    is_seen = np.isfinite(response)
    missed = concentration[~is_seen].max(initial=0)
    levels = np.unique(concentration[concentration > missed])
    spans = [
        levels[low : low + count]
        for count in range(len(levels), MIN_LEVELS - 1, -1)
        for low in range(len(levels) - count + 1)
    ]
    for span in spans:
        used = np.isin(concentration, span)
        slope, intercept = _line(concentration[used], response[used])
        if slope <= 0:
            continue
        found = (response - intercept) / slope
        if all(_is_quantified(found[concentration == level], level) for level in span):
            seen = np.flatnonzero(is_seen)
            highest = np.sort(concentration[seen])[:_LOW_POINTS][-1]
            errors = (found - concentration)[seen[concentration[seen] <= highest]]
            lod = max(_LOD_SDS * float(np.sqrt(np.mean(errors**2))), levels[0] if missed else 0.0)
            return DetectionLimits(float(lod), float(min(span[span >= lod], default=lod)), slope, intercept)
    return DetectionLimits()
