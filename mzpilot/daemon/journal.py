"""`mzpilot.log` in the output folder: starts, runs, and each alert as it comes and goes."""

import contextlib
import logging
import logging.handlers
from collections.abc import Callable, Iterable
from pathlib import Path

from mzpilot.domain.findings import Alert
from mzpilot.domain.text import printable

LOG_NAME = "mzpilot.log"
MAX_LOG_BYTES, OLD_LOGS = 2 * 1024**2, 4


class Journal:
    def __init__(self, folder: Path, show: Callable[[str], None]) -> None:
        self._show = show
        self._file = logging.handlers.RotatingFileHandler(
            folder / LOG_NAME, maxBytes=MAX_LOG_BYTES, backupCount=OLD_LOGS, encoding="utf-8", delay=True
        )
        self._file.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
        self._file.handleError = lambda record: None  # type: ignore[method-assign]  # a full disk has its alert
        self._standing: dict[tuple[str, str], Alert] = {}

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._file.close()

    def write(self, text: str) -> None:
        self._file.handle(logging.makeLogRecord({"msg": printable(text).replace("\n", "\n    ")}))

    def announce(self, text: str) -> None:
        """Write it, and show it too."""
        self.write(text)
        self._show(text)

    def follow(self, alerts: Iterable[Alert]) -> None:
        standing = {(alert.code, alert.severity): alert for alert in alerts if alert.severity != "note"}
        for key, alert in (self._standing | standing).items():
            if key not in self._standing:
                self.write(f"{alert.severity.upper()}: {alert.summary()}")
            elif key not in standing:
                self.write(f"No longer shown: {alert.message}")
        self._standing = standing
