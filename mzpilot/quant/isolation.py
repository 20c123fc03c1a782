"""Isolation specificity: how much of what was isolated belongs to the precursor."""

import math

from numpy.typing import NDArray

from mzpilot.chemistry.masses import CARBON_13
from mzpilot.domain.scan import Precursor, Scan
from mzpilot.kernels import kernel
from mzpilot.quant.reporters import UNIT_RESOLUTION, first_at_or_above, tallest_peak

_TOLERANCE_PPM = 20.0
_UNIT_TOLERANCE_DA = 0.15
_MAX_ISOTOPES = 12


@kernel("UniTuple(f8, 2)(ro(f8), ro(f4), f8, i8, f8, f8, f8)")
def _own_and_total(
    mz: NDArray,
    intensity: NDArray,
    precursor_mz: float,
    charge: int,
    low_mz: float,
    high_mz: float,
    tolerance_da: float,
) -> tuple[float, float]:
    total = own = 0.0
    for peak in range(first_at_or_above(mz, low_mz), len(mz)):
        if mz[peak] > high_mz:
            break
        total += intensity[peak]
    spacing = CARBON_13 / charge
    tolerance_da = min(tolerance_da, 0.49 * spacing)
    for isotope in range(-1, _MAX_ISOTOPES):  # from -1, since instruments often select the second isotope
        centre = precursor_mz + isotope * spacing
        peak = tallest_peak(
            mz, intensity, max(centre - tolerance_da, low_mz), min(centre + tolerance_da, high_mz)
        )
        own += 0.0 if peak < 0 else intensity[peak]
    return own, total


def isolation_specificity(survey: Scan, precursor: Precursor) -> tuple[float, float]:
    """The precursor's share of the isolation window in an MS1 scan, and its summed height there.

    Both are NaN where the window is unknown or empty. An unknown charge is taken as 2+ or 3+, whichever fits.
    """
    low_mz, high_mz = precursor.isolation_low_mz, precursor.isolation_high_mz
    if low_mz is None or high_mz is None or low_mz >= high_mz:
        return math.nan, math.nan
    is_unit = survey.header.analyser in UNIT_RESOLUTION
    tolerance_da = _UNIT_TOLERANCE_DA if is_unit else precursor.mz * _TOLERANCE_PPM * 1e-6
    own = total = 0.0
    for charge in (abs(precursor.charge),) if precursor.charge else (2, 3):
        at_charge, total = _own_and_total(
            survey.mz, survey.intensity, precursor.mz, charge, low_mz, high_mz, tolerance_da
        )
        own = max(own, at_charge)
    return (own / total, own) if total else (math.nan, math.nan)
