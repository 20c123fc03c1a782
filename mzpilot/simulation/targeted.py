"""Targeted acquisition: MRM on a triple quadrupole, and PRM on an Orbitrap."""

from collections.abc import Iterator

import numpy as np

from mzpilot.chemistry.masses import CARBON_13
from mzpilot.domain.assay import Transition
from mzpilot.domain.scan import Chromatogram, ChromatogramHeader, Scan, ScanHeader
from mzpilot.simulation.analyser import Instrument, Peaks, Stage
from mzpilot.simulation.beam import FRAGMENT_TRANSMISSION, Beam, with_isotopes
from mzpilot.simulation.dda import scan_truth, survey_scan
from mzpilot.simulation.molecules import ISOTOPES
from mzpilot.simulation.sample import Ions
from mzpilot.simulation.seeds import quirks
from mzpilot.simulation.spec import RunSpec
from mzpilot.simulation.targets import Target, window_min
from mzpilot.simulation.truth import ScanTruth, TraceTruth

_QUADRUPOLE_WIDTH_MZ = 0.7
_PAUSE_S, _SHORTEST_DWELL_S, _LONGEST_DWELL_S = 0.001, 0.0005, 0.2
_BASELINE_CPS = 60.0
_PRM_ENERGY = 28.0
_FINE_STEP_MIN = 0.002


def _area(target: Target, share: float) -> float:
    fine_min = target.apex_min + np.arange(-4 * target.sigma_min, 12 * target.sigma_min, _FINE_STEP_MIN)
    return float(share * target.flux_at(fine_min).sum() * _FINE_STEP_MIN)


def _is_in_window(row: Transition, apex_min: float, sigma_min: float, run_end_min: float) -> bool:
    start_min, end_min = window_min(row)
    return bool(
        start_min <= apex_min - 2 * sigma_min and apex_min + 3 * sigma_min <= min(end_min, run_end_min)
    )


def acquire_mrm(spec: RunSpec, targets: list[Target]) -> Iterator[tuple[Chromatogram, TraceTruth]]:
    """A trace for each transition, as its window closes. Concurrent transitions share the cycle's time."""
    instrument = Instrument(spec)
    rt_min = np.arange(0, spec.duration_min, spec.cycle_s / 60)
    column_min, spray, kept = np.empty(len(rt_min)), np.empty(len(rt_min)), np.empty(len(rt_min), bool)
    for cycle, instrument.rt_min in enumerate(rt_min.tolist()):
        column_min[cycle], spray[cycle] = instrument.column_min, instrument.spray()
        kept[cycle] = not instrument.loses_scan()

    rows = [(target, row) for target in targets if not target.is_interference for row in target.transitions]
    rows.sort(key=lambda pair: window_min(pair[1])[1])
    cycles = np.searchsorted(rt_min, [window_min(row) for _, row in rows])
    opened, closed = (np.bincount(edge, minlength=len(rt_min) + 1)[:-1] for edge in cycles.T)
    concurrent = np.maximum(np.cumsum(opened - closed), 1)
    dwell_s = np.clip(spec.cycle_s / concurrent - _PAUSE_S, _SHORTEST_DWELL_S, _LONGEST_DWELL_S)
    precursor_mz = np.array([target.mz for target in targets])

    for number, ((own, row), (first, last)) in enumerate(zip(rows, cycles, strict=True), 1):
        points = first + np.flatnonzero(kept[first:last])
        signal, foreign = np.zeros((2, len(points)))
        own_share = 0.0
        for at in np.flatnonzero(np.abs(precursor_mz - row.precursor_mz) <= _QUADRUPOLE_WIDTH_MZ / 2):
            target = targets[at]
            passes = np.abs(target.fragments.mz - row.product_mz) <= _QUADRUPOLE_WIDTH_MZ / 2
            share = FRAGMENT_TRANSMISSION * target.isotope_shares[0] * target.fragments.share[passes].sum()
            if target is own:
                own_share, signal = share, share * target.flux_at(column_min[points])
            else:
                foreign += share * target.flux_at(column_min[points])
        name = f"{row.precursor_mz:.4f},{row.product_mz:.4f}"
        baseline = _BASELINE_CPS * spec.background * np.exp(0.7 * quirks([name], "baseline")[0])
        counts = instrument.rng.poisson((signal + foreign + baseline) * spray[points] * dwell_s[points])
        header = ChromatogramHeader(
            f"SRM SIC {name} transition={number}",
            "srm",
            row.precursor_mz,
            row.product_mz,
            row.collision_energy,
            "positive",
        )
        apex_min = own.apex_min + float(np.interp(own.apex_min, column_min, rt_min - column_min))
        truth = TraceTruth(
            header.native_id,
            row,
            apex_min,
            _area(own, own_share),
            float(foreign.sum() * spec.cycle_s / 60),
            _is_in_window(row, apex_min, own.sigma_min, spec.duration_min),
        )
        yield Chromatogram(header, rt_min[points], (counts / dwell_s[points]).astype(np.float32)), truth


def _envelope(target: Target, flux: float) -> Peaks:
    charge = target.first.precursor_charge
    mz = target.mz + ISOTOPES * CARBON_13 / charge
    return Peaks(mz, flux * target.isotope_shares, np.full(len(mz), float(charge)))


class ParallelReactionRun:
    """Cycles of a survey scan and an MS2 of each scheduled precursor, over a matrix of other peptides."""

    def __init__(self, spec: RunSpec, targets: list[Target], matrix: Ions) -> None:
        self._spec, self._targets = spec, targets
        self._instrument, self._beam = Instrument(spec), Beam(spec, matrix)
        width_mz = spec.isolation_width_mz or 1.4
        self._stage = Stage(2, 30_000, 1e5, 55, 100, 2000, width_mz, "hcd", _PRM_ENERGY).adjusted(spec)
        self._mz = np.array([target.mz for target in targets])
        self._apex_min = np.array([target.apex_min for target in targets])
        self._sigma_min = np.array([target.sigma_min for target in targets])
        self._windows_min = np.array([window_min(target.first) for target in targets])
        self._scheduled = np.array([not target.is_interference for target in targets])

    def __iter__(self) -> Iterator[tuple[Scan, ScanTruth]]:
        instrument = self._instrument
        while instrument.rt_min < self._spec.duration_min:
            spray = instrument.spray()
            peaks = [self._beam.survey(instrument.column_min, None, spray)]
            peaks += [_envelope(target, flux) for target, flux in self._eluting(np.inf, 0.0, spray)]
            survey = survey_scan(instrument, Peaks.join(peaks))
            yield survey, scan_truth(instrument, survey.header)
            start_min, end_min = self._windows_min.T
            due = self._scheduled & (start_min <= instrument.rt_min) & (instrument.rt_min < end_min)
            for at in np.flatnonzero(due):
                if instrument.rt_min < self._spec.duration_min:
                    yield self._fragment(self._targets[at], survey.header)

    def _eluting(self, reach_mz: float, centre_mz: float, spray: float) -> list[tuple[Target, float]]:
        column_min = self._instrument.column_min
        near = (np.abs(self._apex_min - column_min) < 12 * self._sigma_min) & (
            np.abs(self._mz - centre_mz) < reach_mz
        )
        targets = [self._targets[at] for at in np.flatnonzero(near)]
        return [(target, spray * float(target.flux_at(np.array(column_min)))) for target in targets]

    def _fragment(self, own: Target, survey: ScanHeader) -> tuple[Scan, ScanTruth]:
        instrument, stage, row = self._instrument, self._stage, own.first
        centre_mz, width_mz, spray = row.precursor_mz, stage.isolation_width_mz, instrument.spray()
        matrix = self._beam.isolate(centre_mz, width_mz, instrument.column_min, spray)
        parts = [self._beam.collide(instrument.rng, matrix, centre_mz, False).peaks]
        total_flux, own_flux = matrix.total_flux, 0.0
        for target, flux in self._eluting(width_mz / 2 + len(ISOTOPES), centre_mz, spray):
            envelope = _envelope(target, flux)
            passed = envelope.flux * (np.abs(envelope.mz - centre_mz) <= width_mz / 2)
            if (flux := float(passed.sum())) > 0:
                parts.append(
                    with_isotopes(
                        target.fragments, FRAGMENT_TRANSMISSION * flux, float(passed @ ISOTOPES) / flux
                    )
                )
                total_flux += flux
                own_flux += flux * (target is own)
        precursor = stage.isolate(centre_mz, centre_mz, row.precursor_charge, survey)
        scan = instrument.read(stage, instrument.fill(stage, total_flux), Peaks.join(parts), (precursor,))
        return scan, scan_truth(instrument, scan.header)._replace(
            peptide=row.peptide,
            charge=row.precursor_charge,
            protein=row.protein,
            in_fasta=True,
            purity=own_flux / max(total_flux, 1e-12),
        )
