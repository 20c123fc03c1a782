"""The slow half of the daemon, in a process of its own: FDR, proteins, the list and final tables."""

import contextlib
import hashlib
import io
import itertools
import queue
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
import polars as pl

from mzpilot.chemistry.kits import KITS
from mzpilot.daemon.children import listen_to_parent, lower_priority, tell_parent
from mzpilot.daemon.pooling import RETRY_S, Pooler, failure, rest_s
from mzpilot.daemon.store import Outcome, RunStore
from mzpilot.daemon.supervisor import Job, Report, Setup
from mzpilot.domain.findings import ExperimentFindings, RunFindings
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


def _stored_evidence(folder: Path) -> Evidence:
    with RunStore(folder) as store:
        outcome, psms = store.outcome(), pl.read_parquet(store.evidence() or b"")
    assert outcome
    kit = KITS.get(outcome.findings.kit or "")
    return Evidence(folder.name, kit, psms, outcome.findings.scans, outcome.acquisition)


class Worker:
    def __init__(self, setup: Setup, report: Callable[[Report], None]) -> None:
        self._out, self._inputs, self._report = Path(setup.out), Inputs.load(setup.settings), report
        # Stored matches name their peptides by number, which other proteins would turn into other peptides.
        if self._inputs.analysis_fingerprint() != setup.fingerprint:
            raise UserError("An input file has changed since the daemon started. Put the old one back.")
        proteome = self._inputs.proteome
        self._engine = SearchEngine(proteome, setup.settings.search) if proteome else None
        self._experiment = Experiment(self._out, self._inputs) if proteome else None
        self._pooler = Pooler(self._pool, report)
        self._watched: dict[str, _Watched] = {}
        self._to_finish: dict[str, int] = {}
        # None for a final run. Its evidence is read when it is needed, so that weeks of runs hold no memory.
        self._evidence: dict[str, Evidence | None] = {}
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
            return max(_REFRESH_S - busy_s, rest_s(busy_s))
        return RETRY_S if self._to_finish else None

    def round(self) -> None:
        done = dict(self._to_finish)
        for run in [*self._to_finish, *self._watched]:
            try:
                with RunStore(self._out / run) as store:
                    findings = self._finish(run, store) if run in done else self._refresh(run, store)
            except Exception as error:  # one run must not hold up the others
                self._report(Report(failures={run: failure(f"the results of {run}", error)}))
                continue
            self._to_finish.pop(run, None)
            self._report(Report({run: findings} if findings else {}, failures={run: None}))
        if self._is_stale:
            self._pooler.ask(done, is_final=not self._watched)
        elif done:
            self._report(Report(done=done))
        self._is_stale = False

    def _pool(self, is_final: bool) -> ExperimentFindings:
        assert self._experiment
        evidence = [held or _stored_evidence(self._out / run) for run, held in self._evidence.copy().items()]
        return self._experiment.refresh(evidence, is_final)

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
            if self._engine:
                self._evidence[run], self._is_stale = None, True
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
            if evidence:
                self._evidence[run] = None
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
