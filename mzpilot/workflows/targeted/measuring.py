"""Integrating one injection: each precursor's peak, its flags, `peaks.tsv`, and what the assay learns."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from mzpilot.domain.cohort import Analyte
from mzpilot.domain.observations import Ion, Observations, Sighting
from mzpilot.domain.settings.cohort import CohortSettings
from mzpilot.quant.peaks import (
    MIN_SIGNAL_TO_NOISE,
    Integral,
    Peak,
    Trace,
    integrate,
    is_convincing,
    joint_signal_to_noise,
    pick_peak,
    shifted_ions,
)
from mzpilot.workflows.targeted.cells import Cells, Flag, Usual, empty_cells
from mzpilot.workflows.targeted.traces import Form, Precursor

_MIN_POINTS = 7
_BODY_FWHMS = 1.4  # either side of the apex; beyond it even a tailing peak has little area
_LOST_STANDARD_SHARE = 0.1  # of its usual area
_MIN_TIMES_TO_COMPARE = 5
_ODD_TIME_MIN, _ODD_TIME_FWHMS, _ODD_TIME_SHARE_OF_SHIFT = 0.3, 2.0, 0.6
_NO_FLAGS = Flag(0)
_DOUBTFUL = Flag.NO_PEAK | Flag.WEAK | Flag.RETENTION

Integrals = dict[Analyte, Integral]


@dataclass
class Measured:
    precursor: Precursor
    peak: Peak | None = None
    light: Integrals = field(default_factory=dict)
    heavy: Integrals = field(default_factory=dict)
    flags: Flag = _NO_FLAGS  # of all its transitions; NO_PEAK and WEAK are about the light form
    shifted: set[Analyte] = field(default_factory=set)
    usual_min: float = np.nan

    @property
    def is_located(self) -> bool:
        """Whether either form shows where the peptide elutes."""
        has_standard = bool(self.heavy) and not self.flags & Flag.LOST_STANDARD
        return self.peak is not None and (has_standard or not self.flags & (Flag.NO_PEAK | Flag.WEAK))

    def traces(self) -> list[Trace]:
        forms = *self.precursor.light.values(), *self.precursor.heavy.values()
        return [form.trace for form in forms if form.trace]

    def area(self, analyte: Analyte, is_heavy: bool) -> float:
        integral = (self.heavy if is_heavy else self.light).get(analyte)
        absence = Flag.LOST_STANDARD if is_heavy else Flag.NO_PEAK
        return integral.area if integral and integral.area > 0 and absence not in self.flags else np.nan

    def flags_of(self, analyte: Analyte) -> Flag:
        forms = self.precursor.light.get(analyte), self.precursor.heavy.get(analyte)
        if any(form and not form.trace for form in forms):
            return Flag.NOT_MONITORED
        return self.flags | Flag.ION_RATIO if analyte in self.shifted else self.flags


def _traces(forms: dict[Analyte, Form]) -> dict[Analyte, Trace]:
    return {analyte: form.trace for analyte, form in forms.items() if form.trace}


def _search(
    traces: dict[Analyte, Trace], expected_min: float | None, usual: Usual
) -> tuple[Peak | None, Integrals]:
    if not traces:
        return None, {}
    shares = usual.of_analytes(usual.shares, list(traces))
    is_known = len(shares) > 1 and np.isfinite(shares).all()
    found = pick_peak(list(traces.values()), expected_min, shares if is_known else None)
    return (found[0], dict(zip(traces, found[1], strict=True))) if found else (None, {})


def _has_standard(heavy: Integrals, usual: Usual) -> bool:
    expected = np.nansum(usual.of_analytes(usual.heavy, list(heavy)))
    area = sum(each.area for each in heavy.values())
    return (
        bool(heavy) and is_convincing(list(heavy.values())) and area >= _LOST_STANDARD_SHARE * float(expected)
    )


def _shifted(measured: Measured, usual: Usual, tolerance: float) -> set[Analyte]:
    """The light form is held to its standard's ion ratios or, with none, to those of recent injections."""
    analytes = list(measured.light)
    if measured.heavy and not measured.flags & Flag.LOST_STANDARD:
        clear = {key: each for key, each in measured.heavy.items() if each.signal_to_noise >= 10}
        reference = np.array([clear[each].area if each in clear else np.nan for each in analytes])
    else:
        reference = usual.of_analytes(usual.shares, analytes)
    is_shifted = shifted_ions(list(measured.light.values()), reference, tolerance)
    return set(itertools.compress(analytes, is_shifted))


def _measure(precursor: Precursor, usual: Usual, settings: CohortSettings) -> Measured:
    light, heavy = _traces(precursor.light), _traces(precursor.heavy)
    measured = Measured(precursor)
    measured.usual_min = float(np.fmax.reduce(usual.of_analytes(usual.apex_min, precursor.analytes)))
    expected_min = precursor.planned_min if np.isnan(measured.usual_min) else measured.usual_min
    measured.peak, measured.heavy = _search(heavy, expected_min, usual)
    is_guided = bool(measured.heavy) and is_convincing(list(measured.heavy.values()))
    if heavy and not _has_standard(measured.heavy, usual):
        measured.flags |= Flag.LOST_STANDARD
    if is_guided and measured.peak:
        measured.light = {key: integrate(trace, measured.peak) for key, trace in light.items()}
        if light and joint_signal_to_noise(list(measured.light.values())) < MIN_SIGNAL_TO_NOISE:
            measured.flags |= Flag.NO_PEAK
    else:
        measured.peak, measured.light = _search(light, expected_min, usual)
        measured.heavy = {
            key: integrate(trace, measured.peak) for key, trace in heavy.items() if measured.peak
        }
        if not measured.peak:
            measured.flags |= Flag.NO_PEAK
        elif not is_convincing(list(measured.light.values())):
            measured.flags |= Flag.WEAK
    if measured.peak and measured.is_located:
        if measured.peak.is_truncated:
            measured.flags |= Flag.TRUNCATED
        if max(each.points for each in (*measured.light.values(), *measured.heavy.values())) < _MIN_POINTS:
            measured.flags |= Flag.FEW_POINTS
    if measured.light and not measured.flags & (_DOUBTFUL | Flag.TRUNCATED):
        measured.shifted = _shifted(measured, usual, settings.max_ion_ratio_change)
    return measured


def _flag_odd_times(all_measured: Sequence[Measured]) -> None:
    """A peak that did not move with the others may be another compound, unless a standard vouches for it."""
    timed = [
        (each, each.peak) for each in all_measured if each.peak and each.is_located and each.usual_min > 0
    ]
    if len(timed) < _MIN_TIMES_TO_COMPARE:
        return
    shift_min = float(np.median([peak.apex_min - each.usual_min for each, peak in timed]))
    for each, peak in timed:
        allowed_min = max(
            _ODD_TIME_MIN, _ODD_TIME_FWHMS * peak.fwhm_min, _ODD_TIME_SHARE_OF_SHIFT * abs(shift_min)
        )
        is_vouched = each.heavy and not each.flags & Flag.LOST_STANDARD
        if abs(peak.apex_min - each.usual_min - shift_min) > allowed_min and not is_vouched:
            each.flags |= Flag.RETENTION


def measure(precursors: Sequence[Precursor], usual: Usual, settings: CohortSettings) -> list[Measured]:
    measured = [_measure(precursor, usual, settings) for precursor in precursors]
    _flag_odd_times(measured)
    return measured


def _times_min(peak: Peak, traces: list[Trace]) -> tuple[float, ...]:
    """The apex, and how far the peak can move either way before its window cuts it."""
    reach_min = _BODY_FWHMS * peak.fwhm_min
    before = max(peak.start_min, peak.apex_min - reach_min) - max(trace.rt_min[0] for trace in traces)
    after = min(trace.rt_min[-1] for trace in traces) - min(peak.end_min, peak.apex_min + reach_min)
    return peak.apex_min, max(before, 0), max(after, 0)


def cells_of(all_measured: Sequence[Measured]) -> tuple[list[Analyte], Cells]:
    analytes, rows = [], []
    for each in all_measured:
        times = _times_min(each.peak, each.traces()) if each.peak and each.is_located else (np.nan,) * 3
        for analyte in each.precursor.analytes:
            light = np.nan if each.flags & Flag.WEAK else each.area(analyte, False)
            has_standard = analyte in each.precursor.heavy
            analytes.append(analyte)
            rows.append((light, each.area(analyte, True), *times, each.flags_of(analyte), True, has_standard))
    cells = empty_cells(len(rows))
    cells[:] = rows
    return analytes, cells


_PEAK_COLUMNS = {
    **{"protein": str, "peptide": str, "label": str, "precursor_charge": int, "fragment": str},
    **{"product_charge": int, "precursor_mz": float, "product_mz": float},
    **dict.fromkeys(("rt_min", "area", "height", "start_min", "end_min", "fwhm_s"), float),
    **{"points": int, "signal_to_noise": float, "light_heavy_ratio": float, "flags": str},
}


def _peak_row(each: Measured, analyte: Analyte, form: Form, is_heavy: bool) -> tuple[object, ...]:
    area, flags = each.area(analyte, is_heavy), each.flags_of(analyte)
    figures: tuple[float | None, ...] = (None,) * 9
    if is_heavy:
        flags &= ~(Flag.NO_PEAK | Flag.WEAK | Flag.ION_RATIO)
    if each.peak and area > 0:
        own, peak = (each.heavy if is_heavy else each.light)[analyte], each.peak
        apex_min = own.apex_min if own.signal_to_noise >= MIN_SIGNAL_TO_NOISE else peak.apex_min
        shape = peak.start_min, peak.end_min, 60 * peak.fwhm_min, own.points, own.signal_to_noise
        figures = apex_min, area, own.height, *shape, each.area(analyte, False) / each.area(analyte, True)
    elif not (is_heavy and flags & Flag.LOST_STANDARD):
        flags = flags & ~Flag.WEAK | Flag.NO_PEAK
    names = analyte.protein, form.peptide, "heavy" if is_heavy else "light", analyte.precursor_charge
    ion = analyte.fragment, analyte.product_charge, form.precursor_mz, form.product_mz
    return *names, *ion, *figures, ";".join(flags.words)


def peak_table(all_measured: Sequence[Measured]) -> pl.DataFrame:
    """The table of `peaks.tsv`: a row a trace."""
    rows = [
        _peak_row(each, analyte, form, forms is each.precursor.heavy)
        for each in all_measured
        for forms in (each.precursor.light, each.precursor.heavy)
        for analyte, form in forms.items()
        if form.trace
    ]
    return pl.DataFrame(rows, _PEAK_COLUMNS, orient="row").with_columns(
        pl.col("precursor_mz", "product_mz").round(6),
        pl.col("rt_min", "start_min", "end_min").round(4),
        pl.col("fwhm_s", "signal_to_noise").round(1),
        pl.col("area", "height", "light_heavy_ratio").round_sig_figs(6),
    )


def observations_of(run: str, all_measured: Sequence[Measured]) -> Observations:
    """Times, ion ratios and interference, for the assay's refresh. A cut peak still shows where to look."""
    sightings = []
    for each in all_measured:
        first = each.precursor.analytes[0]
        if not (each.peak and each.is_located and first.peptide) or each.flags & Flag.RETENTION:
            continue
        is_heavy = bool(each.heavy) and not each.flags & Flag.LOST_STANDARD
        ions = {key: Ion.named(key.fragment, key.product_charge or 1) for key in each.precursor.analytes}
        areas = [(ion, each.area(key, is_heavy)) for key, ion in ions.items() if ion]
        fragments = tuple((ion, round(area, 1)) for ion, area in areas if area > 0)
        interfered = tuple(ion for key, ion in ions.items() if ion and key in each.shifted)
        signal, rt_min = sum(area for _, area in fragments) or 1.0, round(each.peak.apex_min, 4)
        sightings.append(
            Sighting(first.peptide, first.precursor_charge, rt_min, signal, fragments, interfered)
        )
    return Observations(run, tuple(sightings), is_targeted=True)
