"""How far off a PRM run's masses read. It needs no peaks, since a large offset empties the traces."""

from collections import defaultdict
from collections.abc import Sequence

import msgspec
import numpy as np

from mzpilot.domain.assay import Assay
from mzpilot.domain.scan import Scan
from mzpilot.quant.peaks import Floats
from mzpilot.workflows.checks.masses import TOF_ALLOWANCE
from mzpilot.workflows.targeted.traces import Monitored, schedule_of

_REACH_PPM = 100.0
_SCATTER_PPM = 4.0  # between the fragments of one Orbitrap scan
_DRIFT_PPM = 10.0  # between precursors, which elute at different times
_MIN_FRAGMENTS, _MIN_PRECURSORS, _MAX_PRECURSORS = 2, 3, 40


class MassOffset(msgspec.Struct, frozen=True):
    ppm: float | None = None  # measured less expected
    limit_ppm: float = 0.0
    precursors: int = 0
    why_unknown: str = "the run has no spectra"


def _errors_ppm(scans: Sequence[Scan], products_mz: Floats) -> Floats:
    """Of the tallest peak near each product, in the scan that shows the products best."""
    mz, heights = (np.concatenate([getattr(scan, name) for scan in scans]) for name in ("mz", "intensity"))
    owners = np.repeat(np.arange(len(scans)), [len(scan.mz) for scan in scans])
    tallest, errors = np.zeros((2, len(scans), len(products_mz)))
    for column, product_mz in enumerate(products_mz):
        near = np.flatnonzero(np.abs(mz - product_mz) < product_mz * _REACH_PPM / 1e6)
        near = near[np.lexsort((-heights[near], owners[near]))]
        rows, firsts = np.unique(owners[near], return_index=True)
        tallest[rows, column] = heights[near[firsts]].clip(0)
        errors[rows, column] = (mz[near[firsts]] / product_mz - 1) * 1e6
    best = np.log1p(tallest).sum(axis=1).argmax()
    return errors[best, tallest[best] > 0]


def _agreed(values: Floats, scatter: float, least: int) -> Floats:
    """Those near the median, if they are most and enough. Chance peaks agree on nothing."""
    near = values[np.abs(values - np.median(values)) <= scatter] if len(values) else values
    return near if len(near) >= least and 2 * len(near) > len(values) else values[:0]


def mass_offset(monitored: Monitored, assay: Assay, limit_ppm: float) -> MassOffset:
    """From the assay's fragments. `limit_ppm` is that for an Orbitrap."""
    analysers = {channel.scans[0].header.analyser for channel in monitored.channels if channel.scans}
    if not analysers:
        return MassOffset()
    if not analysers <= {"ft", "tof"}:
        return MassOffset(why_unknown="masses are measured too coarsely")
    if not assay:
        return MassOffset(why_unknown="it needs an assay, to know the fragments (--assay)")
    allowance, products = TOF_ALLOWANCE if "tof" in analysers else 1.0, defaultdict(set)
    for row, at in zip(assay, monitored.match(schedule_of(assay)).tolist(), strict=True):
        if at >= 0:
            products[at].add(row.product_mz)
    offsets = []
    for at in list(products)[:: len(products) // _MAX_PRECURSORS + 1]:
        errors = _errors_ppm(monitored.channels[at].scans, np.array(sorted(products[at])))
        if len(errors := _agreed(errors, _SCATTER_PPM * allowance, _MIN_FRAGMENTS)):
            offsets.append(np.median(errors))
    agreed = _agreed(np.array(offsets), _DRIFT_PPM * allowance, _MIN_PRECURSORS)
    if not len(agreed):
        return MassOffset(why_unknown="too few precursors agree on an offset")
    return MassOffset(round(float(np.median(agreed)), 1) + 0.0, limit_ppm * allowance, len(agreed), "")
