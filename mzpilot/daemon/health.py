"""Alerts about the daemon itself: its senders, its disk, its input files and its pace."""

import contextlib
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from mzpilot.daemon.status import RunStatus
from mzpilot.domain.findings import Alert
from mzpilot.formats.files import file_stamp

LOW_DISK_BYTES = 500 * 1024**2
BEHIND_AFTER_S = 30.0
STALE_AFTER_S = 120.0
_NAMED_RUNS = 3


class Surroundings:
    """The output folder's disk, and the files that were read at the start."""

    def __init__(self, out: Path, input_files: Sequence[Path]) -> None:
        self._out, self._stamps = out, {path: file_stamp(path) for path in input_files}
        self.notes: list[Alert] = []  # on how the folder was found

    def alerts(self) -> Iterator[Alert]:
        yield from self.notes
        with contextlib.suppress(OSError):  # a disk that is gone shows as a fault of storing
            if (free_bytes := shutil.disk_usage(self._out).free) < LOW_DISK_BYTES:
                message = f"Only {free_bytes / 1024**2:,.0f} MB are free for {self._out}."
                yield Alert("warning", "low-disk", message, "Free some space: a run needs 7 kB a scan.")
        if changed := [str(path) for path, stamp in self._stamps.items() if file_stamp(path) != stamp]:
            message = (
                f"{', '.join(changed)} changed on disk. The daemon goes on with what it read at its start."
            )
            action = (
                "Put the old file back, or restart with --corrected to apply a corrected sheet to all runs."
            )
            yield Alert("warning", "input-changed", message, action)


def run_alerts(runs: Sequence[RunStatus]) -> Iterator[Alert]:
    open_runs = [run for run in runs if run.is_open]
    for run in open_runs:
        if run.state == "silent":
            message = f"The sender of {run.name} has gone silent."
            yield Alert("fault", "silent-sender", message, "Check that it is running, and its link.")
        elif run.behind_s > BEHIND_AFTER_S:
            message = f"The analysis of {run.name} is behind. Its scans wait, and none is lost."
            yield Alert("warning", "behind", message, "Close other programs, or search fewer proteins.")
        if run.findings_age_s > STALE_AFTER_S:
            message = f"The verdict on {run.name} is more than {STALE_AFTER_S / 60:g} minutes old."
            yield Alert("warning", "stale", message, "Close other programs, or search fewer proteins.")
    if len(open_runs) > 1:
        message = f"{len(open_runs)} runs are open at once: {', '.join(run.name for run in open_runs)}."
        yield Alert("note", "two-senders", message, "Each has its own folder, and they are pooled.")
    current = open_runs or runs[-1:]
    for run in current:
        if run.taken_name:
            yield Alert(
                "note", "name-taken", f"The name {run.taken_name} was taken, so this run is {run.name}."
            )
    shown = {run.name for run in current}
    judged = ((run.name, run.findings.verdict) for run in runs if run.findings and run.name not in shown)
    if troubled := [f"{name} ({verdict})" for name, verdict in judged if verdict in ("fault", "warning")]:
        more = f" and {len(troubled) - _NAMED_RUNS} more" if len(troubled) > _NAMED_RUNS else ""
        yield Alert(
            "note",
            "earlier-runs",
            f"Earlier runs with alerts: {', '.join(troubled[-_NAMED_RUNS:])}{more}.",
            "See their reports.",
        )
