"""Whether the reporters come from the peptide that they are credited to."""

import numpy as np

from mzpilot.quant.plex import MIN_ISOLATION_SPECIFICITY
from mzpilot.workflows.checks.run import (
    NEEDS_FASTA,
    TOO_FEW_PSMS,
    TOO_FEW_SCANS,
    Flags,
    Outcome,
    Rows,
    Run,
    Unchecked,
    once_a_run,
)
from mzpilot.workflows.checks.trouble import Detector, Trouble, most_pressing
from mzpilot.workflows.measures import median, sps_match

_MIN_LIVE_SCANS = 150
_MAX_IMPURE_SHARE = 0.4
_MIN_SPS_MATCH = 0.35
_MAX_MATCHED_SCANS = 800
_NEARLY_ALL = Detector(usual=0.4, faulty=0.9, evidence=25)


def _in_many_scans(run: Run, rows: Rows, flags: Flags) -> Trouble | None:
    part, whole = _NEARLY_ALL.find(run, rows, flags), Trouble.throughout(run, rows, flags, _MAX_IMPURE_SHARE)
    began_later = part and flags[: part.spells[0].first + 1].mean() < _MAX_IMPURE_SHARE / 2
    return most_pressing(part, whole) if began_later else most_pressing(whole, part)


def co_isolation(run: Run) -> Outcome:
    if not run.kit:
        return None
    rows = run.peptide_rows()
    known = rows[np.isfinite(run["isolation_specificity"][rows])]
    if not run.has_enough(len(known), _MIN_LIVE_SCANS):
        is_unknown = len(known) < len(rows) / 2
        return Unchecked("needs MS1 scans and isolation windows") if is_unknown else TOO_FEW_SCANS
    trouble = _in_many_scans(run, known, run["isolation_specificity"][known] < MIN_ISOLATION_SPECIFICITY)
    if not trouble or trouble.is_wash:
        return []
    message = f"In {trouble.share:.0%} of scans most isolated ions are foreign, which flattens ratios."
    action = "Narrow the isolation window, fractionate, or use FAIMS or SPS-MS3."
    return [trouble.alert("warning", "co-isolation", message, action)]


@once_a_run
def sampled_sps_match(run: Run) -> tuple[Rows, np.ndarray]:
    """Some of the identified MS3 scans that list their notches, and the share of those that fit."""
    rows = run.rows(run.is_identified & (run["ms_level"] == 3))
    rows = run.thinned(rows, _MAX_MATCHED_SCANS)
    match = sps_match(run.result, rows) if len(rows) else np.zeros(0)
    return rows[np.isfinite(match)], match[np.isfinite(match)]


def wrong_notches(run: Run) -> Outcome:
    if not run.kit or not (run["ms_level"] == 3).any():
        return None
    if not run.result.engine:
        return NEEDS_FASTA
    rows, match = sampled_sps_match(run)
    rows, match = rows[run.chosen[rows]], match[run.chosen[rows]]
    if not run.has_psms or not run.has_enough(len(rows), _MIN_LIVE_SCANS // 2):
        return (
            Unchecked("the MS3 scans do not list their notches")
            if run.has_psms and not len(rows)
            else TOO_FEW_PSMS
        )
    trouble = _in_many_scans(run, rows, match < _MIN_SPS_MATCH)
    if not trouble:
        return []
    message = (
        f"Only {median(match[trouble.inside]):.0%} of the notches in a typical MS3 scan are fragments of the "
        "identified peptide. The rest bring other peptides' reporters."
    )
    action = "Use fewer notches, a narrower MS2 isolation window or real-time search."
    return [trouble.alert("warning", "sps-match", message, action, counted="sampled MS3 scans")]
