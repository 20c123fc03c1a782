"""Turning a fragment spectrum into singly charged peaks, each weighted by how unlikely a chance match is."""

import math

import numpy as np
from numpy.typing import NDArray

from mzpilot.chemistry.masses import CARBON_13, PROTON
from mzpilot.kernels import kernel

MAX_PEAKS = 6000  # the tallest are kept
MAX_FRAGMENT_CHARGE = 3
# The rows of a prepared spectrum.
MZ, WEIGHT, TOLERANCE, HEIGHT, RANK = range(5)

_RANK_WINDOW_MZ = 100.0
_MAX_RANK = 25  # or, in a crowded stretch, the taller half
_BAND_DA_PER_DA = 1e-4
_CLUSTER_BONUS = 0.5
_ISOTOPES_RESOLVED_BELOW_DA = 0.1
_HEAVIEST_REPORTER_MZ = 135.5


@kernel("f8(ro(f4))")
def _height_floor(intensity: NDArray) -> float:
    """A height that at most MAX_PEAKS peaks exceed, and nearly that many do."""
    if len(intensity) <= MAX_PEAKS:
        return 0.0
    high = 0.0
    for height in intensity:
        high = max(high, height)
    low = high * 1e-9
    for _ in range(12):
        middle = np.float32(math.sqrt(low * high))
        taller = 0
        for peak in range(len(intensity)):
            taller += intensity[peak] > middle
        if taller > MAX_PEAKS:
            low = float(middle)
        else:
            high = float(middle)
    return high


@kernel("i8(ro(f8), ro(f4), f8, i8, f8, f8, f8, f8, f8[::1], f4[::1])")
def _keep_fragments(
    mz: NDArray,
    intensity: NDArray,
    precursor_mz: float,
    charge: int,
    tag_mass: float,
    offset_ppm: float,
    tolerance_ppm: float,
    tolerance_da: float,
    kept_mz: NDArray,
    kept_height: NDArray,
) -> int:
    """Drop what says nothing about the sequence: the precursor, and the tag's own ions."""
    floor = _height_floor(intensity)
    protonated = (precursor_mz - PROTON) * charge + PROTON
    count = 0
    for peak in range(len(mz)):
        position = mz[peak] * (1 - offset_ppm * 1e-6)
        tolerance = max(tolerance_da, tolerance_ppm * 1e-6 * position)
        if intensity[peak] <= floor or not 50 < position < protonated - 50:
            continue
        if abs(mz[peak] - precursor_mz) < tolerance:
            continue
        if tag_mass and (position < _HEAVIEST_REPORTER_MZ or abs(position - tag_mass - PROTON) < tolerance):
            continue
        kept_mz[count], kept_height[count] = position, intensity[peak]
        count += 1
    return count


@kernel("i8(f8[::1], f4[::1], i1[::1], i8, i8, f8, f8)")
def _fold_isotopes(
    mz: NDArray,
    height: NDArray,
    charges: NDArray,
    count: int,
    max_charge: int,
    tolerance_ppm: float,
    tolerance_da: float,
) -> int:
    """Merge each isotope cluster into its first peak, which thereby gets a charge."""
    kept = 0
    for first in range(count):
        if height[first] == 0:
            continue
        tolerance = max(tolerance_da, tolerance_ppm * 1e-6 * mz[first]) * 0.75
        total, found_charge = height[first], 0
        for charge in range(max_charge, 0, -1):
            # An averagine cluster's next peak is about mass / (1800 n) times its n-th.
            growth = mz[first] * charge / 1800
            last, last_height, isotope = first, height[first], 1
            for peak in range(first + 1, count):
                error = mz[peak] - mz[last] - CARBON_13 / charge
                if error > tolerance:
                    break
                if error > -tolerance and 0 < height[peak] < last_height * (0.3 + 2.5 * growth / isotope):
                    last, last_height, isotope, found_charge = peak, height[peak], isotope + 1, charge
                    total += last_height
                    height[peak] = 0
            if found_charge:
                break
        mz[kept], height[kept], charges[kept] = mz[first], total, found_charge
        kept += 1
    return kept


@kernel("i8(ro(f8), ro(f4), f8, i8, f8, f8, f8, f8, f8[:, ::1])")
def prepare_peaks(
    raw_mz: NDArray,
    intensity: NDArray,
    precursor_mz: float,
    charge: int,
    tag_mass: float,
    offset_ppm: float,
    tolerance_ppm: float,
    tolerance_da: float,
    peaks: NDArray,
) -> int:
    """Fill the columns of `peaks` in order of m/z, and return their number.

    A peak of unknown charge appears once for each charge that it may have.
    """
    mz, height = np.empty(MAX_PEAKS), np.empty(MAX_PEAKS, np.float32)
    charges, ranks = np.zeros(MAX_PEAKS, np.int8), np.empty(MAX_PEAKS, np.int32)
    count = _keep_fragments(
        raw_mz, intensity, precursor_mz, charge, tag_mass, offset_ppm, tolerance_ppm, tolerance_da, mz, height
    )
    max_charge = min(charge, MAX_FRAGMENT_CHARGE)
    is_resolved = tolerance_da < _ISOTOPES_RESOLVED_BELOW_DA
    if is_resolved:
        count = _fold_isotopes(mz, height, charges, count, max_charge, tolerance_ppm, tolerance_da)

    low = high = 0
    total_height = 0.0
    for peak in range(count):
        while mz[low] < mz[peak] - _RANK_WINDOW_MZ:
            low += 1
        while high < count and mz[high] < mz[peak] + _RANK_WINDOW_MZ:
            high += 1
        window, own, taller = height[low:high], height[peak], 0
        for other in range(len(window)):
            taller += window[other] >= own
        ranks[peak] = taller if taller <= max(_MAX_RANK, len(window) // 2) else 0
        total_height += own

    # Read as 1+, 2+ or 3+, the peaks form three ascending lists, which are merged.
    protonated = (precursor_mz - PROTON) * charge + PROTON
    cursor = np.zeros(max_charge + 1, np.int64)
    written = 0
    while True:
        as_charge, position = 0, protonated - 50
        for option in range(1, max_charge + 1):
            may_guess = option == 1 or (option == 2 and charge > 2)
            while cursor[option] < count:
                peak = cursor[option]
                if ranks[peak] and (charges[peak] == option or (may_guess and not charges[peak])):
                    if (mz[peak] - PROTON) * option + PROTON < position:
                        as_charge, position = option, (mz[peak] - PROTON) * option + PROTON
                    break
                cursor[option] += 1
        if not as_charge:
            return written
        peak = cursor[as_charge]
        cursor[as_charge] += 1
        tolerance = max(tolerance_da, tolerance_ppm * 1e-6 * mz[peak]) * as_charge
        # Fragment masses crowd into a band around each whole number, which widens with mass.
        occupied_da = min(1.0, 2 * tolerance + _BAND_DA_PER_DA * position)
        chance = ranks[peak] * tolerance / (_RANK_WINDOW_MZ * occupied_da)
        weight = -math.log(chance) - 1 + _CLUSTER_BONUS * (charges[peak] > 0)
        if weight > 0:
            peaks[MZ, written], peaks[WEIGHT, written], peaks[TOLERANCE, written] = (
                position,
                weight,
                tolerance,
            )
            peaks[HEIGHT, written], peaks[RANK, written] = height[peak] / total_height, ranks[peak]
            written += 1
