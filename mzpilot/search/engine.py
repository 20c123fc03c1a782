"""One spectrum in, its best match out."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mzpilot.chemistry.masses import PROTON
from mzpilot.domain.proteome import Proteome
from mzpilot.domain.scan import Scan
from mzpilot.domain.settings.search import SearchSettings, Tolerance
from mzpilot.search import matching
from mzpilot.search.candidates import (
    BINS,
    FOUND_COLUMNS,
    MAX_FORMS,
    find_candidates,
    paint_bins,
    shortlist_candidates,
)
from mzpilot.search.index import load_index
from mzpilot.search.peaks import MAX_PEAKS, prepare_peaks
from mzpilot.search.space import SearchSpace

MAX_CHARGE = 8
_CHARGES_IF_UNKNOWN = (2, 3)
_SHORTLIST_LENGTH = 8
_MAX_ISOTOPE = 2
_NO_MATCH = np.zeros(len(matching.MATCH_COLUMNS))
_NO_MATCH[[matching.SCORE, matching.ENTRY]] = -np.inf, -1


@dataclass(frozen=True)
class Windows:
    """Where to look for a precursor and its fragments. An offset is how far too high masses read."""

    precursor: Tolerance
    fragment: Tolerance
    precursor_offset_ppm: float = 0.0
    fragment_offset_ppm: float = 0.0


class SearchEngine:
    """Holds the index and scratch arrays, so one engine serves one thread."""

    def __init__(self, proteome: Proteome, settings: SearchSettings) -> None:
        self.proteome, self.settings = proteome, settings
        self.index = load_index(proteome, settings)
        self._peaks = np.empty((5, 2 * MAX_PEAKS))
        self._bins = np.zeros(BINS, np.uint8)
        self._found = np.empty((MAX_FORMS, FOUND_COLUMNS), np.int64)
        self._shortlist = np.empty((_SHORTLIST_LENGTH, 5))

    def match(self, scan: Scan, space: SearchSpace, windows: Windows) -> NDArray[np.float64] | None:
        """The best target or decoy as a row of `MATCH_COLUMNS`, or None if nothing fits."""
        precursor = scan.header.precursors[0]
        best = _NO_MATCH.copy()
        index, residues, peaks, fragment = self.index, self.proteome.residues, self._peaks, windows.fragment
        bins_per_da = 1 / max(fragment.da / 4, fragment.ppm * 1e-3, 0.005)
        for charge in (precursor.charge,) if precursor.charge else _CHARGES_IF_UNKNOWN:
            mass = (precursor.mz * (1 - windows.precursor_offset_ppm * 1e-6) - PROTON) * charge
            if not (0 < charge <= MAX_CHARGE and 0 < mass < 1e5):
                continue
            count = prepare_peaks(
                scan.mz,
                scan.intensity,
                precursor.mz,
                charge,
                space.tag_mass,
                windows.fragment_offset_ppm,
                fragment.ppm,
                fragment.da,
                peaks,
            )
            tolerance_da = max(windows.precursor.da, windows.precursor.ppm * 1e-6 * mass)
            found = find_candidates(
                index.mass,
                index.start,
                index.traits,
                index.bucket_start,
                residues,
                space.slots,
                mass,
                tolerance_da,
                _MAX_ISOTOPE if tolerance_da < 0.5 else 0,
                self._found,
            )
            paint_bins(peaks, count, bins_per_da, self._bins, False)
            field = shortlist_candidates(
                self._found,
                found,
                index.mass,
                index.traits,
                residues,
                space.residue_mass,
                space.n_terminal_shift,
                space.rules,
                space.rule_shift,
                space.combinations,
                space.slots,
                self._bins,
                bins_per_da,
                self._shortlist,
            )
            paint_bins(peaks, count, bins_per_da, self._bins, True)
            matching.match_shortlist(
                residues,
                index.start,
                index.traits,
                space.residue_mass,
                space.n_terminal_shift,
                space.rule_shift,
                peaks,
                count,
                self._shortlist,
                mass,
                tolerance_da,
                charge,
                field,
                best,
            )
        if best[matching.B_COUNT] + best[matching.Y_COUNT] < 2:
            return None
        best[matching.PRECURSOR_PPM] = best[matching.RELATIVE_PPM] + windows.precursor_offset_ppm
        best[matching.FRAGMENT_PPM] += windows.fragment_offset_ppm
        return best
