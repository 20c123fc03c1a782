"""Taking a cohort's injections one by one. The daemon does this, and it needs no daemon."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from mzpilot.domain.cohort_findings import InjectionFindings
from mzpilot.domain.findings import RunFindings
from mzpilot.domain.observations import Observations
from mzpilot.errors import UserError
from mzpilot.formats.files import file_stamp
from mzpilot.formats.injection_sheet import InjectionSheet, read_injection_sheet
from mzpilot.transitions.labels import light_form
from mzpilot.transitions.plan import STANDARD
from mzpilot.workflows.inputs import Inputs
from mzpilot.workflows.targeted.cells import Injection
from mzpilot.workflows.targeted.cohort_state import CohortState
from mzpilot.workflows.targeted.mass_offset import MassOffset, mass_offset
from mzpilot.workflows.targeted.measuring import Measured, cells_of, measure, observations_of
from mzpilot.workflows.targeted.record import CohortRecord
from mzpilot.workflows.targeted.traces import Channel, Monitored, Precursor, precursors_of, schedule_of
from mzpilot.workflows.targeted.versions import Method, method_used

_OPEN_WINDOW_MIN = 0.2
_ENOUGH_SIGHTINGS = 5
# Of the checks on any run, those that hold for a scheduled one, whose signal comes and goes with its windows.
_GENERAL_ALERTS = ("incomplete", "lost-scans", "rejected-scans")


@dataclass(frozen=True)
class Arrival:
    """An injection as it came."""

    general: RunFindings  # as for any run
    channels: Sequence[Channel]
    started_s: float  # sets the run order
    sent_as: str | None = None  # the sender's name, if another run had it

    @property
    def run(self) -> str:
        return self.general.name


@dataclass(frozen=True)
class Analysed:
    arrival: Arrival
    injection: Injection
    measured: list[Measured]
    state: CohortState  # with this injection

    @property
    def _row(self) -> int:
        return self.state.record.row_of(self.arrival.run)

    @property
    def findings(self) -> InjectionFindings:
        return self.state.injections[self._row]

    @property
    def run_findings(self) -> RunFindings:
        """The findings that any run has, with this injection's verdict in place of a discovery run's."""
        judged = self.state.record.judged[self._row]
        return msgspec.structs.replace(
            self.arrival.general,
            verdict=judged.findings.verdict,
            headline=judged.findings.headline,
            alerts=judged.alerts,
            checked=judged.checked,
            not_checked=list(judged.why_not_checked),
            why_not_checked=judged.why_not_checked,
        )

    def observations(self) -> Observations | None:
        """None where the run must not guide the assay: a blank, a copy, or one with few peaks left."""
        observations, findings = observations_of(self.arrival.run, self.measured), self.findings
        is_copy = any(alert.code == "same-measurement" for alert in self.run_findings.alerts)
        is_sparse = len(observations.sightings) < min(_ENOUGH_SIGHTINGS, findings.precursors / 2)
        return (
            None
            if findings.type == "blank" or is_copy or is_sparse or not observations.sightings
            else observations
        )


def _closed(precursors: list[Precursor], now_min: float) -> list[Precursor]:
    """Those that have all their traces, and are no longer being monitored."""

    def is_closed(precursor: Precursor) -> bool:
        forms = *precursor.light.values(), *precursor.heavy.values()
        return all(
            form.trace and (len(form.trace.rt_min) > 1 and form.trace.rt_min[-1] < now_min - _OPEN_WINDOW_MIN)
            for form in forms
        )

    return list(filter(is_closed, precursors))


class CohortKeeper:
    """`state` is the cohort so far. Runs are matched to the versions under `methods/history` in `out`."""

    def __init__(self, out: Path, inputs: Inputs) -> None:
        self._history, self._settings = out / "methods" / "history", inputs.settings
        self.state = CohortState(
            CohortRecord(self._settings.cohort, inputs.injections or InjectionSheet()), inputs.panel
        )
        self._sheet_stamp: tuple[int, int] | None = None
        self._scouts: dict[str, str] = {}  # the run that first scouted each peptide

    def restore(self, injections: list[Injection]) -> None:
        """Take back injections that were stored."""
        for scout in (each for each in injections if each.is_scouting):
            self._scouts = {analyte.peptide: scout.run for analyte in scout.analytes} | self._scouts
        if members := [each for each in injections if not each.is_scouting]:
            self.state = replace(self.state, record=self.state.record.with_injections(members))

    def follow_sheet(self) -> bool:
        """Read the sample sheet again if it has been saved since. True if that changed anything."""
        before, path = self.state, self.state.record.sheet.path
        if not path or (self._sheet_stamp == file_stamp(path) and not before.sheet_problem):
            return False
        self._sheet_stamp, record, problem = file_stamp(path), before.record, ""
        try:
            sheet = read_injection_sheet(path)
            record = record if sheet == record.sheet else record.with_sheet(sheet)
        except UserError as error:
            problem = str(error)
        if record is not before.record or problem != before.sheet_problem:
            self.state = replace(before, record=record, sheet_problem=problem)
        return self.state is not before

    def _method(self, arrival: Arrival, monitored: Monitored) -> Method:
        """A run with only part of the list is scouting if it is named so, or is the first to time it."""
        record, asked = self.state.record, self._settings.assay
        likely = record.injections[-1].method_version if record.injections else 1
        is_named = "scout" in arrival.run.casefold()
        is_sample = record.injections or record.sheet.listed(arrival.run, arrival.sent_as or arrival.run)
        method = method_used(
            monitored, self._history, likely, not asked.locked_assay and (is_named or not is_sample)
        )
        if method.is_scouting and not is_named:
            peptides = {str(light_form(row.peptide)) for row in method.assay}
            is_new = 2 * sum(self._scouts.get(each, arrival.run) == arrival.run for each in peptides) > len(
                peptides
            )
            if not is_new or (
                asked.panel
                and any(row.label == "light" and STANDARD not in row.evidence for row in method.assay)
            ):
                method = method_used(monitored, self._history, likely)
        is_offer = not (asked.locked_assay or asked.panel or asked.targets)  # as a list of hits is
        return (
            Method((), None)
            if is_offer and (monitored.match(schedule_of(method.assay)) < 0).all()
            else method
        )

    def _measure(self, arrival: Arrival, is_final: bool) -> tuple[Injection, list[Measured]]:
        monitored = Monitored(arrival.channels, self._settings.cohort.match_tolerance_mz)
        method = self._method(arrival, monitored)
        precursors = precursors_of(monitored, method.assay)
        if not is_final:
            precursors = _closed(precursors, float(monitored.end_min.max()))
        measured = measure(
            precursors, self.state.record.usual_before(arrival.started_s), self._settings.cohort
        )
        analytes, cells = cells_of(measured)
        limit_ppm = self._settings.alerts.max_mass_offset_ppm
        injection = Injection(
            run=arrival.run,
            sent_as=arrival.sent_as or arrival.run,
            started_s=arrival.started_s,
            acquisition=monitored.digest(),
            is_simulated=arrival.general.is_simulated,
            method_version=method.version,
            has_list=bool(method.assay),
            is_scouting=method.is_scouting,
            alerts=[alert for alert in arrival.general.alerts if alert.code in _GENERAL_ALERTS],
            analytes=analytes,
            cells=cells.tobytes(),
            part=method.part,
            parts=method.parts,
            mass_offset=mass_offset(monitored, method.assay, limit_ppm) if is_final else MassOffset(),
        )
        return injection, measured

    def add(self, arrival: Arrival) -> Analysed:
        """Integrate, judge and score an injection. It takes the place of any earlier reading of its run."""
        injection, measured = self._measure(arrival, is_final=True)
        self.restore([injection])
        if injection.is_scouting:
            return self._apart(arrival, injection, measured, None)
        return Analysed(arrival, injection, measured, self.state)

    def preview(self, arrival: Arrival) -> Analysed | None:
        """What the windows that have closed show of a run that goes on. None before the first."""
        injection, measured = self._measure(arrival, is_final=False)
        if not measured:
            return None
        return self._apart(arrival, injection, measured, arrival.run)

    def _apart(
        self, arrival: Arrival, injection: Injection, measured: list[Measured], unfinished: str | None
    ) -> Analysed:
        """Judged without joining the cohort."""
        alone = CohortState(CohortRecord(self._settings.cohort, InjectionSheet()), None)
        state = alone if injection.is_scouting else self.state
        record = state.record.with_injections([injection], unfinished)
        return Analysed(arrival, injection, measured, replace(state, record=record))
