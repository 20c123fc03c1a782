"""Searching scan after scan, with tolerances chosen from the analyser and mass offsets followed."""

import itertools
import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeGuard

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from mzpilot.domain.scan import Analyser, Scan
from mzpilot.domain.settings.search import Tolerance
from mzpilot.search import matching as m
from mzpilot.search.engine import SearchEngine, Windows
from mzpilot.search.rescoring import plain_score
from mzpilot.search.space import SearchSpace

_UNIT_PRECURSOR, _UNIT_FRAGMENT = Tolerance(da=3.0), Tolerance(da=0.45)
_PRECURSOR = {
    "ft": Tolerance(ppm=25),
    "tof": Tolerance(ppm=40),
    "ion-trap": _UNIT_PRECURSOR,
    "quadrupole": _UNIT_PRECURSOR,
}
_FRAGMENT = {
    "ft": Tolerance(ppm=20),
    "tof": Tolerance(ppm=50),
    "ion-trap": _UNIT_FRAGMENT,
    "quadrupole": _UNIT_FRAGMENT,
}

_CONFIDENT_LEAD = 15.0
_FOLLOWED_MATCHES = 21
# When confident matches stay away for longer than usual, some scans are also searched widely, in case the
# offset has jumped, as it does when a lock mass is lost.
_LOST_AFTER_USUAL_GAPS, _LOST_AFTER_MOST_SCANS = 3, 20
_EAGER_PROBES, _PROBE_EVERY_SCANS = 20, 4
_SAME_OFFSET_PPM = 6.0
_PROBE_PRECURSOR_PPM, _PROBE_FRAGMENT_PPM = 100.0, 60.0


@dataclass(frozen=True)
class SearchStart:
    """What is assumed before the first scan. The tolerances apply where the analyser is unknown."""

    precursor: Tolerance = _PRECURSOR["ft"]
    fragment: Tolerance = _UNIT_FRAGMENT
    precursor_offset_ppm: float = 0.0
    fragment_offset_ppm: float = 0.0


def is_searchable(scan: Scan) -> bool:
    header = scan.header
    return header.ms_level == 2 and bool(header.precursors) and header.polarity != "negative"


def _is_confident(match: NDArray[np.float64] | None) -> TypeGuard[NDArray[np.float64]]:
    """Decoys count as targets do, so that what is learned favours neither."""
    return match is not None and match[m.SCORE] - match[m.RUNNER_UP_SCORE] >= _CONFIDENT_LEAD


class RunSearch:
    """The search of one run under one tag. Its results depend only on the scans and their order."""

    def __init__(self, engine: SearchEngine, tag_mass: float, start: SearchStart | None = None) -> None:
        self.space = SearchSpace.of(engine.settings, tag_mass)
        plain = replace(engine.settings, max_variable_mods=0, check_labelling=False)
        self._probe_space = SearchSpace.of(plain, tag_mass)  # small, since its windows are wide
        self.state = start or SearchStart()
        self.used: dict[tuple[Tolerance, Tolerance], None] = {}
        self.confident_matches = 0
        self._engine = engine
        self._set_precursor = Tolerance.parse(engine.settings.precursor_tolerance)
        self._set_fragment = Tolerance.parse(engine.settings.fragment_tolerance)
        self._windows: dict[tuple[Analyser, Analyser], Windows] = {}
        self._precursor_ppm = deque([self.state.precursor_offset_ppm] * 3, _FOLLOWED_MATCHES)
        self._fragment_ppm = deque([self.state.fragment_offset_ppm] * 3, _FOLLOWED_MATCHES)
        self._misses, self._usual_gap = _LOST_AFTER_MOST_SCANS, float(_LOST_AFTER_MOST_SCANS)
        self._last_probe_ppm = math.nan

    def match(self, scan: Scan, survey_analyser: Analyser) -> NDArray[np.float64] | None:
        """The best match of an MS2 scan whose precursor was measured by `survey_analyser`."""
        analysers = survey_analyser, scan.header.analyser
        windows = self._windows.get(analysers) or self._choose_windows(*analysers)
        match = self._engine.match(scan, self.space, windows)
        if _is_confident(match):
            self._usual_gap += (min(self._misses + 1, _LOST_AFTER_MOST_SCANS) - self._usual_gap) / 8
            self._misses, self._last_probe_ppm = 0, math.nan
            self._learn(match, windows)
            return match
        self._misses += 1
        overdue = self._misses - min(int(_LOST_AFTER_USUAL_GAPS * self._usual_gap), _LOST_AFTER_MOST_SCANS)
        is_due = overdue > 0 and (overdue <= _EAGER_PROBES or not overdue % _PROBE_EVERY_SCANS)
        if is_due and windows.precursor.ppm and self._has_jumped(scan, windows):
            return self._engine.match(scan, self.space, self._choose_windows(*analysers))
        return match

    def _has_jumped(self, scan: Scan, windows: Windows) -> bool:
        """Search widely. Two confident matches in a row that agree on an offset replace what was learned."""
        fragment = Tolerance(ppm=_PROBE_FRAGMENT_PPM) if windows.fragment.ppm else windows.fragment
        wide = Windows(Tolerance(ppm=_PROBE_PRECURSOR_PPM), fragment)
        match = self._engine.match(scan, self._probe_space, wide)
        if not _is_confident(match):
            return False
        previous_ppm, self._last_probe_ppm = self._last_probe_ppm, match.item(m.PRECURSOR_PPM)
        has_jumped = abs(previous_ppm - self._last_probe_ppm) < _SAME_OFFSET_PPM
        for _ in range(_FOLLOWED_MATCHES - _FOLLOWED_MATCHES // 4 if has_jumped else 1):
            self._learn(match, wide)
        return has_jumped

    def _choose_windows(self, survey_analyser: Analyser, analyser: Analyser) -> Windows:
        precursor = self._set_precursor or _PRECURSOR.get(survey_analyser, self.state.precursor)
        fragment = self._set_fragment or _FRAGMENT.get(analyser, self.state.fragment)
        self.used[precursor, fragment] = None
        windows = Windows(
            precursor,
            fragment,
            self.state.precursor_offset_ppm if precursor.is_accurate else 0.0,
            self.state.fragment_offset_ppm if fragment.is_accurate else 0.0,
        )
        return self._windows.setdefault((survey_analyser, analyser), windows)

    def _learn(self, match: NDArray[np.float64], windows: Windows) -> None:
        self.confident_matches += 1
        if windows.precursor.is_accurate:
            self._precursor_ppm.append(match.item(m.PRECURSOR_PPM))
        if windows.fragment.is_accurate:
            self._fragment_ppm.append(match.item(m.FRAGMENT_PPM))
        precursor_ppm, fragment_ppm = (
            sorted(seen)[len(seen) // 2] for seen in (self._precursor_ppm, self._fragment_ppm)
        )
        self.state = SearchStart(self.state.precursor, self.state.fragment, precursor_ppm, fragment_ppm)
        self._windows.clear()


def choose_start(
    engine: SearchEngine, tag_mass: float, sample: Sequence[tuple[Scan, Analyser]]
) -> SearchStart:
    """How to start a run, from a sample of its MS2 scans in order, each with its precursor's analyser.

    Where the file does not name an analyser, the tolerances that identify the most are taken.
    """
    settings = engine.settings
    precursors, fragments = [_PRECURSOR["ft"]], [_FRAGMENT["ft"]]
    if not Tolerance.parse(settings.precursor_tolerance) and any(
        analyser == "unknown" for _, analyser in sample
    ):
        precursors.append(_UNIT_PRECURSOR)
    if not Tolerance.parse(settings.fragment_tolerance) and any(
        scan.header.analyser == "unknown" for scan, _ in sample
    ):
        fragments += [_FRAGMENT["tof"], _UNIT_FRAGMENT]
    best, best_yield = SearchStart(), -np.inf
    for precursor, fragment in itertools.product(precursors, fragments):  # narrowest first
        if best_yield > len(sample) / 2 and precursor != best.precursor:
            break
        start = SearchStart(precursor, fragment)
        search, matches = RunSearch(engine, tag_mass, start), []
        for scan, analyser in sample:
            matches.append(search.match(scan, analyser))
            if search.confident_matches <= _FOLLOWED_MATCHES // 2:
                start = search.state
        found = _yield(
            np.array([match for match in matches if match is not None]).reshape(-1, len(m.MATCH_COLUMNS))
        )
        if found > 1.1 * best_yield + 4:
            best, best_yield = start, found
    return best


def _yield(matches: NDArray[np.float64]) -> float:
    """The most that any threshold accepts, at a cost of three targets for each decoy."""
    is_decoy = matches[np.argsort(-plain_score(matches)), m.IS_DECOY]
    return float(np.cumsum(1 - 4 * is_decoy).max(initial=0))
