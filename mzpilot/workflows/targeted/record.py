"""A cohort's injections in run order, each judged by those before it."""

import bisect
import functools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import msgspec
import numpy as np

from mzpilot.domain.cohort import Cohort, Sample
from mzpilot.domain.cohort_findings import InjectionFindings
from mzpilot.domain.findings import Alert, Verdict
from mzpilot.domain.settings.cohort import CohortSettings
from mzpilot.domain.text import counted
from mzpilot.formats.cohort_samples import run_key
from mzpilot.formats.injection_sheet import InjectionSheet, guessed_sample
from mzpilot.workflows.targeted.cells import CELL, Cells, Flag, Injection, Usual, empty_cells
from mzpilot.workflows.targeted.checks import CHECKS, LIVE_CHECKS, Case, recent_rows
from mzpilot.workflows.targeted.columns import Columns
from mzpilot.workflows.targeted.parts import joined_cells, joined_sample, without_part

UNFINISHED = "still coming in"


@dataclass(frozen=True)
class Judged:
    sample: Sample  # with the reason, if it failed
    findings: InjectionFindings
    alerts: list[Alert]
    checked: list[str]
    why_not_checked: dict[str, str]
    vial: str = ""  # the `run_key` of its sample, before a second injection of it is named apart

    @functools.cached_property
    def has_clotted(self) -> bool:
        return any(alert.code == "clotting" for alert in self.alerts)


def _verdict(case: Case, alerts: list[Alert], checked: list[str], is_final: bool) -> tuple[Verdict, str]:
    if serious := [alert for alert in alerts if alert.severity != "note"]:
        more = f" ({len(serious) - 1} more)" * (len(serious) > 1)
        return "fault" if serious[0].severity == "fault" else "warning", serious[0].message + more
    if not is_final:
        return "unchecked", f"Still coming in: {counted(case.located.sum(), 'peak')} so far."
    if case.is_blank and "carry-over" not in checked:
        return "unchecked", "A blank, with no injection before it to compare with."
    found = f"Peaks for {case.located.sum()} of {counted(case.monitored.sum(), 'precursor')}."
    if not case.is_blank and {"standards", "signal"}.isdisjoint(checked):
        return "unchecked", f"{found} With no standards or earlier injections, they cannot be judged."
    found = f"Carry-over is {case.carry_over:.2%}." if case.is_blank else found
    return "ok", f"{found} No fault in {counted(len(checked), 'check')}."


def _rounded(value: float | None, digits: int) -> float | None:
    return None if value is None else round(value, digits) + 0.0  # never -0.0


def _judge(case: Case, earlier_alerts: list[Alert], is_final: bool) -> Judged:
    outcomes = {name: check(case) for name, check in CHECKS.items() if is_final or name in LIVE_CHECKS}
    checked = {name: outcome for name, outcome in outcomes.items() if isinstance(outcome, list)}
    alerts = sorted(
        [*earlier_alerts, *(each for found in checked.values() for each in found)], key=Alert.gravity
    )
    verdict, headline = _verdict(case, alerts, list(checked), is_final)
    sample = case.sample
    findings = InjectionFindings(
        order=len(case.table),
        run=case.injection.run,
        sample=sample.name,
        type=sample.type,
        batch=sample.batch,
        verdict=verdict,
        headline=headline,
        method_version=case.injection.method_version,
        precursors=int(case.monitored.sum()),
        with_peak=int(case.located.sum()),
        standards=int(case.standards.sum()),
        lost_standards=int(case.lost.sum()),
        truncated=int(case.flagged(Flag.TRUNCATED).sum()) * (not case.is_blank),
        shifted_ion_ratios=int(case.flagged(Flag.ION_RATIO).sum()) * (not case.is_blank),
        relative_signal=_rounded(case.relative_signal, 3),
        shift_min=_rounded(case.shift_min, 3),
        room_min=_rounded(case.room_min, 2),
        carry_over=_rounded(case.carry_over, 5),
        haemolysis_fold=_rounded(case.marker_fold("haemolysis"), 2),
        platelet_fold=_rounded(case.marker_fold("platelet"), 2),
        fibrinogen_fold=_rounded(case.marker_fold("clotting"), 2),
        mass_offset_ppm=case.injection.mass_offset.ppm,
    )
    fault = alerts[0].message if verdict == "fault" else ""
    failure = sample.qc_failure or fault if is_final else UNFINISHED
    reasons = {name: outcome for name, outcome in outcomes.items() if isinstance(outcome, str)}
    return Judged(replace(sample, qc_failure=failure), findings, alerts, list(checked), reasons)


@dataclass(frozen=True, eq=False)
class CohortRecord:
    """It never changes, so another thread can write its tables. A transition takes 23 bytes an injection."""

    settings: CohortSettings
    sheet: InjectionSheet
    injections: tuple[Injection, ...] = ()  # without their analytes and cells
    judged: tuple[Judged, ...] = ()
    columns: Columns = field(default_factory=Columns)
    table: Cells = field(default_factory=lambda: empty_cells(0, 0))

    def row_of(self, run: str) -> int:
        return next(row for row, each in enumerate(self.injections) if each.run == run)

    def _rows_before(self, started_s: float) -> int:
        return bisect.bisect_left(self.injections, started_s, key=lambda each: each.started_s)

    def usual_before(self, started_s: float) -> Usual:
        return Usual.of(
            self.table[recent_rows(*_kinds(self.judged[: self._rows_before(started_s)]))], self.columns
        )

    def with_injections(self, added: list[Injection], unfinished: str | None = None) -> "CohortRecord":
        """Each takes the place of any earlier reading of its run."""
        names, columns = {each.run for each in added}, self.columns
        for each in added:
            columns = columns.with_more(each.analytes)
        kept = [row for row, each in enumerate(self.injections) if each.run not in names]
        table = empty_cells(len(kept) + len(added), len(columns.analytes))
        table[: len(kept), : self.table.shape[1]] = self.table[kept]
        for row, each in enumerate(added, len(kept)):
            table[row, [columns.places[analyte] for analyte in each.analytes]] = np.frombuffer(
                each.cells, CELL
            )
        bare = [msgspec.structs.replace(each, analytes=[], cells=b"") for each in added]
        injections = [*(self.injections[row] for row in kept), *bare]
        order = sorted(range(len(injections)), key=lambda row: injections[row].started_s)
        unchanged = self.judged[: self._rows_before(min(each.started_s for each in added))]
        ordered = tuple(injections[row] for row in order)
        return CohortRecord(self.settings, self.sheet, ordered, unchanged, columns, table[order])._all_judged(
            unfinished
        )

    def with_sheet(self, sheet: InjectionSheet) -> "CohortRecord":
        return replace(self, sheet=sheet, judged=())._all_judged()

    def _all_judged(self, unfinished: str | None = None) -> "CohortRecord":
        judged = list(self.judged)
        for row in range(len(judged), len(self.injections)):
            sample, alerts = self._sample(row, judged)
            case = Case(
                self.injections[row],
                sample,
                self.table[: row + 1],
                *_kinds(judged),
                np.array([each.has_clotted for each in judged], bool),
                self.columns,
                self.settings,
            )
            found = _judge(case, alerts, is_final=case.injection.run != unfinished)
            judged.append(replace(found, vial=run_key(self._described(row).name)))
        return replace(self, judged=tuple(judged))

    def _listed(self, row: int) -> Sample | None:
        injection = self.injections[row]
        names = injection.run, injection.sent_as
        return self.sheet.listed(*names, *map(without_part, names if injection.parts > 1 else ()))

    def _described(self, row: int) -> Sample:
        """As the sheet or the run's name has it, which other injections may share."""
        injection = self.injections[row]
        sample = self._listed(row) or replace(guessed_sample(injection.sent_as), name=injection.run)
        # Without a file's ending.
        name = injection.sent_as if run_key(sample.name) == run_key(injection.sent_as) else sample.name
        return replace(sample, name=without_part(name) if injection.parts > 1 else name)

    def _awaiting(self, row: int, described: Sample, judged: list[Judged]) -> Sample | None:
        """The first earlier reading of the same sample that lacks this part of a split assay."""
        injection = self.injections[row]
        own = [
            (each.sample, earlier.part)
            for each, earlier in zip(judged, self.injections, strict=False)
            if earlier.parts == injection.parts > 1 and each.vial == run_key(described.name)
        ]
        served = {sample.name for sample, part in own if part == injection.part and not sample.qc_failure}
        return next((sample for sample, _ in own if sample.name not in served), None)

    def _sample(self, row: int, judged: list[Judged]) -> tuple[Sample, list[Alert]]:
        """What was injected, and the alerts that do not depend on its peaks."""
        injection = self.injections[row]
        sample, alerts = self._described(row), list(injection.alerts)
        if injection.is_scouting:
            sample = replace(sample, type="calibrant")
            alerts.append(
                Alert(
                    "note",
                    "scouting",
                    "A scouting run: it gives times to the list, and is no part of the cohort.",
                )
            )
        if self.sheet.path and not self._listed(row):
            message = f"{injection.run} is not in the sample sheet, and is taken for a {sample.type}."
            alerts.append(
                Alert(
                    "warning", "not-in-sheet", message, f"Add it to {self.sheet.path}, which is read again."
                )
            )
        taken = {each.sample.name for each in judged}
        if begun := self._awaiting(row, sample, judged):
            sample = replace(sample, name=begun.name, subject=begun.subject)
        elif sample.name in taken:  # injected again
            subject = sample.subject or sample.name * (sample.type == "sample")
            name = injection.run if injection.run not in taken else f"{injection.run} ({row + 1})"
            sample = replace(sample, name=name, subject=subject)
        twin = next(
            (each.run for each in self.injections[:row] if each.acquisition == injection.acquisition), None
        )
        if twin:
            message = f"It is the same measurement as {twin}, and is not counted twice."
            alerts.append(Alert("warning", "same-measurement", message, "Check the names of the files."))
            sample = replace(sample, qc_failure=message)
        return sample, alerts

    @functools.cached_property
    def _members(self) -> list[list[int]]:
        """The rows of each sample. Of a part that failed and was injected again, the last counts."""
        rows: dict[str, dict[int, int]] = {}
        for row, (each, injection) in enumerate(zip(self.judged, self.injections, strict=True)):
            rows.setdefault(each.sample.name, {})[injection.part] = row
        return [list(by_part.values()) for by_part in rows.values()]

    def unjoined(self) -> list[str]:
        """The samples that lack an injection of a split assay."""
        short = (rows[0] for rows in self._members if len(rows) < self.injections[rows[0]].parts)
        return [self.judged[row].sample.name for row in short if self.judged[row].sample.type != "blank"]

    @functools.cached_property
    def joined(self) -> Cells:
        """The table with a row for each sample of `cohort`."""
        return joined_cells(self.table, self._members)

    def concentration(self, row: int) -> float | None:
        """Of a row of `cohort`."""
        listed = self._listed(self._members[row][0])
        return self.sheet.concentrations.get(listed.name) if listed else None

    @functools.cached_property
    def cohort(self) -> Cohort:
        samples = tuple(
            joined_sample([self.judged[row].sample for row in rows], self.injections[rows[0]].parts)
            for rows in self._members
        )
        # An empty area says that there is no peak, and a blank's flags say nothing.
        bits = self.joined["flags"] & np.uint8(~(Flag.NO_PEAK | Flag.WEAK))
        bits[[each.type == "blank" for each in samples]] = 0
        words = {value: Flag(value).words for value in np.unique(bits).tolist()}
        places = zip(*(each.tolist() for each in np.nonzero(bits)), strict=True)
        flags = {place: words[value] for place, value in zip(places, bits[bits > 0].tolist(), strict=True)}
        light, heavy = (self.joined[form].astype(float) for form in ("light", "heavy"))
        return Cohort(samples, self.columns.analytes, light, heavy, flags)


def _kinds(judged: Sequence[Judged]) -> tuple[np.ndarray, np.ndarray]:
    """Each one's type, and whether it is a sample or pool that passed."""
    is_sound = [each.sample.type in ("sample", "pool") and not each.sample.qc_failure for each in judged]
    return np.array([each.sample.type for each in judged], str), np.array(is_sound, bool)
