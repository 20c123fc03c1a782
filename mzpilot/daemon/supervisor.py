"""The daemon's side of the worker process: giving it jobs, keeping its findings, and restarting it."""

from typing import Literal

import msgspec

from mzpilot.daemon.children import Child
from mzpilot.domain.findings import Alert, ExperimentFindings, RunFindings
from mzpilot.domain.settings import Settings
from mzpilot.errors import UserError

_MAX_RESTARTS = 5


class Setup(msgspec.Struct):
    settings: Settings
    out: str


class Job(msgspec.Struct):
    """`watch` follows a run as it comes in; `finish` writes its tables, unless they are final already."""

    kind: Literal["watch", "finish"]
    run: str
    number: int


class Report(msgspec.Struct):
    runs: dict[str, RunFindings] = {}  # those with news
    experiment: ExperimentFindings | None = None
    done: dict[str, int] = {}  # the number of each `finish` job that has been tried
    failures: dict[str, str] = {}  # by run, until it is mended
    refusal: str | None = None  # why the worker cannot start


class Supervisor:
    """The worker starts importing at once, and begins its work at `start`."""

    def __init__(self, setup: Setup) -> None:
        self.findings: dict[str, RunFindings] = {}
        self.experiment = ExperimentFindings()
        self.unfinished: dict[str, int] = {}
        self._setup, self._child = setup, Child("worker", Report)
        self._jobs: dict[str, Job] = {}
        self._numbered = self._restarts = 0
        self._failures: dict[str, str] = {}

    def start(self) -> None:
        self._child.send(self._setup)
        report = self._child.replies.get()
        if report is None or report.refusal:
            raise UserError(
                report.refusal if report else "The worker process did not start. Reinstall mzpilot."
            )

    def close(self) -> None:
        self._child.close()

    def give(self, kind: Literal["watch", "finish"], run: str) -> None:
        self._numbered += 1
        self._jobs[run] = Job(kind, run, self._numbered)
        self.unfinished.pop(run, None)
        if kind == "finish" and self._restarts <= _MAX_RESTARTS:
            self.unfinished[run] = self._numbered
        self._child.send(self._jobs[run])

    def collect(self) -> None:
        """Take in whatever the worker has reported."""
        while not self._child.replies.empty():
            report = self._child.replies.get()
            if report is None:
                self._restart()
                continue
            self.findings |= report.runs
            self.experiment, self._failures = report.experiment or self.experiment, report.failures
            for run, number in report.done.items():
                if self.unfinished.get(run) == number:
                    del self.unfinished[run]
                    self._restarts = 0

    def _restart(self) -> None:
        self._child.close()
        self._restarts += 1
        if self._restarts > _MAX_RESTARTS:
            self.unfinished.clear()
            return
        self._child = Child("worker", Report)
        for message in (self._setup, *self._jobs.values()):
            self._child.send(message)

    def alerts(self) -> list[Alert]:
        alerts = [
            Alert("fault", "cannot-finish", problem, "The scans are kept, and it is tried again.")
            for problem in self._failures.values()
        ]
        if self._restarts > _MAX_RESTARTS:
            message = "The worker process keeps failing, so results are not updated. Scans are still stored."
            alerts.append(Alert("fault", "worker", message, "Check free memory, and restart the daemon."))
        elif self._restarts:
            alerts.append(
                Alert("note", "worker", "The worker process ended unexpectedly, and was restarted.")
            )
        return alerts
