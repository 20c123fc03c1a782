"""Judging one injection by itself and by those before it. A check gives alerts, or why it cannot tell."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mzpilot.domain.cohort import Sample
from mzpilot.domain.findings import Alert, Severity
from mzpilot.domain.settings.cohort import CohortSettings
from mzpilot.models.panel.levels import Floats, median
from mzpilot.workflows.targeted.cells import Cells, Flag, Injection, Usual, levels
from mzpilot.workflows.targeted.columns import Columns, Mask

Rows = NDArray[np.intp]
Outcome = list[Alert] | str | None  # None if the check does not apply

RECENT_INJECTIONS = 20
_MANY = 0.2  # of the precursors: no longer a few bad peptides, but a bad injection
_SOME = 0.1
_WEAK_SIGNAL, _FAILED_SIGNAL = 1 / 3, 0.1
_USUALLY_SEEN = 0.8
_MIN_EARLIER, _MIN_FOR_MARKERS, _MARKER_REFERENCES = 2, 5, 100
_MIN_FOR_TREND, _TREND_INJECTIONS, _LEAST_ROOM_MIN = 6, 12, 0.05
_NO_BLANK_SHARE = 0.3
_LOAD = "Load the current list from the methods folder."
_NO_HISTORY = "it needs earlier injections of the same transitions"


def _median(values: Floats) -> float | None:
    middle = float(median(values.astype(float)))
    return None if np.isnan(middle) else middle


@dataclass(frozen=True)
class Case:
    """One injection, with those before it."""

    injection: Injection
    sample: Sample
    table: Cells  # up to and including its own row
    types: NDArray[np.str_]  # of the earlier rows
    is_sound: Mask  # of the earlier rows: samples and pools with no fault
    has_clotted: Mask  # of the earlier rows
    columns: Columns
    settings: CohortSettings

    @property
    def cells(self) -> Cells:
        return self.table[-1]

    @property
    def is_blank(self) -> bool:
        return self.sample.type == "blank"

    @functools.cached_property
    def recent(self) -> Rows:
        return recent_rows(self.types, self.is_sound)

    @functools.cached_property
    def usual(self) -> Usual:
        return Usual.of(self.table[self.recent], self.columns)

    def flagged(self, flag: Flag) -> Mask:
        return self.columns.any(self.cells["is_listed"] & (self.cells["flags"] & flag > 0))

    @functools.cached_property
    def monitored(self) -> Mask:
        return self.columns.any(self.cells["flags"] & Flag.NOT_MONITORED == 0)

    @functools.cached_property
    def located(self) -> Mask:
        return self.columns.any(np.isfinite(self.cells["apex_min"]))

    @functools.cached_property
    def standards(self) -> Mask:
        """A blank need have none."""
        listed = self.columns.any(self.cells["has_standard"] | self.columns.is_standard)
        return listed & self.monitored & (not self.is_blank)

    @functools.cached_property
    def lost(self) -> Mask:
        return self.standards & (self.flagged(Flag.LOST_STANDARD) | ~self.located)

    @functools.cached_property
    def relative_signal(self) -> float | None:
        form = "heavy" if self.cells["has_standard"].any() else "light"
        if self.is_blank or (form == "light" and self.sample.type == "calibrant"):
            return None
        is_compared = np.isfinite(getattr(self.usual, form)) & self.monitored[self.columns.precursor]
        return _median((np.nan_to_num(self.cells[form]) / getattr(self.usual, form))[is_compared])

    @functools.cached_property
    def shift_min(self) -> float | None:
        # Each transition's first sound injection, which differs between the parts of a split assay.
        first = (self.table["is_listed"] & np.append(self.is_sound, True)[:, None]).argmax(axis=0)
        reference = self.table["apex_min"][first, np.arange(len(first))]
        return None if self.is_blank else _median(self.cells["apex_min"] - reference)

    @functools.cached_property
    def room_min(self) -> float | None:
        least = float(np.fmin.reduce(np.fmin(self.cells["room_before_min"], self.cells["room_after_min"])))
        return None if self.is_blank or np.isnan(least) else least

    @functools.cached_property
    def _source(self) -> Floats:
        """For a blank, each precursor's area in the last injection that was no blank; else NaN."""
        rows = self.table[np.flatnonzero(self.types != "blank")[-1:] if self.is_blank else []]
        whole = np.where(rows["flags"] & (Flag.TRUNCATED | Flag.LOST_STANDARD), np.nan, rows["light"])
        areas = self.columns.sums(np.nansum(whole, axis=0)) * self.monitored
        return np.where(areas > 0, areas, np.nan)

    @functools.cached_property
    def carried(self) -> Floats:
        """By precursor, a blank's area as a share of that before it."""
        return self.columns.sums(self.cells["light"]) / self._source

    @property
    def carry_over(self) -> float | None:
        """Of the summed areas, since what a weak peptide carries over is lost in the noise."""
        total = float(np.nansum(self._source))
        return float(np.nansum(self.carried * self._source)) / total if total else None

    def marker_fold(self, kind: str) -> float | None:
        """The markers' level over that of earlier samples, in which a gap counts as half their least."""
        # A batch of clotted samples must not come to pass for the usual.
        is_reference = self.is_sound & ~self.has_clotted if kind == "clotting" else self.is_sound
        rows, chosen = np.flatnonzero(is_reference)[-_MARKER_REFERENCES:], self.columns.marker == kind
        if self.sample.type != "sample" or len(rows) < _MIN_FOR_MARKERS or not chosen.any():
            return None
        cells = self.table[np.ix_(rows, np.flatnonzero(chosen))]
        earlier = levels(cells)
        usual = median(np.where(np.isnan(earlier) & cells["is_listed"], np.fmin.reduce(earlier) / 2, earlier))
        usual[cells["is_listed"].sum(axis=0) < _MIN_FOR_MARKERS] = np.nan
        flags = self.cells["flags"][chosen] & np.uint8(~Flag.FEW_POINTS)
        is_absent = flags == Flag.NO_PEAK
        if kind == "clotting":  # it is lost and not gained, which shows only where it is usually plain
            usual[np.isfinite(earlier).sum(axis=0) < _USUALLY_SEEN * cells["is_listed"].sum(axis=0)] = np.nan
            is_absent |= flags == Flag.WEAK
        own = np.where(is_absent, 0, levels(self.cells[chosen]))
        return _median(own / usual)

    def tally(self, chosen: Mask, among: Mask, what: str) -> str:
        return f"{chosen.sum()} of {among.sum()} {what}: {self.columns.named(chosen)}."


def recent_rows(types: NDArray[np.str_], is_sound: Mask) -> Rows:
    """The sound ones among the last injections. After a lasting change, these start afresh."""
    rows = np.flatnonzero((types == "sample") | (types == "pool"))[-RECENT_INJECTIONS:]
    return rows[is_sound[rows]]


def _transitions(case: Case) -> Outcome:
    if not case.injection.has_list:
        return "there is no assay to match them to (--assay)"
    listed = case.cells["is_listed"] & [bool(each.peptide) for each in case.columns.analytes]
    absent = listed & (case.cells["flags"] & Flag.NOT_MONITORED > 0)
    if not absent.any():
        message = "The run's windows are those of no version of the list."
        return (
            []
            if case.injection.method_version or case.injection.is_scouting
            else [Alert("note", "unknown-version", message)]
        )
    message = (
        f"{absent.sum()} of the assay's {listed.sum()} transitions were not monitored, "
        f"in {case.columns.named(case.columns.any(absent))}."
    )
    severity: Severity = "fault" if absent.sum() > 0.5 * listed.sum() else "warning"
    return [Alert(severity, "wrong-method", message, "Check which method the sequence uses.")]


def _standards(case: Case) -> Outcome:
    if not case.standards.any():
        return None if case.is_blank else "no heavy or retention standard is known in this run"
    if not case.lost.any():
        return []
    severity: Severity = "fault" if case.lost.sum() > _MANY * case.standards.sum() else "warning"
    message = case.tally(case.lost, case.standards, "standards are lost")
    action = "Check the spike-in, the spray and the windows at those times." + " Inject it again." * (
        severity == "fault"
    )
    return [Alert(severity, "lost-standards", message, action)]


def _peaks(case: Case) -> Outcome:
    if case.is_blank or (case.sample.type == "calibrant" and not case.standards.any()):
        return None
    action = "Check the vial, the needle and the spray. If it is a blank, say so in the sample sheet."
    if not case.columns.any(np.isfinite(case.cells["light"])).any() and case.sample.type != "calibrant":
        message = (
            "Only the standards have peaks." if case.located.any() else "No peak stands clear of the noise."
        )
        return [Alert("warning" if case.located.any() else "fault", "no-peaks", message, action)]
    if len(case.recent) < _MIN_EARLIER or case.sample.type == "calibrant":
        return []
    expected = case.columns.any(case.usual.seen_share >= _USUALLY_SEEN) & case.monitored
    gone = expected & ~case.columns.any(np.isfinite(case.cells["light"]))
    if gone.sum() <= max(_SOME * expected.sum(), 1):
        return []
    severity: Severity = "fault" if gone.sum() > 0.5 * expected.sum() else "warning"
    return [Alert(severity, "missing-peaks", case.tally(gone, expected, "usual peaks are missing"), action)]


def _signal(case: Case) -> Outcome:
    share = case.relative_signal
    if share is None:
        return None if case.sample.type in ("blank", "calibrant") else _NO_HISTORY
    if share >= _WEAK_SIGNAL:
        return []
    message = f"The signal is {share:.0%} of that in recent injections."
    severity: Severity = "fault" if share < _FAILED_SIGNAL else "warning"
    return [Alert(severity, "weak-signal", message, "Check the injected volume, the spray and the source.")]


def _whole_peaks(case: Case) -> Outcome:
    if case.is_blank:
        return None
    cut, sparse, odd = map(case.flagged, (Flag.TRUNCATED, Flag.FEW_POINTS, Flag.RETENTION))
    alerts = []
    if cut.any():
        # A light/heavy ratio survives a cut, and a bare area does not.
        is_bare = cut & ~case.columns.any(case.cells["has_standard"])
        severity: Severity = "fault" if is_bare.sum() > _MANY * case.located.sum() else "warning"
        message = case.tally(cut, case.located, "peaks are cut by the edge of their window")
        alerts.append(
            Alert(severity, "truncated", message, _LOAD if case.injection.has_list else "Move the windows.")
        )
    if odd.any():
        message = case.tally(
            odd, case.located, "peaks did not move with the others, and may be other compounds"
        )
        alerts.append(Alert(_by_share(odd, case), "odd-retention", message, "Look at them in the report."))
    if sparse.sum() > _MANY * case.located.sum():
        message = case.tally(sparse, case.located, "peaks have under 7 points")
        alerts.append(Alert("warning", "few-points", message, "Shorten the cycle, or narrow the windows."))
    return alerts


def _by_share(chosen: Mask, case: Case) -> Severity:
    return "warning" if chosen.sum() > _SOME * case.located.sum() else "note"


def _ion_ratios(case: Case) -> Outcome:
    if case.is_blank:
        return None
    if not case.cells["has_standard"].any() and np.isnan(case.usual.shares[case.cells["is_listed"]]).all():
        return "it needs heavy standards, or three earlier injections"
    shifted = case.flagged(Flag.ION_RATIO)
    message = case.tally(shifted, case.located, "precursors have a shifted ion ratio")
    action = "Something else shares a transition. The flags in peaks.tsv say which."
    return [Alert(_by_share(shifted, case), "ion-ratio", message, action)] if shifted.any() else []


def _drift_min(case: Case) -> Floats:
    """By analyte, minutes an injection: the slope between the medians of the earlier and later half."""
    rows = np.append(case.recent, len(case.table) - 1)[-_TREND_INJECTIONS:]
    if len(rows) < _MIN_FOR_TREND:
        return np.zeros(len(case.cells))
    times, half = case.table["apex_min"][rows].astype(float), len(rows) // 2
    slopes = (median(times[half:]) - median(times[:half])) / (np.median(rows[half:]) - np.median(rows[:half]))
    # Where a step has been and gone, the latest injections show it.
    since = (times[-1] - median(times[half:])) / (rows[-1] - np.median(rows[half:]))
    return np.nan_to_num(slopes) * (np.nansum(since * slopes) > 0.25 * np.nansum(slopes**2))


def _drift(case: Case) -> Outcome:
    if case.is_blank or not case.located.any():
        return None
    slopes, before, after = _drift_min(case), case.cells["room_before_min"], case.cells["room_after_min"]
    ahead_min = slopes * case.settings.drift_notice_injections
    will_leave = (
        np.fmin(before + np.minimum(ahead_min, 0), after - np.maximum(ahead_min, 0)) < _LEAST_ROOM_MIN
    )
    at_risk = case.columns.any(will_leave) & ~case.flagged(Flag.TRUNCATED | Flag.RETENTION)
    if not at_risk.any():
        return []
    chosen = will_leave & at_risk[case.columns.precursor] & (slopes != 0)
    action = _LOAD if case.injection.has_list else "Move or widen the windows."
    if not chosen.any():
        message = case.tally(at_risk, case.located, "peaks are at the edge of their window")
        return [Alert("warning" if case.injection.has_list else "note", "drift", message, action)]
    left = int((np.where(slopes > 0, after, before)[chosen] / np.abs(slopes[chosen])).min())
    when = f"in about {left} injections" if left > 1 else "now"
    message = (
        f"Peaks start to leave the loaded windows {when}: times drift by {np.median(slopes[chosen]):+.3f} "
        f"min an injection. {case.tally(at_risk, case.located, 'are at risk')}"
    )
    return [Alert("warning", "drift", message, action, confidence="likely")]


def _carry_over(case: Case) -> Outcome:
    if not case.is_blank:
        return None
    if case.carry_over is None:
        return "no earlier injection has peaks to carry over"
    if (_median(case.carried) or 0) > _NO_BLANK_SHARE:
        message = f"This blank has {case.carry_over:.0%} of the signal of the injection before."
        return [Alert("fault", "not-blank", message, "Check the sample sheet and the order of the vials.")]
    high = case.carried > case.settings.max_carry_over
    if not high.any():
        return []
    limit, worst = case.settings.max_carry_over, case.carried[high].max()
    what = f"precursors carry over by more than {limit:.1%}, up to {worst:.1%}"
    message = case.tally(high, np.isfinite(case.carried), what)
    return [Alert("warning", "carry-over", message, "Lengthen the needle and column washes.")]


def _pool(case: Case) -> Outcome:
    if case.sample.type != "pool":
        return None
    rows = np.flatnonzero(case.is_sound & (case.types == "pool"))[-RECENT_INJECTIONS:]
    changes = np.log(levels(case.cells) / median(levels(case.table[rows])))
    if len(rows) < _MIN_EARLIER or np.isnan(changes).all():
        return "it needs two earlier pools"
    off = float(np.expm1(median(np.abs(changes))))
    if off <= 2 * case.settings.max_pool_cv:
        return []
    message = f"The typical transition of this pool is {off:.0%} away from that of earlier pools."
    return [Alert("warning", "odd-pool", message, "Check that it is the same material, prepared alike.")]


def _markers(kind: str, cells: str, action: str) -> Callable[[Case], Outcome]:
    def check(case: Case) -> Outcome:
        if case.sample.type != "sample":
            return None
        if not (case.cells["is_listed"] & (case.columns.marker == kind)).any():
            return f"the assay has no {cells} protein"
        fold = case.marker_fold(kind)
        if fold is None:
            return f"it needs {_MIN_FOR_MARKERS} earlier samples"
        message = f"{cells.capitalize()} proteins are at {fold:.1f} times their level in earlier samples."
        return [Alert("warning", kind, message, action)] if fold > case.settings.max_marker_fold else []

    return check


def _clotting(case: Case) -> Outcome:
    if case.sample.type != "sample":
        return None
    is_marker = case.cells["is_listed"] & (case.columns.marker == "clotting")
    if not is_marker.any():
        return "the assay has no fibrinogen"
    fold = case.marker_fold("clotting")
    if fold is None:
        return f"it needs sound traces, and {_MIN_FOR_MARKERS} earlier samples with fibrinogen (not serum)"
    # Without standards, a weak injection lowers fibrinogen with all else.
    others = 1.0 if case.cells["has_standard"][is_marker].all() else min(case.relative_signal or 0, 1)
    if fold * case.settings.max_marker_fold >= others:
        return []
    message = f"Fibrinogen is at {fold:.0%} of its level in earlier samples."
    action = "The sample has clotted, or is serum. Consider leaving it out."
    return [Alert("warning", "clotting", message, action, confidence="likely")]


def _mass_accuracy(case: Case) -> Outcome:
    offset = case.injection.mass_offset
    if offset.ppm is None:
        return None if case.is_blank else offset.why_unknown
    if abs(offset.ppm) <= offset.limit_ppm:
        return []
    message = f"Masses read off: fragments {offset.ppm:+.1f} ppm."
    action = (
        "Calibrate, and check the lock mass. Traces do not follow the offset, so a large one loses peaks."
    )
    return [Alert("warning", "mass-offset", message, action, evidence=f"{offset.precursors} precursors")]


# Causes come before their effects, so that the first of the gravest alerts makes the best headline.
CHECKS: dict[str, Callable[[Case], Outcome]] = {
    "transitions": _transitions,
    "mass accuracy": _mass_accuracy,
    "standards": _standards,
    "peaks": _peaks,
    "signal": _signal,
    "whole peaks": _whole_peaks,
    "drift": _drift,
    "ion ratios": _ion_ratios,
    "carry-over": _carry_over,
    "pool": _pool,
    "haemolysis": _markers("haemolysis", "red-cell", "The sample is haemolysed. Consider leaving it out."),
    "platelets": _markers(
        "platelet", "platelet", "It holds platelets, or it clotted. Consider leaving it out."
    ),
    "clotting": _clotting,
}
# While a run goes on, only what its closed windows can already show.
LIVE_CHECKS = ("standards", "whole peaks", "ion ratios")
