"""Scoring a run scan by scan. The daemon, the final pass and `mzpilot search` all do it here."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from math import isnan, nan

import numpy as np
from numpy.typing import NDArray

from mzpilot.chemistry.kits import CHANNELS
from mzpilot.domain.scan import Analyser, Precursor, Scan
from mzpilot.domain.settings import Settings
from mzpilot.quant.agc import FillJudge, FillLimits, ScanKind
from mzpilot.quant.isolation import isolation_specificity
from mzpilot.quant.misplacement import reporter_places, reporter_pull_mda, stray_offset_ppm
from mzpilot.quant.recognition import KitChoice, KitEvidence
from mzpilot.quant.reporters import ReporterReader, detection_floor, ion_current, tallest_peak
from mzpilot.search.engine import SearchEngine
from mzpilot.search.following import RunSearch, SearchStart, choose_start, is_searchable
from mzpilot.search.matching import MATCH_COLUMNS
from mzpilot.workflows.linking import Parent, ScanLinker
from mzpilot.workflows.records import ANALYSERS, MAX_NOTCHES, RECORD, Records

_ANALYSER_NUMBER = {analyser: number for number, analyser in enumerate(ANALYSERS)}
_NO_HEIGHTS = np.full(len(CHANNELS), nan, np.float32)
_NO_MATCH = np.full(len(MATCH_COLUMNS), nan)
_NO_REPORTERS: tuple[float, ...] = (0.0, nan, nan, nan, nan, nan)
_NO_NOTCHES = np.full(MAX_NOTCHES, nan, np.float32)
_SAME_WINDOW_MZ = 1.5
_SILOXANES_MZ, _SILOXANE_WINDOW_DA = (371.1012, 445.1200), 0.02
_CHOOSE_KIT_EVERY_SCANS, _CHOOSE_KIT_EARLY_EVERY_SCANS = 512, 16
_SAMPLE_SCANS = 100
_BATCH_SCANS = 4096


@dataclass(frozen=True)
class Survey:
    """What a first look at a whole run settles, so that its first scans are scored as well as its last."""

    choice: KitChoice
    fill_limits: dict[ScanKind, FillLimits]
    search_start: SearchStart | None


@dataclass(frozen=True)
class Learned:
    """What the analyser has settled on, beside its records."""

    choice: KitChoice
    tolerances: str


def _scan_number(native_id: str) -> int:
    """Only Thermo's IDs count every scan of a run."""
    digits = native_id.rpartition("controllerNumber=1 scan=")[2]
    return int(digits) if digits.isdecimal() and digits != native_id and len(digits) < 10 else -1


def _ambient_height(survey: Scan) -> float:
    """Siloxanes from laboratory air are ionised by any working spray, whatever the column gives."""
    height = 0.0
    for mz in _SILOXANES_MZ:
        peak = tallest_peak(survey.mz, survey.intensity, mz - _SILOXANE_WINDOW_DA, mz + _SILOXANE_WINDOW_DA)
        height += survey.intensity.item(peak) if peak >= 0 else 0.0
    return height


def _notches_mz(isolated: tuple[Precursor, ...], peptide_mz: float) -> list[float]:
    """Writers list an MS3 scan's notches with its peptide, without it, or not at all."""
    notches = [ion.mz for ion in isolated if abs(ion.mz - peptide_mz) > _SAME_WINDOW_MZ]
    return (notches + [nan] * MAX_NOTCHES)[:MAX_NOTCHES]


class RunAnalyser:
    """Without a survey it learns as it goes, at fixed scan counts, so its results never depend on timing."""

    def __init__(self, settings: Settings, engine: SearchEngine | None, survey: Survey | None = None) -> None:
        self._tags, self._engine, self._survey = settings.quant.tags, engine, survey
        self._linker, self._evidence = ScanLinker(), KitEvidence()
        self._judge = FillJudge(settings.agc, survey.fill_limits if survey else None)
        self._reader: ReporterReader | None = None
        self._search: RunSearch | None = None
        self._adopt(survey.choice if survey else self._evidence.choose(self._tags))
        self.scans = self._fragment_scans = 0
        self._native_ids: list[str] = []
        self._rows: list[tuple] = []

    @property
    def learned(self) -> Learned:
        used = self._search.used if self._search else {}
        return Learned(self._choice, "; ".join(f"precursors {one}, fragments {other}" for one, other in used))

    def take_records(self) -> Records:
        """The records of the scans added since the last call."""
        records = Records(self._native_ids, np.array(self._rows, RECORD))
        self._native_ids, self._rows = [], []
        return records

    def add(self, scan: Scan) -> None:
        header, level = scan.header, scan.header.ms_level
        current = ion_current(scan.intensity)
        heights, reporters, match, tag_mass = _NO_HEIGHTS, _NO_REPORTERS, None, nan
        parent_row, precursors, specificity, precursor_height = -1, header.precursors, nan, nan
        notches_mz: Sequence[float] | NDArray = _NO_NOTCHES
        if level == 1:
            self._linker.add_survey(scan)
        else:
            if not self._survey:
                self._learn_kit(scan)
            if self._reader:
                heights = _NO_HEIGHTS.copy()
                reporters = self._read_reporters(self._reader, scan, heights)
            if not reporters[0]:
                reporters = (*_NO_REPORTERS[:-1], stray_offset_ppm(scan.mz, scan.intensity))
        if level == 2:
            survey = self._linker.survey_of(header)
            if survey and precursors:
                specificity, precursor_height = isolation_specificity(survey, precursors[0])
            self._linker.add_parent(Parent(self.scans, header, specificity))
            if self._search and is_searchable(scan):
                match = self._search.match(scan, survey.header.analyser if survey else "unknown")
                tag_mass = self._search.space.tag_mass
        elif level > 2:
            parent = self._linker.parent_of(header) if level == 3 else None
            precursors = parent.header.precursors if parent else ()
            if parent:
                parent_row, specificity = parent.row, parent.isolation_specificity
            if precursors:
                notches_mz = _notches_mz(header.precursors, precursors[0].mz)
        facts = (
            _scan_number(header.native_id),
            level,
            _ANALYSER_NUMBER[header.analyser],
            header.rt_min,
            header.faims_cv,
            header.resolution,
            header.low_mz,
            scan.mz.item(0) if len(scan.mz) else nan,
            bool(header.precursors) and header.precursors[0].activation == "cid",
            len(scan.mz),
            current,
            _ambient_height(scan) if level == 1 else nan,
            header.injection_ms,
            *self._judge.judge(header, current),
            parent_row,
            *((precursors[0].mz, precursors[0].charge or 0) if precursors else (nan, 0)),
            specificity,
            precursor_height,
            *reporters,
            tag_mass,
        )
        self._rows.append((facts, heights, notches_mz, _NO_MATCH if match is None else match))
        self._native_ids.append(header.native_id)
        self.scans += 1

    def _read_reporters(
        self, reader: ReporterReader, scan: Scan, heights: NDArray[np.float32]
    ) -> tuple[float, ...]:
        total, offset_ppm = reader.read(scan, heights)
        if not total:
            return _NO_REPORTERS
        if not isnan(offset_ppm):
            self._offset_ppm = offset_ppm
        return (
            total,
            offset_ppm,
            detection_floor(scan.mz, scan.intensity),
            reader.summed_signal_to_noise(scan, heights),
            reporter_pull_mda(scan.mz, scan.intensity, self._places, self._offset_ppm),
            nan,
        )

    def _learn_kit(self, scan: Scan) -> None:
        self._evidence.add(scan)
        self._fragment_scans += 1
        is_settled = self._reader and self._fragment_scans > _CHOOSE_KIT_EVERY_SCANS
        if not self._fragment_scans % (
            _CHOOSE_KIT_EVERY_SCANS if is_settled else _CHOOSE_KIT_EARLY_EVERY_SCANS
        ):
            self._adopt(self._evidence.choose(self._tags))

    def _adopt(self, choice: KitChoice) -> None:
        self._choice = choice
        if not choice.kit:
            self._reader = None
        elif not self._reader or self._reader.kit != choice.kit:
            self._reader = ReporterReader(choice.kit, choice.start_ppm)
            self._places, self._offset_ppm = reporter_places(choice.kit), choice.start_ppm or 0.0
        if self._engine and (not self._search or self._search.space.tag_mass != choice.tag_mass):
            self._search = RunSearch(
                self._engine, choice.tag_mass, self._survey.search_start if self._survey else None
            )


def survey_run(scans: Iterable[Scan], settings: Settings, engine: SearchEngine | None) -> Survey:
    evidence, judge, linker = KitEvidence(), FillJudge(settings.agc), ScanLinker()
    sample: list[tuple[Scan, Analyser]] = []
    searchable, stride = 0, 1
    for scan in scans:
        judge.judge(scan.header, ion_current(scan.intensity))
        if scan.header.ms_level == 1:
            linker.add_survey(scan)
            continue
        evidence.add(scan)
        searchable += is_searchable(scan)
        if is_searchable(scan) and not searchable % stride:
            survey = linker.survey_of(scan.header)
            sample.append((scan, survey.header.analyser if survey else "unknown"))
            if len(sample) > 2 * _SAMPLE_SCANS:
                sample, stride = sample[1::2], 2 * stride
    choice = evidence.choose(settings.quant.tags)
    return Survey(choice, judge.learned(), choose_start(engine, choice.tag_mass, sample) if engine else None)


def analyse_run(
    scans: Callable[[], Iterable[Scan]], settings: Settings, engine: SearchEngine | None
) -> tuple[Records, Learned]:
    """The final pass. It goes through `scans()` twice: to learn, and then to score."""
    analyser = RunAnalyser(settings, engine, survey_run(scans(), settings, engine))
    parts = []
    for scan in scans():
        analyser.add(scan)
        if not analyser.scans % _BATCH_SCANS:
            parts.append(analyser.take_records())
    return Records.join([*parts, analyser.take_records()]), analyser.learned
