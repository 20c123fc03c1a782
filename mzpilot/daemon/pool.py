"""What the worker's runs add up to. The worker's thread adds, and the pooler's refreshes."""

from collections import deque
from pathlib import Path

import msgspec
import polars as pl

from mzpilot.chemistry.kits import KITS
from mzpilot.daemon.store import RunStore
from mzpilot.domain.findings import ExperimentFindings
from mzpilot.domain.observations import Observations
from mzpilot.workflows.experiment import Experiment
from mzpilot.workflows.quantify import Evidence
from mzpilot.workflows.targeted.cohort_state import CohortState


def _stored_evidence(folder: Path) -> Evidence:
    with RunStore(folder) as store:
        outcome, psms = store.outcome(), pl.read_parquet(store.evidence() or b"")
    assert outcome
    kit = KITS.get(outcome.findings.kit or "")
    return Evidence(folder.name, kit, psms, outcome.findings.scans, outcome.acquisition)


class Pool:
    def __init__(self, out: Path, experiment: Experiment | None) -> None:
        self._out, self.experiment = out, experiment
        # None for a final run. Its evidence is read when it is needed, so that weeks of runs hold no memory.
        self.evidence: dict[str, Evidence | None] = {}
        self.cohort: CohortState | None = None
        self._written: CohortState | None = None
        self._injections: deque[Observations] = deque()
        self._has_refreshed = False

    def observe(self, observations: Observations) -> None:
        """Take in a final run."""
        if self.experiment and observations.is_targeted:
            self._injections.append(observations)
        elif self.experiment:
            self.experiment.keeper.observe(observations, is_final=True)

    def refresh(self, is_final: bool) -> ExperimentFindings:
        cohort, alerts = self.cohort, []
        if cohort and cohort is not self._written:
            alerts = cohort.write(self._out)
            self._written = None if alerts else cohort
        findings = (
            self._refresh_experiment(self.experiment, is_final) if self.experiment else ExperimentFindings()
        )
        return msgspec.structs.replace(findings, alerts=alerts + findings.alerts)

    def _refresh_experiment(self, experiment: Experiment, is_final: bool) -> ExperimentFindings:
        """A list leans on the one before, so injections go in one by one, however many have gathered."""
        held = self.evidence.copy()
        evidence = [each or _stored_evidence(self._out / run) for run, each in held.items()]
        findings = None
        if not (self._injections and self._has_refreshed):
            findings, self._has_refreshed = experiment.refresh(evidence, is_final), True
        for _ in range(len(self._injections)):
            experiment.keeper.observe(self._injections.popleft(), is_final=True)
            findings = experiment.refresh(evidence, is_final=not any(held.values()))
        assert findings
        return findings
