"""Tying each fragment scan to the scans that it came from."""

import re
from collections import OrderedDict
from dataclasses import dataclass

from mzpilot.domain.scan import Precursor, Scan, ScanHeader

_REMEMBERED_MS1, _REMEMBERED_MS2 = 64, 2048
_FIRST_STAGE = re.compile(r"\bms\d+ +(\d+\.\d+)@")
_SAME_ION_MZ = 0.006  # older filter strings have two decimals
_MAX_WAIT_MIN = 0.25


@dataclass(frozen=True, slots=True)
class Parent:
    """An MS2 scan, as its MS3 scans need it."""

    row: int
    header: ScanHeader
    isolation_specificity: float


def _remember(latest: OrderedDict, key: object, value: object, limit: int) -> None:
    latest[key] = value
    latest.move_to_end(key)
    if len(latest) > limit:
        latest.popitem(last=False)


def _first_stage_mz(header: ScanHeader) -> float | None:
    """The m/z isolated from the MS1 scan, by the instrument's own description of the scan."""
    found = _FIRST_STAGE.search(header.filter_string or "")
    return float(found[1]) if found else None


class ScanLinker:
    """Remembers recent scans. Give it each MS1 and MS2 scan in order."""

    def __init__(self) -> None:
        self._surveys: OrderedDict[str, Scan] = OrderedDict()
        self._latest_survey: OrderedDict[float | None, Scan] = OrderedDict()
        self._parents: OrderedDict[str, Parent] = OrderedDict()

    def add_survey(self, scan: Scan) -> None:
        _remember(self._surveys, scan.header.native_id, scan, _REMEMBERED_MS1)
        _remember(self._latest_survey, scan.header.faims_cv, scan, _REMEMBERED_MS1)

    def add_parent(self, parent: Parent) -> None:
        _remember(self._parents, parent.header.native_id, parent, _REMEMBERED_MS2)

    def survey_of(self, header: ScanHeader) -> Scan | None:
        """The MS1 scan that an MS2 scan refers to, or else the latest at the same FAIMS voltage."""
        named = self._surveys.get(header.precursors[0].parent_id or "") if header.precursors else None
        if named and named.header.faims_cv == header.faims_cv:
            return named
        return self._latest_survey.get(header.faims_cv)

    def parent_of(self, header: ScanHeader) -> Parent | None:
        """An MS3 scan's own MS2 scan; None for an orphan.

        A reference is followed unless the filter strings contradict it, as they do where a converter names
        the latest MS2 among interleaved ones. Without one, exactly one recent MS2 must share its precursor.
        """
        references = {precursor.parent_id for precursor in header.precursors if precursor.parent_id}
        named = [self._parents[reference] for reference in references if reference in self._parents]
        own_mz = _first_stage_mz(header)
        if len(named) == 1:
            parent_mz = _first_stage_mz(named[0].header)
            if own_mz is None or parent_mz is None or abs(own_mz - parent_mz) <= _SAME_ION_MZ:
                return named[0]
        elif not references <= self._surveys.keys():
            return None  # it names a scan that never came, or several
        return self._only_parent_with(header, own_mz or self._peptide_mz(header))

    def _peptide_mz(self, header: ScanHeader) -> float | None:
        def is_peptide(precursor: Precursor) -> bool:
            return precursor.parent_level == 1 or precursor.parent_id in self._surveys

        return next((precursor.mz for precursor in header.precursors if is_peptide(precursor)), None)

    def _only_parent_with(self, header: ScanHeader, mz: float | None) -> Parent | None:
        if mz is None or header.rt_min is None:
            return None
        fitting = []
        for parent in reversed(self._parents.values()):
            other = parent.header
            if other.rt_min is None or other.rt_min < header.rt_min - _MAX_WAIT_MIN:
                break
            isolated = [_first_stage_mz(other) or 0.0, *(precursor.mz for precursor in other.precursors)]
            if (
                other.faims_cv == header.faims_cv
                and min(abs(mz - value) for value in isolated) <= _SAME_ION_MZ
            ):
                fitting.append(parent)
        return fitting[0] if len(fitting) == 1 else None
