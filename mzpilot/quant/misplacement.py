"""Reporter ions that are not where they belong: drawn towards a neighbour, or far off with all the others."""

import math

import numpy as np
from numpy.typing import NDArray

from mzpilot.chemistry.kits import CHANNELS, Kit
from mzpilot.kernels import kernel
from mzpilot.quant.reporters import first_at_or_above, tallest_peak

_NEAR_DA = 0.0035  # just over half the way from an N ion to its C ion
_ANCHOR_WINDOW_DA = 0.007
# Shares of the tallest reporter.
_MIN_ANCHOR_SHARE, _MIN_JUDGED_SHARE = 0.01, 0.25
_STRAY_WINDOW_DA = 0.07
_STRAY_AGREEMENT_PPM = 60.0  # an N ion lies 49 ppm from its C ion
_STRAY_MZ = np.array([CHANNELS[name].mz for name in ("126", "127C", "128C", "129C")])


def reporter_places(kit: Kit) -> NDArray[np.float64]:
    """Every m/z at which the kit's tags or their impurities give a peak."""
    has_deuterium = any(CHANNELS[name].deuterium for name in kit.channels)
    return np.array(
        [
            channel.mz
            for channel in CHANNELS.values()
            if channel.family == kit.family and (has_deuterium or not channel.deuterium)
        ]
    )


@kernel("f8(ro(f8), ro(f4), ro(f8), f8)")
def reporter_pull_mda(mz: NDArray, intensity: NDArray, places: NDArray, offset_ppm: float) -> float:
    """The furthest that a tall reporter lies from any of `places`, or NaN if there is no reporter.

    Fusing peaks move towards each other, and would drag a fitted offset with them. So the lightest reporter,
    which has no close neighbour, sets the mass scale wherever it is seen.
    """
    lightest = places[0] * (1 + offset_ppm * 1e-6)
    anchor = tallest_peak(mz, intensity, lightest - _ANCHOR_WINDOW_DA, lightest + _ANCHOR_WINDOW_DA)
    scale, top = 1 + offset_ppm * 1e-6, 0.0
    for place in places:
        peak = tallest_peak(mz, intensity, place * scale - _NEAR_DA, place * scale + _NEAR_DA)
        top = max(top, 0.0 if peak < 0 else intensity[peak])
    if not top:
        return math.nan
    if anchor >= 0 and intensity[anchor] > _MIN_ANCHOR_SHARE * top:
        scale = mz[anchor] / places[0]
    pull_da = 0.0
    for peak in range(first_at_or_above(mz, places[0] + 0.5), first_at_or_above(mz, places[-1] + 0.5)):
        if intensity[peak] > _MIN_JUDGED_SHARE * top:
            distance_da = math.inf
            for place in places:
                distance_da = min(distance_da, abs(mz[peak] / scale - place))
            if distance_da < _NEAR_DA:
                pull_da = max(pull_da, distance_da)
    return 1000 * pull_da


@kernel("f8(ro(f8), ro(f4))")
def stray_offset_ppm(mz: NDArray, intensity: NDArray) -> float:
    """The offset of a row of peaks like TMT's first four, however far off; NaN without such a row."""
    first_ppm = math.nan
    for place in _STRAY_MZ:
        peak = tallest_peak(mz, intensity, place - _STRAY_WINDOW_DA, place + _STRAY_WINDOW_DA)
        if peak < 0:
            return math.nan
        error_ppm = (mz[peak] / place - 1) * 1e6
        if math.isnan(first_ppm):
            first_ppm = error_ppm
        elif abs(error_ppm - first_ppm) > _STRAY_AGREEMENT_PPM:
            return math.nan
    return first_ppm
