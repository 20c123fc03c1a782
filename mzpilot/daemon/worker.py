"""The slow half of the daemon, in a process of its own: FDR, proteins, the list and final tables."""

import hashlib
import io
import itertools
import queue
import sqlite3
import time
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
import polars as pl

from mzpilot.chemistry.kits import KITS
from mzpilot.daemon.children import listen_to_parent, lower_priority, tell_parent
from mzpilot.daemon.store import Outcome, RunStore
from mzpilot.daemon.supervisor import Job, Report, Setup
from mzpilot.domain.findings import RunFindings
from mzpilot.errors import UserError
from mzpilot.search.engine import SearchEngine
from mzpilot.workflows.analyser import Learned, analyse_run
from mzpilot.workflows.experiment import Experiment
from mzpilot.workflows.inputs import Inputs
from mzpilot.workflows.quantify import Evidence
from mzpilot.workflows.records import Records
from mzpilot.workflows.results import RunResult
from mzpilot.workflows.verdict import run_findings

_REFRESH_S = 2.0
_MAX_BUSY_SHARE = 0.4  # as runs grow, refreshes come less often instead of taking a whole core
_RETRY_S = 10.0
_SCANS_THAT_TELL_A_MEASUREMENT = 50


@dataclass
class _Watched:
    groups: int = 0
    records: Records = field(default_factory=lambda: Records.join([]))
    learned: Learned | None = None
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
    def __init__(self, setup: Setup) -> None:
        self._out, self._inputs = Path(setup.out), Inputs.load(setup.settings)
        proteome = self._inputs.proteome
        self._engine = SearchEngine(proteome, setup.settings.search) if proteome else None
        self._experiment = Experiment(self._out, self._inputs) if proteome else None
        self._watched: dict[str, _Watched] = {}
        self._to_finish: dict[str, int] = {}
        self._failures: dict[str, str] = {}
        self._evidence: dict[str, Evidence] = {}
        self._is_stale = bool(self._inputs.targets)

    def take(self, job: Job) -> None:
        self._watched.pop(job.run, None)
        self._to_finish.pop(job.run, None)
        if job.kind == "watch":
            self._watched[job.run] = _Watched()
        else:
            self._to_finish[job.run] = job.number

    def pause_s(self, busy_s: float) -> float | None:
        """How long to wait for a job before the next round; None when there is nothing to come back for."""
        if self._watched:
            return max(_REFRESH_S - busy_s, busy_s * (1 / _MAX_BUSY_SHARE - 1))
        return _RETRY_S if self._to_finish or self._is_stale else None

    def round(self) -> Report:
        report = Report({}, done=dict(self._to_finish))
        for run in [*self._to_finish, *self._watched]:
            try:
                with RunStore(self._out / run) as store:
                    findings = (
                        self._finish(run, store) if run in self._to_finish else self._refresh(run, store)
                    )
            except (UserError, sqlite3.Error) as error:
                self._failures[run] = f"The results of {run} are not up to date. {error}"
                continue
            self._failures.pop(run, None)
            self._to_finish.pop(run, None)
            report.runs |= {run: findings} if findings else {}
        if self._experiment and self._is_stale:
            report.experiment = self._experiment.refresh(
                list(self._evidence.values()), is_final=not self._watched
            )
            self._is_stale = any(alert.code == "cannot-write" for alert in report.experiment.alerts)
        report.failures = self._failures
        return report

    def _refresh(self, run: str, store: RunStore) -> RunFindings | None:
        watched = self._watched[run]
        groups = store.live(watched.groups)
        if not groups:
            return None
        watched.groups += len(groups)
        watched.records, watched.learned = (
            Records.join([watched.records, *(records for records, _ in groups)]),
            groups[-1][1],
        )
        watched.acquisition = watched.acquisition or _acquisition(store)
        result = RunResult(
            store.progress().info, watched.records, watched.learned, self._engine, is_final=False
        )
        self._keep_evidence(run, result, watched.acquisition)
        return run_findings(result, self._inputs)

    def _keep_evidence(self, run: str, result: RunResult, acquisition: str) -> Evidence | None:
        if self._engine:
            self._evidence[run] = Evidence(
                run, result.kit, result.evidence(), len(result.records), acquisition
            )
            self._is_stale = True
        return self._evidence.get(run)

    def _finish(self, run: str, store: RunStore) -> RunFindings:
        if outcome := store.outcome():
            if stored := store.evidence():
                kit = KITS.get(outcome.findings.kit or "")
                self._evidence[run] = Evidence(
                    run, kit, pl.read_parquet(stored), outcome.findings.scans, outcome.acquisition
                )
                self._is_stale = True
            return outcome.findings
        from mzpilot.workflows.run_files import write_run_files  # brings in Matplotlib, which is slow to load

        info, acquisition = store.progress().info, _acquisition(store)
        if not info.is_ended:
            info.problem = "Its sender never ended it. It goes on from here if the same sender comes back."
        result = RunResult(
            info, *analyse_run(store.scans, self._inputs.settings, self._engine), self._engine, is_final=True
        )
        findings, evidence = run_findings(result, self._inputs), self._keep_evidence(run, result, acquisition)
        write_run_files(self._out / run, result, findings, evidence, self._inputs)
        if info.is_ended:
            parquet = io.BytesIO()
            if evidence:
                evidence.psms.write_parquet(parquet)
            store.make_final(Outcome(findings, acquisition), parquet.getvalue() or None)
        return findings


def main() -> None:
    lines = listen_to_parent()
    try:
        worker = Worker(msgspec.json.decode(lines.get() or b"", type=Setup))
    except UserError as error:
        tell_parent(Report(refusal=str(error)))
        return
    tell_parent(Report())
    lower_priority(lowest=True)
    while True:
        started_s = time.monotonic()
        tell_parent(worker.round())
        try:
            line = lines.get(timeout=worker.pause_s(time.monotonic() - started_s))
            while True:
                worker.take(msgspec.json.decode(line or b"", type=Job))
                line = lines.get_nowait()
        except queue.Empty:
            pass


if __name__ == "__main__":
    main()
