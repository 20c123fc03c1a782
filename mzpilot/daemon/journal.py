"""Where the daemon's news goes: to `mzpilot.log` in the output folder, and to whoever asked to be told."""

import contextlib
import logging
import logging.handlers
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from mzpilot.daemon.status import Status
from mzpilot.domain.findings import Alert, Severity
from mzpilot.domain.text import printable
from mzpilot.workflows.notifier import Notifier

LOG_NAME = "mzpilot.log"
MAX_LOG_BYTES, OLD_LOGS = 2 * 1024**2, 4


class Journal:
    def __init__(self, folder: Path, show: Callable[[str], None], notifier: Notifier) -> None:
        self._show, self._notifier = show, notifier
        self._console = ThreadPoolExecutor(1)  # a click in a Windows console stops whoever writes to it
        self._told_runs: set[str] = set()
        self._file = logging.handlers.RotatingFileHandler(
            folder / LOG_NAME, maxBytes=MAX_LOG_BYTES, backupCount=OLD_LOGS, encoding="utf-8", delay=True
        )
        self._file.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
        self._file.handleError = lambda record: None  # type: ignore[method-assign]  # a full disk has its alert
        self._standing: dict[tuple[str, Severity], Alert] = {}

    def close(self) -> None:
        self._notifier.close()
        self._console.shutdown()
        with contextlib.suppress(OSError):
            self._file.close()

    def write(self, text: str) -> None:
        self._file.handle(logging.makeLogRecord({"msg": printable(text).replace("\n", "\n    ")}))

    def announce(self, text: str) -> None:
        """Write it, and show it too."""
        self.write(text)
        self.show(text)

    def show(self, text: str) -> None:
        self._console.submit(self._show, text)

    def take_as_told(self, run: str) -> None:
        """An earlier daemon has sent this run's alerts."""
        self._told_runs.add(run)

    def alerts(self) -> list[Alert]:
        action = "Check that setting under [alerts]."
        return [Alert("warning", "notify", problem, action) for problem in self._notifier.problems()]

    def follow(self, status: Status) -> None:
        self._log_changes(status.all_alerts())
        for run in status.runs:
            if run.findings and run.name not in self._told_runs:
                self._notifier.update(run.name, run.findings.alerts, is_final=run.findings.is_final)
        self._notifier.update(status.out, status.general_alerts())

    def _log_changes(self, alerts: Iterable[Alert]) -> None:
        standing: dict[tuple[str, Severity], Alert] = {
            (alert.code, alert.severity): alert for alert in alerts if alert.severity != "note"
        }
        for key, alert in (self._standing | standing).items():
            if key not in self._standing:
                self.write(f"{alert.severity.upper()}: {alert.summary()}")
            elif key not in standing:
                self.write(f"No longer shown: {alert.message}")
        self._standing = standing
