"""Data-dependent acquisition: a survey scan, then the top N precursors by MS2 and perhaps SPS-MS3."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from mzpilot.chemistry.masses import CARBON_13, PROTON
from mzpilot.domain.scan import Precursor, Scan, ScanHeader
from mzpilot.simulation.analyser import SURVEY, Fill, Instrument, Peaks, Stage
from mzpilot.simulation.beam import FRAGMENT_TRANSMISSION, Beam, Isolated, Products
from mzpilot.simulation.molecules import Floats
from mzpilot.simulation.reporters import COALESCENCE_IONS, Reporters
from mzpilot.simulation.sample import FREE_N_TERMINUS, UNTAGGED, Ions
from mzpilot.simulation.seeds import quirks
from mzpilot.simulation.spec import RunSpec
from mzpilot.simulation.truth import ScanTruth

_SELECTION_FLUX = 2e4
_SELECTION_SN = 4.0
_EXCLUSION_PPM = 10.0
_PRECURSOR_SD_PPM = 1.2
_WRONG_ISOTOPE_SHARE = 0.15  # of precursors whose monoisotopic peak is not their tallest
_MS2_REPORTER_YIELD = 0.16  # of the fragment ions
_MS3_REPORTER_YIELD = 0.12  # of the tagged ions in the notches
_NOTCH_TRANSMISSION = 0.3
_SURVIVING_PRECURSOR = 0.03
_NOTCHES = 10
_NOTCH_RANGE_MZ = (400.0, 1600.0)
_NOTCH_CLEARANCE_MZ = (-50.0, 5.0)  # around the precursor, where its neutral losses lie


def fragment_stages(spec: RunSpec) -> tuple[Stage, Stage | None]:
    """The MS2 settings and any MS3 settings, at a resolution that separates the kit's reporters."""
    if not spec.tags:
        return Stage(2, 15_000, 5e4, 30, 100, 2000, spec.isolation_width_mz or 1.6, "hcd", 28).adjusted(
            spec
        ), None
    closest_mz = np.diff(spec.tags.reporter_mz).min()
    resolution = 90_000 if closest_mz < 0.005 else 50_000 if closest_mz < 0.5 else 15_000
    width_mz = spec.isolation_width_mz or 0.7
    if spec.mode != "sps-ms3":
        return Stage(2, resolution, 1e5, 96, 100, 2000, width_mz, "hcd", 36).adjusted(spec), None
    return (
        Stage(2, None, 1e4, 35, 200, 1600, width_mz, "cid", 35),
        Stage(3, resolution, 1e5, 120, 100, 500, 2.0, "hcd", 55).adjusted(spec),
    )


def scan_truth(instrument: Instrument, header: ScanHeader) -> ScanTruth:
    """The part of the truth that every scan has."""
    reached = header.agc_fill == 1
    return ScanTruth(
        header.native_id,
        header.ms_level,
        header.rt_min or 0.0,
        reached,
        instrument.mass_error_ppm,
        instrument.loses_scan(),
    )


def survey_scan(instrument: Instrument, peaks: Peaks, faims_cv: float | None = None) -> Scan:
    in_range = (peaks.mz >= SURVEY.low_mz) & (peaks.mz <= SURVEY.high_mz)
    peaks = peaks._replace(flux=peaks.flux * in_range)
    return instrument.read(SURVEY, instrument.fill(SURVEY, float(peaks.flux.sum())), peaks, (), faims_cv)


class DataDependentRun:
    """One pass through a run. The first `n_known` of `proteins` are in the FASTA."""

    def __init__(
        self, spec: RunSpec, ions: Ions, proteins: Sequence[str], n_known: int, reporters: Reporters | None
    ) -> None:
        self._spec, self._ions, self._reporters = spec, ions, reporters
        self._proteins, self._n_known = proteins, n_known
        self._instrument = Instrument(spec)
        self._beam = Beam(spec, ions)
        self._ms2, self._ms3 = fragment_stages(spec)
        self._excluded: dict[float | None, list[tuple[float, float]]] = {volts: [] for volts in spec.voltages}
        self._tallest_share = ions.isotope_shares.max(axis=1, initial=0)
        has_lysine = np.array(["K" in sequence for sequence in ions.sequence], bool)
        has_tag = (ions.form != UNTAGGED) & ((ions.form != FREE_N_TERMINUS) | has_lysine)
        # Highly charged and heavy precursors give up their reporters less readily.
        ease = np.exp(0.4 * quirks(ions.sequence, "reporters") - 0.25 * (ions.charge - 2))
        self._reporter_yield = has_tag * np.minimum(_MS2_REPORTER_YIELD * ease, 0.5)

    def __iter__(self) -> Iterator[tuple[Scan, ScanTruth]]:
        instrument = self._instrument
        for faims_cv in itertools.cycle(self._spec.voltages):
            if instrument.rt_min >= self._spec.duration_min:
                return
            peaks = self._beam.survey(instrument.column_min, faims_cv, instrument.spray())
            survey = survey_scan(instrument, peaks, faims_cv)
            yield survey, scan_truth(instrument, survey.header)
            for ion in self._choose(survey):
                if instrument.rt_min < self._spec.duration_min:
                    yield from self._fragment(ion, survey.header)

    def _choose(self, survey: Scan) -> list[int]:
        """The tallest multiply charged precursors that have not been fragmented lately."""
        table, eluting, now_min = self._ions, self._beam.eluting, self._instrument.rt_min
        height = self._beam.eluting_flux * self._tallest_share[eluting]
        height *= self._instrument.rng.lognormal(0, 0.1, len(height))
        noise = 0.0 if survey.noise is None else float(survey.noise[0])
        mz = table.mz[eluting]
        fit = (height > max(_SELECTION_FLUX, _SELECTION_SN * noise)) & (table.charge[eluting] > 1)
        fit &= (mz > SURVEY.low_mz) & (mz < SURVEY.high_mz)

        excluded = self._excluded[survey.header.faims_cv]
        excluded[:] = [entry for entry in excluded if entry[1] > now_min]
        barred = np.sort([entry[0] for entry in excluded] + [np.inf])
        rows = np.flatnonzero(fit)
        margin = mz * _EXCLUSION_PPM * 1e-6
        rows = rows[barred[np.searchsorted(barred, (mz - margin)[rows])] >= (mz + margin)[rows]]

        chosen: dict[int, float] = {}
        for row in rows[np.argsort(-height[rows])]:
            row_mz, row_margin = float(mz[row]), float(margin[row])
            if all(abs(row_mz - other) > row_margin for other in chosen.values()):
                chosen[eluting.start + int(row)] = row_mz
                if len(chosen) == self._spec.top_n:
                    break
        excluded += [(chosen_mz, now_min + self._spec.exclusion_s / 60) for chosen_mz in chosen.values()]
        return list(chosen)

    def _select(self, ion: int, survey: ScanHeader) -> tuple[Precursor, float]:
        """The precursor as the instrument reports it, and the true centre of its window."""
        rng, charge = self._instrument.rng, int(self._ions.charge[ion])
        tallest = int(self._ions.isotope_shares[ion].argmax())
        mz = float(self._ions.mz[ion])
        centre_mz = mz + tallest * CARBON_13 / charge
        if tallest and rng.random() < _WRONG_ISOTOPE_SHARE:
            mz += CARBON_13 / charge
        error = 1 + 1e-6 * (self._instrument.mass_error_ppm + rng.normal(0, _PRECURSOR_SD_PPM))
        return self._ms2.isolate(mz * error, centre_mz * error, charge, survey), centre_mz

    def _fragment(self, ion: int, survey: ScanHeader) -> Iterator[tuple[Scan, ScanTruth]]:
        instrument, stage = self._instrument, self._ms2
        precursor, centre_mz = self._select(ion, survey)
        spray = instrument.spray()
        isolated = self._beam.isolate(centre_mz, stage.isolation_width_mz, instrument.column_min, spray)
        products = self._beam.collide(instrument.rng, isolated, centre_mz, stage.activation == "cid")
        fill = instrument.fill(stage, isolated.total_flux)

        parts, reporter_flux = [products.peaks], None
        if stage.activation == "hcd":
            flux = np.append(isolated.flux, isolated.background_flux) * FRAGMENT_TRANSMISSION
            survivor = np.array([[centre_mz], [_SURVIVING_PRECURSOR * flux.sum()], [precursor.charge]])
            parts.append(Peaks(*survivor))
            if self._reporters:
                reporter_flux = flux * np.append(self._reporter_yield[isolated.ions], _MS2_REPORTER_YIELD)
                parts += self._reporter_peaks(self._reporters, isolated, reporter_flux, fill)
        scan = instrument.read(stage, fill, Peaks.join(parts), (precursor,), survey.faims_cv)
        yield scan, self._truth(scan, ion, isolated, reporter_flux)

        notches_mz = _choose_notches(scan, centre_mz, self._ms3) if self._ms3 else []
        if self._ms3 and self._reporters and notches_mz:
            caught = _in_notches(products, notches_mz, self._ms3.isolation_width_mz) * products.peaks.flux
            caught *= _NOTCH_TRANSMISSION
            fill = instrument.fill(self._ms3, float(caught.sum()))
            released = _MS3_REPORTER_YIELD * caught * products.tagged / products.peaks.charge
            reporter_flux = np.bincount(products.source, released, len(isolated.ions) + 1).astype(float)
            parts = self._reporter_peaks(self._reporters, isolated, reporter_flux, fill)
            notches = [self._ms3.isolate(mz, mz, None, scan.header) for mz in notches_mz]
            scan = instrument.read(self._ms3, fill, Peaks.join(parts), (*notches, precursor), survey.faims_cv)
            yield scan, self._truth(scan, ion, isolated, reporter_flux)

    def _reporter_peaks(
        self, reporters: Reporters, isolated: Isolated, flux: Floats, fill: Fill
    ) -> list[Peaks]:
        """Reporters and the whole tag. `flux` has an entry for each isolated ion, then the background's."""
        by_tag = (
            flux[:-1] @ self._ions.channel_shares[isolated.ions] + flux[-1] * self._beam.background_shares
        )
        landed = by_tag @ reporters.spread
        fusing = min(
            [COALESCENCE_IONS, *self._instrument.faults.sizes("coalescence", self._instrument.rt_min)]
        )
        return [
            Peaks.singly_charged(reporters.positions(landed * fill.seconds, fusing), landed),
            Peaks.singly_charged(np.array([reporters.tag_mass + PROTON]), np.array([0.15 * by_tag.sum()])),
        ]

    def _truth(self, scan: Scan, ion: int, isolated: Isolated, reporter_flux: Floats | None) -> ScanTruth:
        own, total = isolated.ions == ion, max(isolated.total_flux, 1e-12)
        protein = int(self._ions.protein[ion])
        others = [other for other in isolated.ions[: isolated.n_fragmented].tolist() if other != ion]
        truth = scan_truth(self._instrument, scan.header)._replace(
            peptide=self._beam.peptide(ion),
            charge=int(self._ions.charge[ion]),
            protein=self._proteins[protein],
            in_fasta=protein < self._n_known,
            purity=float(isolated.flux[own].sum()) / total,
            co_isolated=tuple(map(self._beam.peptide, others)),
        )
        if reporter_flux is None:
            return truth
        return truth._replace(
            reporter_purity=float(reporter_flux[:-1][own].sum() / max(reporter_flux.sum(), 1e-12)),
            channel_shares=tuple(self._ions.channel_shares[ion].tolist()),
        )


def _choose_notches(ms2: Scan, precursor_mz: float, stage: Stage) -> list[float]:
    """The tallest fragments as measured, whichever peptide they came from."""
    offset = ms2.mz - precursor_mz
    fit = (ms2.mz > _NOTCH_RANGE_MZ[0]) & (ms2.mz < _NOTCH_RANGE_MZ[1])
    fit &= (offset < _NOTCH_CLEARANCE_MZ[0]) | (offset > _NOTCH_CLEARANCE_MZ[1])
    notches: list[float] = []
    for mz in ms2.mz[fit][np.argsort(-ms2.intensity[fit], kind="stable")].tolist():
        if all(abs(mz - other) > stage.isolation_width_mz for other in notches):
            notches.append(mz)
            if len(notches) == _NOTCHES:
                break
    return notches


def _in_notches(products: Products, notches_mz: list[float], width_mz: float) -> NDArray[np.bool_]:
    return np.abs(products.peaks.mz[:, None] - notches_mz).min(axis=1) <= width_mz / 2
