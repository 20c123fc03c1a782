"""The slow half of the daemon, in a process of its own: FDR, proteins, peaks, the list and final tables."""

import contextlib
import hashlib
import io
import itertools
import queue
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

import msgspec

from mzpilot.daemon.children import listen_to_parent, lower_priority, tell_parent
from mzpilot.daemon.corrections import correctable
from mzpilot.daemon.pool import Pool
from mzpilot.daemon.pooling import RETRY_S, Pooler, failure, rest_s
from mzpilot.daemon.store import Outcome, Progress, RunStore
from mzpilot.daemon.supervisor import Job, Report, Setup
from mzpilot.domain.findings import RunFindings
from mzpilot.errors import UserError
from mzpilot.formats.observations import OBSERVATIONS_FILE
from mzpilot.search.engine import SearchEngine
from mzpilot.workflows.analyser import Learned, RunAnalyser, analyse_run
from mzpilot.workflows.inputs import Inputs
from mzpilot.workflows.quantify import Evidence
from mzpilot.workflows.records import Records
from mzpilot.workflows.results import RunResult
from mzpilot.workflows.run_files import write_run_files
from mzpilot.workflows.targeted.cells import Injection
from mzpilot.workflows.targeted.keeper import Arrival, CohortKeeper
from mzpilot.workflows.targeted.runs import may_become_prm, targeted_channels, write_injection_files
from mzpilot.workflows.targeted.setup import open_experiment
from mzpilot.workflows.verdict import run_findings

_REFRESH_S, _SHEET_EVERY_S = 2.0, 3.0
_SCANS_THAT_TELL_A_MEASUREMENT = 50


@dataclass
class _Watched:
    learned: Learned
    groups: int = 0
    chromatograms: int = 0
    records: Records = field(default_factory=lambda: Records.join([]))
    acquisition: str = ""


def _acquisition(store: RunStore) -> str:
    """A digest of the first peaks, which no two measurements share; empty until there are enough."""
    scans = list(
        itertools.islice((scan for scan in store.scans() if len(scan.mz)), _SCANS_THAT_TELL_A_MEASUREMENT)
    )
    if len(scans) < _SCANS_THAT_TELL_A_MEASUREMENT and not store.progress().info.is_ended:
        return ""
    return hashlib.sha256(b"".join(scan.intensity.tobytes() for scan in scans)).hexdigest()


class Worker:
    def __init__(self, setup: Setup, report: Callable[[Report], None]) -> None:
        self._out, self._inputs, self._report = Path(setup.out), Inputs.load(setup.settings), report
        # Stored matches name their peptides by number, which other proteins would turn into other peptides.
        if self._inputs.analysis_fingerprint() != setup.fingerprint:
            raise UserError("An input file has changed since the daemon started. Put the old one back.")
        self._quantified_with = correctable(setup.fingerprint)
        proteome = self._inputs.proteome
        self._engine = SearchEngine(proteome, setup.settings.search) if proteome else None
        self._cohort = CohortKeeper(self._out, self._inputs)
        self._experiment = open_experiment(self._out, self._inputs)
        self._pool = Pool(self._out, self._experiment)
        self._pooler = Pooler(self._pool.refresh, report)
        self._watched: dict[str, _Watched] = {}
        self._to_finish: dict[str, int] = {}
        self._restored: list[Injection] = []
        self._starts_with_list = bool(self._experiment and self._experiment.keeper.source != "hits")
        self._is_stale = self._starts_with_list
        self._awaited: set[str] = set()
        self._unreported: dict[str, int] = {}
        for job in setup.jobs:
            self.take(job)

    def take(self, job: Job) -> None:
        self._watched.pop(job.run, None)
        self._to_finish.pop(job.run, None)
        self._awaited.discard(job.run)
        if job.kind == "await":
            self._awaited.add(job.run)
        elif job.kind == "watch":
            self._watched[job.run] = _Watched(RunAnalyser(self._inputs.settings, None).learned)
        else:
            self._to_finish[job.run] = job.number

    def pause_s(self, busy_s: float) -> float | None:
        """How long to wait for a job before the next round; None when there is nothing to come back for."""
        if self._watched:
            return max(_REFRESH_S - busy_s, rest_s(busy_s))
        if self._to_finish:
            return RETRY_S
        return _SHEET_EVERY_S if self._inputs.injections else None

    def round(self) -> None:
        done = dict(self._to_finish)
        self._cohort.follow_sheet()
        for run in [*self._to_finish, *self._watched]:
            try:
                with RunStore(self._out / run) as store:
                    findings = self._finish(run, store) if run in done else self._refresh(run, store)
            except Exception as error:  # one run must not hold up the others
                self._report(Report(failures={run: failure(f"the results of {run}", error)}))
                continue
            self._to_finish.pop(run, None)
            self._report(Report({run: findings} if findings else {}, failures={run: None}))
        self._update_cohort()
        self._unreported |= done
        if self._awaited:
            return
        if self._is_stale:
            self._pooler.ask(self._unreported, is_final=not self._watched)
        elif self._unreported:
            self._report(Report(done=self._unreported))
        self._is_stale, self._unreported = False, {}

    def _update_cohort(self) -> None:
        if self._restored:
            self._cohort.restore(self._restored)
            self._restored = []
        state = self._cohort.state
        if state.record.injections and state is not self._pool.cohort:
            self._pool.cohort, self._is_stale = state, True
            self._report(Report(cohort=state.findings))

    def _arrival(self, progress: Progress, result: RunResult, store: RunStore) -> Arrival | None:
        """None unless the run is targeted."""
        channels = targeted_channels(result, store.scans, store.chromatograms())
        if not channels:
            return None
        self._update_cohort()
        if self._starts_with_list and not self._pooler.has_tried.is_set():  # the run is matched to it
            self._pooler.ask({}, is_final=False)
            self._pooler.has_tried.wait()
        run = progress.info.name
        if self._pool.evidence.pop(run, None) and self._experiment:  # its first scans looked data-dependent
            self._experiment.keeper.forget(run)
        general = run_findings(replace(result, engine=None), self._inputs)
        return Arrival(general, channels, progress.started_s, progress.taken_name)

    def _refresh(self, run: str, store: RunStore) -> RunFindings | None:
        watched, progress = self._watched[run], store.progress()
        groups = store.live(watched.groups)
        if progress.info.is_ended or not (groups or progress.info.chromatograms > watched.chromatograms):
            return None
        watched.groups, watched.chromatograms = watched.groups + len(groups), progress.info.chromatograms
        if groups:
            watched.records = Records.join([watched.records, *(records for records, _ in groups)])
            watched.learned = groups[-1][1]
        result = RunResult(progress.info, watched.records, watched.learned, self._engine, is_final=False)
        if arrival := self._arrival(progress, result, store):
            if not (analysed := self._cohort.preview(arrival)):
                return None
            if not analysed.injection.is_scouting:
                self._report(Report(cohort=analysed.state.findings))
            return analysed.run_findings
        if not groups:
            return None
        if self._experiment and not may_become_prm(result):
            watched.acquisition = watched.acquisition or _acquisition(store)
            self._keep_evidence(run, result, watched.acquisition)
            self._experiment.observe(run, result)
        return run_findings(result, self._inputs)

    def _keep_evidence(self, run: str, result: RunResult, acquisition: str) -> Evidence | None:
        if self._engine:
            self._pool.evidence[run] = Evidence(
                run, result.kit, result.evidence(), len(result.records), acquisition
            )
            self._is_stale = True
        return self._pool.evidence.get(run)

    def _restore(self, run: str, outcome: Outcome, store: RunStore) -> None:
        if outcome.is_targeted:
            self._restored.append(msgspec.msgpack.decode(store.evidence() or b"", type=Injection))
        elif self._engine:
            self._pool.evidence[run], self._is_stale = None, True
        if not (self._out / run / OBSERVATIONS_FILE).exists() and (observations := store.observations()):
            self._pool.observe(observations)
            self._is_stale = True

    def _correct(self, run: str, outcome: Outcome, store: RunStore) -> Outcome:
        """Judge a final run again, and write its files, under a corrected sheet or other [quant] settings."""
        result = RunResult(store.progress().info, *store.final_records(), self._engine, is_final=True)
        findings = msgspec.structs.replace(
            run_findings(result, self._inputs), protein_class=outcome.findings.protein_class
        )
        evidence = self._keep_evidence(run, result, outcome.acquisition)
        write_run_files(self._out / run, result, findings, evidence, self._inputs)
        outcome = msgspec.structs.replace(outcome, findings=findings, quantified_with=self._quantified_with)
        store.make_final(outcome, store.evidence(), store.observations())
        return outcome

    def _finish(self, run: str, store: RunStore) -> RunFindings:
        if outcome := store.outcome():
            if outcome.quantified_with not in (None, self._quantified_with):
                outcome = self._correct(run, outcome, store)
            self._restore(run, outcome, store)
            return outcome.findings
        progress = store.progress()
        info = progress.info
        if not info.is_ended:
            info.problem = "Its sender never ended it. It goes on from here if the same sender comes back."
        result = RunResult(
            info, *analyse_run(store.scans, self._inputs.settings, self._engine), self._engine, is_final=True
        )
        if arrival := self._arrival(progress, result, store):
            return self._finish_injection(arrival, result, store)
        return self._finish_discovery(run, result, store)

    def _finish_injection(self, arrival: Arrival, result: RunResult, store: RunStore) -> RunFindings:
        analysed = self._cohort.add(arrival)
        self._update_cohort()
        write_injection_files(self._out / arrival.run, analysed, result, self._inputs)
        if result.info.is_ended:
            observations, injection = analysed.observations(), analysed.injection
            outcome = Outcome(analysed.run_findings, injection.acquisition, is_targeted=True)
            store.make_final(outcome, msgspec.msgpack.encode(injection), observations)
            if observations:
                self._pool.observe(observations)
                self._is_stale = True
        return analysed.run_findings

    def _finish_discovery(self, run: str, result: RunResult, store: RunStore) -> RunFindings:
        acquisition = _acquisition(store)
        findings, evidence = run_findings(result, self._inputs), self._keep_evidence(run, result, acquisition)
        settings = self._inputs.settings
        if task := settings.daemon.purified_protein:
            from mzpilot.workflows.classify import classify_run  # loads kernels that few runs need

            classified = classify_run(store.scans(), settings.search.protease, task, self._out / run)
            findings = msgspec.structs.replace(findings, protein_class=classified.calls())
        write_run_files(self._out / run, result, findings, evidence, self._inputs)
        observations = self._experiment.observe(run, result, store.scans()) if self._experiment else None
        if result.info.is_ended:
            parquet = io.BytesIO()
            if evidence:
                evidence.psms.write_parquet(parquet)
            store.keep_final_records(result.records, result.learned)
            outcome = Outcome(findings, acquisition, quantified_with=self._quantified_with)
            store.make_final(outcome, parquet.getvalue() or None, observations)
            if evidence:
                self._pool.evidence[run] = None
        return findings


def main() -> None:
    lines = listen_to_parent()
    try:
        worker = Worker(msgspec.json.decode(lines.get() or b"", type=Setup), tell_parent)
    except UserError as error:
        tell_parent(Report(refusal=str(error)))
        return
    tell_parent(Report())
    lower_priority(lowest=True)
    while True:
        started_s = time.monotonic()
        worker.round()
        with contextlib.suppress(queue.Empty):
            line = lines.get(timeout=worker.pause_s(time.monotonic() - started_s))
            while True:
                worker.take(msgspec.json.decode(line or b"", type=Job))
                line = lines.get_nowait()


if __name__ == "__main__":
    main()
