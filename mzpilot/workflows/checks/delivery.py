"""Whether all of the run arrived, and hangs together."""

import numpy as np

from mzpilot.domain.findings import Alert
from mzpilot.domain.text import counted
from mzpilot.workflows.checks.run import Outcome, Run
from mzpilot.workflows.checks.trouble import Detector

_GAPS = Detector(usual=0.002, faulty=0.1, evidence=20)
_MIN_NUMBERED_SCANS, _LARGE_GAP_SCANS = 30, 100
_MAX_ORPHANS = 0.02
_MIN_ORPHANS = 10  # a file cut from a longer run starts with a few
_PLAY_AGAIN = "Convert the raw file with all its scans, and play it for a whole result."


def _numbering_gaps(run: Run) -> list[Alert]:
    """Scans that the instrument counted, but that the sender never had."""
    rows = run.rows(run["scan_number"] >= 0)
    if (
        len(rows) < _MIN_NUMBERED_SCANS or len(np.unique(run["ms_level"][rows[:2000]])) < 2
    ):  # one level was kept on purpose
        return []
    rows = rows[np.argsort(run["scan_number"][rows], kind="stable")]
    missing = (np.diff(run["scan_number"][rows]) - 1).clip(0)
    message = (
        f"{counted(int(missing.sum()), 'scan is', 'scans are')} missing from the instrument's numbering."
    )
    action = f"Check the link to the instrument. {_PLAY_AGAIN}"
    if missing.max() >= _LARGE_GAP_SCANS:
        return [Alert("warning", "lost-scans", message, action, run.minute(rows[missing.argmax()]))]
    trouble = _GAPS.find(run, rows[1:], missing > 0)
    return (
        [trouble.alert("warning", "lost-scans", message, action, counted="scans follow a gap")]
        if trouble
        else []
    )


def completeness(run: Run) -> Outcome:
    info, alerts = run.result.info, []
    if info.problem:
        last_min = run.minute(-1) if len(run.result.records) else None
        alerts.append(
            Alert("fault", "incomplete", f"The run is incomplete. {info.problem}", _PLAY_AGAIN, last_min)
        )
    if info.lost:
        alerts.append(
            Alert(
                "fault", "lost-scans", f"{counted(info.lost, 'scan')} never reached the daemon.", _PLAY_AGAIN
            )
        )
    else:
        alerts += _numbering_gaps(run)
    if info.rejected:
        message = (
            f"{counted(info.rejected, 'scan was', 'scans were')} malformed and left out. The first: "
            f"{info.rejection}."
        )
        alerts.append(Alert("fault", "rejected-scans", message, "Check the sender against the protocol."))
    if info.chromatograms > 2 and not (run["ms_level"] > 1).any():
        message = (
            f"{counted(info.chromatograms, 'chromatogram')} arrived, "
            "but none is an SRM trace with its Q1 and Q3."
        )
        alerts.append(Alert("note", "chromatograms", message))
    return alerts


def is_orphan(run: Run) -> np.ndarray:
    return (run["ms_level"] > 2) & (run["parent_row"] < 0)


def linking(run: Run) -> Outcome:
    scans, orphans = int((run["ms_level"] > 2).sum()), run.rows(is_orphan(run))
    if not len(orphans):
        return [] if scans else None
    message = (
        f"{len(orphans):,} of {counted(scans, 'MS3 scan')} cannot be tied to an MS2 scan, "
        "so they quantify no peptide."
    )
    if len(orphans) <= max(_MAX_ORPHANS * scans, _MIN_ORPHANS) and (len(orphans) < scans or not run.is_final):
        return [Alert("note", "orphans", message, "", run.minute(orphans[0]))]
    return [Alert("warning", "orphans", message, _PLAY_AGAIN, run.minute(orphans[0]))]
