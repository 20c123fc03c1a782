"""Profile spectra to centroids: the m/z and height of each peak's apex."""

import numpy as np
from numpy.typing import NDArray

from mzpilot.domain.scan import Analyser

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]

# A maximum is a ripple on its taller neighbour unless the signal between them falls below this share of it.
_VALLEY_SHARE = 0.8
# Samples below this share of the apex are left out of the fit: flanks are skewed by tails and neighbours.
_TOP_SHARE = 0.6
# A fitted apex further above the tallest sample than this rests on too few points.
_MAX_LOG_RISE = 0.2
# Writers drop runs of zeros. A step longer than these spans such a gap.
_GAP_STEP_RATIO = 1.75
_GAP_HIGH_RESOLUTION_PPM = 300.0
_GAP_MZ = 0.6


def centroid(mz: Floats, intensity: NDArray[np.floating], analyser: Analyser) -> tuple[Floats, Floats]:
    """Find the peaks of a profile whose m/z ascends, and fit a Gaussian to the top of each."""
    if not (intensity > 0).any():
        return np.empty(0), np.empty(0)
    x, y = _with_zeros_in_gaps(mz, np.maximum(intensity, 0, dtype=np.float64), analyser)
    rises = y[1:] > y[:-1]
    apexes = np.flatnonzero(rises[:-1] & ~rises[1:]) + 1
    valleys = np.concatenate(([0], np.flatnonzero(~rises[:-1] & rises[1:]) + 1))[-len(apexes) :]
    apexes, starts = _without_ripples(y, apexes, valleys)
    apex_mz, height = _fit_tops(x, y, apexes, starts)
    order = np.argsort(apex_mz, kind="stable")
    return apex_mz[order], height[order]


def _with_zeros_in_gaps(mz: Floats, intensity: Floats, analyser: Analyser) -> tuple[Floats, Floats]:
    """The profile with a zero at each end and in each gap, and without the inside of runs of zeros."""
    steps = np.diff(mz)
    padded = np.concatenate(([np.inf], np.where(steps > 0, steps, np.inf), [np.inf]))
    longest = mz[1:] * (_GAP_HIGH_RESOLUTION_PPM * 1e-6) if analyser in ("ft", "tof") else _GAP_MZ
    is_gap = steps > np.minimum(_GAP_STEP_RATIO * np.minimum(padded[:-2], padded[2:]), longest)
    places = np.concatenate(([0], np.flatnonzero(is_gap) + 1, [len(mz)]))
    x, y = np.insert(mz, places, 0.0), np.insert(intensity, places, 0.0)
    keep = y > 0
    keep[1:] |= keep[:-1].copy()
    keep[0] = True
    return x[keep], y[keep]


def _without_ripples(y: Floats, apexes: Indices, starts: Indices) -> tuple[Indices, Indices]:
    """Merge maxima that no real valley parts. `starts[i]` is the valley before `apexes[i]`."""
    while len(apexes) > 1:
        heights, floors = y[apexes], y[starts[1:]]
        depth = floors / np.minimum(heights[:-1], heights[1:])
        # The shallowest valleys go first, and never two beside one apex, so that a ripple in a real
        # valley cannot bridge the peaks on its two sides.
        around = np.concatenate(([0.0], depth, [0.0]))
        shallow = np.flatnonzero((depth > _VALLEY_SHARE) & (depth > around[:-2]) & (depth >= around[2:]))
        if not len(shallow):
            break
        lower = shallow + (heights[shallow + 1] <= heights[shallow])
        apexes, starts = np.delete(apexes, lower), np.delete(starts, shallow + 1)
    return apexes, starts


def _fit_tops(x: Floats, y: Floats, apexes: Indices, starts: Indices) -> tuple[Floats, Floats]:
    """Fit a parabola to the logarithm of each top, or take its centre of mass where that fails."""
    opens = np.zeros(len(y), np.intp)
    opens[starts[1:]] = 1
    owner = np.cumsum(opens)
    on_top = y >= _TOP_SHARE * y[apexes][owner]
    on_top[apexes - 1] = on_top[apexes + 1] = True
    samples = np.flatnonzero(on_top & (y > 0))
    owner = owner[samples]
    apex_mz, apex_height = x[apexes], y[apexes]
    offset, share = x[samples] - apex_mz[owner], y[samples] / apex_height[owner]

    def total(values: Floats) -> Floats:
        return np.bincount(owner, values, len(apexes)).astype(np.float64, copy=False)

    # Weighted least squares in polynomials that are orthogonal over each top, which needs no matrices.
    weight, log_share = share * share, np.log(share)
    weight_sum = total(weight)
    with np.errstate(all="ignore"):
        centre = total(weight * offset) / weight_sum
        linear = offset - centre[owner]
        linear_norm = total(weight * linear * linear)
        variance, skew = linear_norm / weight_sum, total(weight * linear * linear * linear) / linear_norm
        quadratic = linear * (linear - skew[owner]) - variance[owner]
        weighted_log = weight * log_share
        slope = total(weighted_log * linear) / linear_norm
        curvature = total(weighted_log * quadratic) / total(weight * quadratic * quadratic)
        vertex = (skew - slope / curvature) / 2
        log_height = total(weighted_log) / weight_sum - curvature * (vertex * vertex + variance)
        fits = (np.bincount(owner, minlength=len(apexes)) >= 3) & (curvature < 0)
        fits &= (vertex * vertex <= 4 * variance) & (log_height < _MAX_LOG_RISE)
    shift = np.where(fits, centre + vertex, total(share * offset) / total(share))
    return apex_mz + shift, apex_height * np.exp(np.where(fits, log_height, 0.0))
