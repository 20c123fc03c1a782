"""The peptide masses in a run's MS1 scans: isotope clusters, joined across scans and charges."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from mzpilot.chemistry.masses import CARBON_13, PROTON
from mzpilot.domain.scan import Scan
from mzpilot.errors import UserError
from mzpilot.models.classes.digests import HIGH_DA, LOW_DA, Floats

_MAX_CHARGE = 5
_ISOTOPES = 6
_PEAKS_A_SCAN = 600
_DALTONS_A_HEAVY_ATOM = 1850  # in an average peptide
_LEAST_COSINE = 0.95
_TOLERANCE = {"ft": 10e-6}
_OTHER_TOLERANCE = 30e-6
_CHROMATOGRAM_SCANS = 30  # with this many, the run is taken to be LC-MS
_LEAST_SCANS = 2
_BACKGROUND_SHARE = 0.5  # a mass in more of the scans than this does not elute


def _clusters_at(mz: Floats, height: Floats, charge: int, tolerance: float) -> tuple[NDArray, Floats]:
    """For each peak that could begin a cluster: the members (-1 past the last), and the height explained."""
    wanted = mz[:, None] + np.arange(_ISOTOPES) * CARBON_13 / charge
    nearest = np.searchsorted((mz[1:] + mz[:-1]) / 2, wanted)
    is_found = np.logical_and.accumulate(np.abs(mz[nearest] - wanted) <= tolerance * wanted, axis=1)
    rows = np.flatnonzero(is_found[:, 1])
    members, heights = np.where(is_found, nearest, -1)[rows], (height[nearest] * is_found)[rows]
    # Heavy atoms follow a Poisson distribution.
    mean = mz[rows, None] * charge / _DALTONS_A_HEAVY_ATOM
    expected = np.cumprod(np.column_stack([np.ones(len(rows)), mean / np.arange(1, _ISOTOPES)]), axis=1)
    explained = (heights * expected).sum(axis=1) / np.linalg.norm(expected, axis=1)
    fits = explained > _LEAST_COSINE * np.linalg.norm(heights, axis=1)
    return members[fits], (heights.sum(axis=1) * explained / np.linalg.norm(heights, axis=1))[fits]


def deisotope(scan: Scan) -> tuple[Floats, NDArray[np.intp], Floats]:
    """The neutral monoisotopic mass, charge and height of each cluster. No peak serves in two."""
    strongest = np.sort(np.argsort(scan.intensity)[-_PEAKS_A_SCAN:])
    strongest = strongest[scan.intensity[strongest] > 0]
    mz, height = scan.mz[strongest], scan.intensity[strongest].astype(np.float64)
    tolerance = _TOLERANCE.get(scan.header.analyser, _OTHER_TOLERANCE)
    found = [_clusters_at(mz, height, charge, tolerance) for charge in range(1, _MAX_CHARGE + 1)]
    members, heights = (np.concatenate(parts) for parts in zip(*found, strict=True))
    charges = np.repeat(np.arange(1, _MAX_CHARGE + 1), [len(part) for part, _ in found])
    taken: set[int] = set()
    kept, peaks = [], members.tolist()
    for cluster in np.argsort(-heights).tolist():
        if taken.isdisjoint(peaks[cluster][:2]):
            taken.update(peaks[cluster])
            kept.append(cluster)
    sign = -1 if scan.header.polarity == "negative" else 1
    return (mz[members[kept, 0]] - sign * PROTON) * charges[kept], charges[kept], heights[kept]


def _without_isotope_errors(mass: Floats, height: Floats, tolerance: float) -> NDArray[np.bool_]:
    """In weak scans the first isotope is lost, which leaves a faint copy of a mass one neutron up."""
    lighter = mass - CARBON_13
    nearest = np.searchsorted((mass[1:] + mass[:-1]) / 2, lighter)
    return (np.abs(mass[nearest] - lighter) > tolerance * mass) | (height[nearest] < height)


def peptide_masses(scans: Iterable[Scan]) -> tuple[Floats, Floats]:
    """Distinct neutral masses from `LOW_DA` to `HIGH_DA`, and their summed heights.

    In LC-MS a mass must recur, be multiply charged at some time, and not be there all along.
    """
    clusters, tolerance, coarse = [], 0.0, 0
    for scan in scans:
        if scan.header.ms_level == 1 and scan.header.analyser in ("ion-trap", "quadrupole"):
            coarse += 1
        elif scan.header.ms_level == 1:
            clusters.append(deisotope(scan))
            tolerance = max(tolerance, _TOLERANCE.get(scan.header.analyser, _OTHER_TOLERANCE))
    if not clusters:
        why = "MS1 scans of unit resolution only" if coarse else "no MS1 scans"
        raise UserError(f"The run has {why}. Classifying needs Orbitrap or TOF survey scans.")
    mass, charge, height = (np.concatenate(parts) for parts in zip(*clusters, strict=True))
    order = np.argsort(mass)
    order = order[(mass[order] >= LOW_DA) & (mass[order] <= HIGH_DA)]
    mass, charge, height = mass[order], charge[order], height[order]
    group = np.cumsum(np.diff(mass, prepend=0) > tolerance / 2 * mass) - 1
    total = np.bincount(group, height).astype(np.float64)
    mean = np.bincount(group, mass * height) / total
    keep = _without_isotope_errors(mean, total, tolerance)
    # MALDI gives single charges only, however many spectra there are.
    if len(clusters) >= _CHROMATOGRAM_SCANS and height[charge > 1].sum() > 0.05 * height.sum():
        by_charge = np.zeros((len(total), _MAX_CHARGE + 1))
        np.add.at(by_charge, (group, charge), 1)
        seen = by_charge.max(axis=1)
        keep &= by_charge[:, 2:].any(axis=1) & (seen >= _LEAST_SCANS)
        keep &= seen <= _BACKGROUND_SHARE * len(clusters)
    return mean[keep], total[keep]
