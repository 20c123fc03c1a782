"""The daemon's side of the worker process: giving it jobs, keeping its findings, and restarting it."""

import math
import time
from typing import Literal

import msgspec

from mzpilot.daemon.children import Child
from mzpilot.domain.cohort_findings import CohortFindings
from mzpilot.domain.findings import Alert, ExperimentFindings, RunFindings
from mzpilot.domain.settings import Settings
from mzpilot.errors import UserError

_MAX_RESTARTS = 5
_TRY_AGAIN_S = 60.0


JobKind = Literal["watch", "finish", "await"]


class Job(msgspec.Struct):
    """`watch` follows a run as it comes in; `finish` writes its tables, unless they are final already.

    `await` is for a run whose sender may yet come back: nothing is pooled without it.
    """

    kind: JobKind
    run: str
    number: int


class Setup(msgspec.Struct):
    settings: Settings
    out: str
    fingerprint: dict[str, object]  # of the inputs as the daemon read them
    jobs: list[Job] = []  # given at once, so that the first pooling has every run


class Report(msgspec.Struct):
    runs: dict[str, RunFindings] = {}  # those with news
    experiment: ExperimentFindings | None = None
    done: dict[str, int] = {}  # the number of each `finish` job that has been tried
    failures: dict[str, str | None] = {}  # by what has been tried: why it failed, or None
    refusal: str | None = None  # why the worker cannot start
    cohort: CohortFindings | None = None


class Supervisor:
    """The worker starts importing at once, and begins its work at `start`."""

    def __init__(self, setup: Setup) -> None:
        self.findings: dict[str, RunFindings] = {}
        self.experiment = ExperimentFindings()
        self.cohort: CohortFindings | None = None
        self.unfinished: dict[str, int] = {}
        self._setup, self._child = setup, Child("worker", Report)
        self._jobs: dict[str, Job] = {}
        self._numbered = self._restarts = 0
        self._failures: dict[str, str | None] = {}
        self._refusal: str | None = None
        self._is_started = False
        self._try_again_s = math.inf

    def start(self) -> None:
        self._send_setup()
        report = self._child.replies.get()
        if report is None or report.refusal:
            raise UserError(
                report.refusal if report else "The worker process did not start. Reinstall mzpilot."
            )

    def close(self) -> None:
        self._child.close()

    def give(self, kind: JobKind, run: str) -> None:
        self._numbered += 1
        self._jobs[run] = Job(kind, run, self._numbered)
        self.unfinished.pop(run, None)
        if kind == "finish" and self._restarts <= _MAX_RESTARTS:
            self.unfinished[run] = self._numbered
        if self._is_started:
            self._child.send(self._jobs[run])

    def _send_setup(self) -> None:
        self._is_started = True
        self._child.send(msgspec.structs.replace(self._setup, jobs=list(self._jobs.values())))

    def collect(self) -> None:
        """Take in whatever the worker has reported."""
        if time.monotonic() > self._try_again_s:
            self._spawn()
        while not self._child.replies.empty():
            if report := self._child.replies.get():
                self._take(report)
            else:
                self._restart()

    def _take(self, report: Report) -> None:
        self.findings |= report.runs
        self.experiment, self._refusal = report.experiment or self.experiment, report.refusal
        self.cohort = report.cohort or self.cohort
        self._failures |= report.failures
        if report.runs and self._restarts > _MAX_RESTARTS:
            self._restarts = _MAX_RESTARTS
        for run, number in report.done.items():
            self._restarts = 0
            if self.unfinished.get(run) == number:
                del self.unfinished[run]

    def _restart(self) -> None:
        self._child.close()
        self._restarts = _MAX_RESTARTS + 1 if self._refusal else self._restarts + 1
        if self._restarts <= _MAX_RESTARTS:
            self._spawn()
        else:  # stopping need not wait for it: the next daemon finishes these runs
            self.unfinished.clear()
            self._try_again_s = time.monotonic() + _TRY_AGAIN_S

    def _spawn(self) -> None:
        self._child, self._try_again_s = Child("worker", Report), math.inf
        self._send_setup()

    def alerts(self) -> list[Alert]:
        advice = "The scans are kept, and it is tried again."
        alerts = [Alert("fault", "cannot-finish", why, advice) for why in self._failures.values() if why]
        if self._restarts > _MAX_RESTARTS:
            message = "The worker process keeps failing, so results are not updated. Scans are still stored."
            alerts.append(Alert("fault", "worker", message, self._refusal or "Check free memory."))
        elif self._restarts:
            alerts.append(
                Alert("note", "worker", "The worker process ended unexpectedly, and was restarted.")
            )
        return alerts
