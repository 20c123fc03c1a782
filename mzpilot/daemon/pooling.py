"""Refreshing the experiment in a thread of the worker, so that a large one never holds up a run's verdict."""

import sqlite3
import threading
import time
from collections.abc import Callable

from mzpilot.daemon.supervisor import Report
from mzpilot.domain.findings import ExperimentFindings
from mzpilot.errors import UserError

MAX_BUSY_SHARE = 0.4  # as data grow, refreshes come less often instead of taking a whole core
RETRY_S = 10.0
_POOLED = "the pooled results"


def rest_s(busy_s: float) -> float:
    return busy_s * (1 / MAX_BUSY_SHARE - 1)


def failure(subject: str, error: Exception) -> str:
    is_expected = isinstance(error, UserError | sqlite3.Error | OSError | MemoryError)
    cause = str(error) if is_expected else f"This is a fault in mzpilot: {error!r}."
    return f"Cannot bring {subject} up to date. {cause or 'There is too little memory.'}"


class Pooler:
    """Calls `refresh(is_final)` whenever it has been asked since the last call, and reports the outcome."""

    def __init__(
        self, refresh: Callable[[bool], ExperimentFindings], report: Callable[[Report], None]
    ) -> None:
        self._refresh, self._report = refresh, report
        self._changed = threading.Condition()
        self._is_asked = self._is_final = False
        self._done: dict[str, int] = {}
        self.has_tried = threading.Event()
        threading.Thread(target=self._work, name="pooler", daemon=True).start()

    def ask(self, done: dict[str, int], is_final: bool) -> None:
        """The jobs in `done` are reported with the refresh, so a run is finished only once it is pooled."""
        with self._changed:
            self._is_asked, self._is_final = True, is_final
            self._done |= done
            self._changed.notify()

    def _work(self) -> None:
        retry_s, busy_s = None, 0.0
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._is_asked and self._is_final, rest_s(busy_s))
                self._changed.wait_for(lambda: self._is_asked, retry_s)
                report, is_final = Report(done=self._done, failures={_POOLED: None}), self._is_final
                self._is_asked, self._done = False, {}
            started_s = time.monotonic()
            try:
                report.experiment = self._refresh(is_final)
                is_written = all(alert.code != "cannot-write" for alert in report.experiment.alerts)
            except Exception as error:  # the daemon must go on, and say so
                report.failures[_POOLED], is_written = failure(_POOLED, error), False
            self._report(report)
            self.has_tried.set()
            retry_s, busy_s = None if is_written else RETRY_S, time.monotonic() - started_s
