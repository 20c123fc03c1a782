"""Short simulated runs for the tests of the verdict and the report, and ways to spoil their records."""

import functools
from dataclasses import dataclass, replace

import numpy as np

from mzpilot.domain.samples import ChannelSample, SampleSheet
from mzpilot.domain.settings import Settings
from mzpilot.domain.settings.quant import QuantSettings
from mzpilot.search.engine import SearchEngine
from mzpilot.simulation.run import RunSpec, SimulatedRun
from mzpilot.workflows.analyser import analyse_run
from mzpilot.workflows.inputs import Inputs
from mzpilot.workflows.records import Records, RunInfo
from mzpilot.workflows.results import RunResult
from mzpilot.workflows.verdict import run_findings


def sample_sheet(channels, conditions):
    listed = zip(channels, conditions, strict=True)
    return SampleSheet({"1": {name: ChannelSample(held, name, held == "empty") for name, held in listed}})


@dataclass(frozen=True)
class Analysed:
    result: RunResult
    inputs: Inputs

    @classmethod
    def of(cls, scans, tags="auto", proteome=None, sheet=None):
        inputs = Inputs(Settings(quant=QuantSettings(tags=tags)), proteome, sheet)
        engine = SearchEngine(proteome, inputs.settings.search) if proteome else None
        records, learned = analyse_run(lambda: scans, inputs.settings, engine)
        return cls(RunResult(RunInfo("run"), records, learned, engine, is_final=True), inputs)

    def edited(self, edit):
        """With `edit(facts, rows)` applied to a copy of the records."""
        rows = self.result.records.rows.copy()
        edit(rows["facts"], rows)
        return self._with(Records(self.result.records.native_ids, rows), self.result.is_final)

    def at(self, minute):
        """As the daemon saw it then."""
        count = int(np.searchsorted(self.result.facts["rt_min"], minute))
        records = self.result.records
        return self._with(Records(records.native_ids[:count], records.rows[:count]), False)

    def _with(self, records, is_final):
        return replace(self, result=replace(self.result, records=records, is_final=is_final))

    def declaring(self, conditions):
        sheet = conditions and sample_sheet(self.result.kit.channels, conditions)
        return replace(self, inputs=replace(self.inputs, samples=sheet))

    @functools.cached_property
    def findings(self):
        return run_findings(self.result, self.inputs)

    @property
    def raised(self):
        return {alert.code for alert in self.findings.alerts if alert.severity != "note"}

    def alert(self, code):
        (alert,) = (alert for alert in self.findings.alerts if alert.code == code)
        return alert


@functools.cache
def simulated_scans(spec):
    run = SimulatedRun(spec)
    return list(run), run.proteome


@functools.cache
def simulated(**options):
    spec = RunSpec(**{"seed": 500, "duration_min": 3, "n_proteins": 160, "changed_share": 0.2, **options})
    scans, proteome = simulated_scans(spec)
    return Analysed.of(scans, spec.kit, proteome, sample_sheet(spec.channels, spec.channel_conditions))
