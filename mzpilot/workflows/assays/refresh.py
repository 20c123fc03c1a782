"""Keeping an experiment's assay right as evidence arrives."""

from collections import defaultdict, deque
from collections.abc import Iterable, Set
from pathlib import Path
from typing import Literal

import msgspec
import polars as pl

from mzpilot.domain.assay import Assay, split_injections
from mzpilot.domain.assay_state import AssayState
from mzpilot.domain.findings import Alert
from mzpilot.domain.observations import Ion, Observations
from mzpilot.domain.text import counted
from mzpilot.errors import UserError
from mzpilot.formats.observations import experiment_observations, write_observations
from mzpilot.transitions.evidence import Knowledge
from mzpilot.transitions.foreign_runs import on_one_gradient
from mzpilot.transitions.hits import hit_targets, steady_hits
from mzpilot.transitions.injections import scouting_assay
from mzpilot.transitions.labels import light_form
from mzpilot.transitions.limits import Limits, injection_loads
from mzpilot.transitions.locked import retimed
from mzpilot.transitions.lookup import isobaric
from mzpilot.transitions.plan import PREDICTED_TIME, STANDARD, Design
from mzpilot.workflows.assays.files import write_order_list, write_reasons
from mzpilot.workflows.assays.inputs import load_designer
from mzpilot.workflows.assays.lists import ListWriter
from mzpilot.workflows.assays.methods import MethodFolder
from mzpilot.workflows.inputs import Inputs

_RECENT_RUNS = 24


def _still_needed(runs: Iterable[Observations], unsaved: Set[str] = frozenset()) -> dict[str, Observations]:
    """In order, the recent runs of each kind, so that a refresh costs no more after hundreds.

    An older targeted run stays while it is the last word on a precursor, or on an ion with interference.
    """
    kept, counts = [], {True: 0, False: 0}
    later: dict[tuple[str, int | None], set[Ion]] = defaultdict(set)
    for run in sorted(runs, key=lambda run: -run.order):
        counts[run.is_targeted] += 1
        seen = {(each.peptide, each.charge): each for each in run.sightings} if run.is_targeted else {}
        is_last_word = any(
            key not in later or not later[key] >= {*each.interfered} for key, each in seen.items()
        )
        if counts[run.is_targeted] <= _RECENT_RUNS or is_last_word or run.run in unsaved:
            kept.append(run)
        for key, each in seen.items():
            later[key].update(dict(each.fragments), each.interfered)
    return {run.run: run for run in reversed(kept)}


class AssayKeeper:
    """Keeps `assay.tsv` and `methods/` in an experiment's folder. Bad inputs raise `UserError` at once."""

    def __init__(self, out: Path, inputs: Inputs) -> None:
        self._out, self._proteome, self._settings = out, inputs.proteome, inputs.settings.assay
        self._limits = Limits.of(self._settings)
        writer = ListWriter(self._limits.instrument, inputs.settings.export)
        self._methods, self._scouting_writer = MethodFolder(out, writer), writer.for_trials()
        self._runs = _still_needed(experiment_observations(out))
        self._knowledge, self._off_gradient = Knowledge([]), list[str]()
        self._is_known = False
        self._arrivals: deque[tuple[str, Observations | None, bool]] = deque()
        self._unsaved: set[str] = set()
        self._accompanied: Assay | None = None
        self._choices = {"run_length_min": self._settings.run_length_min}  # for a locked assay's lists
        self.locked: Assay | None = None
        self.source: Literal["hits", "targets", "locked"] = "locked"
        if self._settings.locked_assay:
            self.locked, self._notes = self._read_locked(Path(self._settings.locked_assay))
            return
        assert inputs.proteome
        self._designer, self._targets, self._notes = load_designer(
            inputs.settings, inputs.proteome, inputs.targets or ()
        )
        self.source = "targets" if inputs.targets or self._settings.panel else "hits"
        if self._targets:
            self._designer.design(self._targets)  # refuses bad pins and limits before any scan is taken

    def _read_locked(self, path: Path) -> tuple[Assay, list[str]]:
        from mzpilot.export.energies import with_energies
        from mzpilot.export.read import import_assay

        imported = import_assay(path)
        ends_min = (row.rt_min + (row.window_min or 0) / 2 for row in imported.assay if row.rt_min)
        self._choices["run_length_min"] = max([self._settings.run_length_min, *ends_min])
        self._choices |= imported.choices
        assay, remarks = with_energies(imported.assay, self._limits.instrument, "auto")
        return assay, [*imported.notes, *(remark.fact for remark in remarks)]

    @property
    def assay(self) -> Assay:
        """The list as it now stands in the method files."""
        return self._methods.current or self.locked or ()

    def observe(self, observations: Observations, is_final: bool) -> None:
        """Take in a run, in place of any earlier reading of it. A final one is kept in the run's folder.

        This and `forget` may be called while another thread refreshes.
        """
        self._arrivals.append((observations.run, observations, is_final))

    def forget(self, run: str) -> None:
        """For a run that turned out to be labelled."""
        self._arrivals.append((run, None, False))

    def _take_arrivals(self) -> None:
        before = dict(self._runs)
        while self._arrivals:
            name, observations, is_final = self._arrivals.popleft()
            known = self._runs.pop(name, None)
            self._unsaved.discard(name)
            if observations:
                order = (
                    known.order if known else 1 + max((run.order for run in self._runs.values()), default=0)
                )
                self._runs[name] = msgspec.structs.replace(observations, order=order)
                self._unsaved |= {name} if is_final else set()
        if self._runs != before or not self._is_known:
            self._runs, self._is_known = _still_needed(self._runs.values(), self._unsaved), True
            runs, self._off_gradient = on_one_gradient(list(self._runs.values()), self.locked or ())
            self._knowledge = Knowledge(runs)

    def refresh(
        self, changes: pl.DataFrame | None, identified: Set[str], reason: str, is_final: bool
    ) -> tuple[AssayState, list[Alert]]:
        """A provisional list leans on the current one.

        A final one is designed afresh, so that it does not depend on the runs' order or timing. Once a
        targeted run has used a list, it leans on the last final one.
        """
        self._take_arrivals()
        settled = self._methods.settled if any(run.is_targeted for run in self._runs.values()) else ()
        previous = settled if is_final else self._methods.current
        if runs := len(self._runs):
            drift_min = self._knowledge.measured.drift_min
            reason += f" Observations from {counted(runs, 'unlabelled run')}."
            reason += f" Times drift by {drift_min:+.2f} min a run." * bool(round(drift_min, 2))
        alerts, design = [Alert("note", "method", note) for note in self._notes], None
        if self._off_gradient:
            message = f"The times of {', '.join(self._off_gradient)} are not used: that is another gradient."
            action = "If the assay's gradient has changed, run its scouting list, or start a new --out."
            alerts.append(Alert("note", "other-gradient", message, action))
        if self.locked is not None:
            assay = retimed(self.locked, self._knowledge, self._settings, previous)
            alerts += self._overload(assay)
        else:
            try:
                design = self._design(changes, identified, previous, is_final)
            except UserError as error:
                return self._state(self.assay, None), [
                    Alert("fault", "assay", f"The list is out of date. {error}")
                ]
            assay = design.assay
            alerts += [Alert("warning", "assay", warning) for warning in design.warnings]
        try:
            self._save_observations()
            self._methods.publish(assay, reason, design.list_choices if design else self._choices, is_final)
            if design and (is_final or changes is None):
                self._write_companions(design)
        except UserError as error:
            alerts.append(Alert("fault", "cannot-write", f"The method files are out of date. {error}"))
        state = self._state(assay, design)
        if state.timing == "assumed times":
            message = "The list's times rest on an assumed gradient."
            alerts.append(
                Alert("warning", "assumed-gradient", message, "Stream an unlabelled run before any sample.")
            )
        return state, alerts + [Alert("note", "method", note) for note in self._methods.notes]

    def _design(
        self, changes: pl.DataFrame | None, identified: Set[str], previous: Assay, is_final: bool
    ) -> Design:
        assert self._proteome
        hits = []
        if self.source == "hits" and changes is not None:
            listed = list(dict.fromkeys(row.protein for row in previous))
            hits = hit_targets(steady_hits(changes, listed, self._settings.max_hits), self._proteome)
        if not is_final:  # a match at the edge of the FDR comes and goes
            identified = identified | {
                isobaric(row.peptide.sequence) for row in previous if "identified" in row.evidence
            }
        return self._designer.design(self._targets, self._knowledge, identified, hits=hits, previous=previous)

    def _overload(self, assay: Assay) -> list[Alert]:
        limits = self._limits
        worst = max(injection_loads(assay, limits, self._settings.run_length_min), key=lambda load: load.peak)
        if worst.peak <= limits.capacity:
            return []
        message = (
            f"The locked assay has {worst.peak} {limits.unit} at once, over the limit of {limits.capacity}: "
            f"{worst.points_per_peak:.1f} points a peak at {limits.min_dwell_ms:g} ms."
        )
        return [
            Alert("warning", "assay-overload", message, "Split it, or set min_dwell_ms and peak_width_s.")
        ]

    def _save_observations(self) -> None:
        for run in sorted(self._unsaved):
            write_observations(self._runs[run], self._out / run)
            self._unsaved.discard(run)

    def _write_companions(self, design: Design) -> None:
        from mzpilot.reports.assay import write_assay_page

        if design.assay != self._accompanied and (design.assay or self._methods.version):
            folder, scouting = self._methods.folder, scouting_assay(design) or None
            self._scouting_writer.write(scouting, folder, "scouting", design.list_choices)
            write_order_list(design, self._out / "assay.order.tsv")
            write_reasons(design, self._out / "assay.reasons.tsv")
            write_assay_page(design, self._out / "assay.html")
            self._accompanied = design.assay

    def _state(self, assay: Assay, design: Design | None) -> AssayState:
        rows = [row for row in assay if STANDARD not in row.evidence]
        is_predicted = any(PREDICTED_TIME in row.evidence for row in rows)
        is_assumed = design is not None and not design.gradient.is_measured
        return AssayState(
            instrument=self._limits.instrument.name,
            source=self.source,
            version=self._methods.version,
            proteins=list(dict.fromkeys(row.protein for row in rows)),
            peptides=len(set(map(light_form, {row.peptide for row in rows}))),
            transitions=len(assay),
            method_file=str(self._methods.paths[0]),
            injections=len(split_injections(assay)),
            timing=("assumed times" if is_assumed else "predicted times")
            if is_predicted
            else ("measured times" if any(row.rt_min is not None for row in rows) else "unscheduled"),
        )
