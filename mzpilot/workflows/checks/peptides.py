"""What the identifications say: how well the sample is labelled, and whether spectra are being explained."""

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from mzpilot.domain.findings import Alert
from mzpilot.domain.text import counted
from mzpilot.search import matching
from mzpilot.search.candidates import MAX_FORMS
from mzpilot.workflows.checks.run import (
    MIN_PSMS,
    NEEDS_FASTA,
    TOO_FEW_PSMS,
    TOO_FEW_SCANS,
    Flags,
    Outcome,
    Rows,
    Run,
    Unchecked,
)
from mzpilot.workflows.checks.trouble import Detector, Spell, Trouble, sigmas_above

_MIN_LIVE_PSMS = 150
_HOPELESS_LABELLED = 0.85
_LONGEST_LEAD_MIN, _MOST_BARE_IN_LEAD = 20.0, 0.3
_MAX_OVER_LABELLED = 0.25
_BARE_FOR_A_WHILE = Detector(usual=0.1, faulty=0.3, evidence=14)

# Shares of the stronger half of the scans that look like peptides.
_MIN_IDENTIFIED, _HOPELESS_IDENTIFIED = 0.05, 0.01
_PATIENCE_SCANS, _PATIENCE_MIN, _LABEL_FREE_PATIENCE_MIN = 1000, 4.0, 25.0
_RATE_BLOCK_SCANS = 100
_USUAL_DIP, _COLLAPSE = 0.5, 0.1  # of the run's own good rate
_COLLAPSE_EVIDENCE = 25
# No wash is so much longer than its gradient.
_MAX_SILENCE_SPANS, _MIN_LIVE_SILENCE_MIN, _MIN_SILENCE_MIN = 1.5, 10.0, 2.0


def _sites(run: Run, count: NDArray, bare: NDArray) -> tuple[Rows, Flags]:
    """An entry for each site that could carry a tag: its scan's row, and whether it has none."""
    place = np.arange(count.sum()) - np.repeat(np.cumsum(count) - count, count)
    return np.repeat(run.psm_rows, count), place < np.repeat(bare, count)


def _outlasts_lead(run: Run, trouble: Trouble, allowed: float) -> bool:
    """A peptide that lacks a tag elutes before its labelled twin, so every gradient starts rich in them."""
    rows, is_bare = trouble.rows, trouble.flags
    later = is_bare[len(rows) // 2 :]
    if run.minutes_between(rows) > _LONGEST_LEAD_MIN and later.mean() > allowed:
        return True
    if Trouble.throughout(run, rows[len(rows) // 2 :], later, _MOST_BARE_IN_LEAD):
        return True
    latest = slice(2 * len(rows) // 3, None)
    if not Trouble.throughout(run, rows[latest], is_bare[latest], allowed):
        return False
    sequences = run.psms["sequence"].gather(np.searchsorted(run.psm_rows, rows))
    has_twin = sequences.is_in(sequences.filter(~is_bare).implode()).to_numpy()
    return bool(has_twin.any() and Trouble.throughout(run, rows[has_twin], is_bare[has_twin], allowed))


def _under_labelling(run: Run, rows: Rows, is_bare: Flags, min_labelled: float) -> Trouble | Unchecked | None:
    allowed = 1 - min_labelled
    part = _BARE_FOR_A_WHILE.find(run, rows, is_bare) if allowed < _BARE_FOR_A_WHILE.usual else None
    if part and (first := part.spells[0].first) >= _MIN_LIVE_PSMS and is_bare[:first].mean() < allowed:
        return part
    whole = Trouble.throughout(run, rows, is_bare, allowed)
    if whole and (run.is_final or _outlasts_lead(run, whole, allowed)):
        return whole
    if not len(rows) or sigmas_above(int(is_bare.sum()), len(rows), allowed) <= 0:
        return None
    if not run.is_final:
        return Unchecked("too close to the limit to tell yet", is_waiting=True)
    trouble = Trouble.of(run, rows, is_bare, [Spell(0, len(rows) - 1, False)])
    trouble.confidence = "possible"
    return trouble


def labelling(run: Run) -> Outcome:
    if not run.kit:
        return None
    if not run.result.engine:
        return NEEDS_FASTA
    if not run.result.space.labelling_rules:
        return Unchecked("check_labelling is off")
    psms, limits = run.psms, run.limits
    if len(psms) < (MIN_PSMS if run.is_final else _MIN_LIVE_PSMS):
        return TOO_FEW_PSMS
    lysines = psms["sequence"].str.count_matches("K", literal=True).to_numpy().astype(np.int64)
    sites = {
        "N-termini": (run.psm_rows, psms["bare_n_terminus"].to_numpy() > 0, limits.min_labelled_n_termini),
        "lysines": (*_sites(run, lysines, psms["bare_lysines"].to_numpy()), limits.min_labelled_lysines),
    }
    outcomes = {name: _under_labelling(run, *site) for name, site in sites.items()}
    alerts = [
        trouble.alert(
            "fault" if 1 - trouble.share < _HOPELESS_LABELLED else "warning",
            "labelling",
            f"Labelling is incomplete: {1 - trouble.share:.1%} of {name} carry a tag.",
            "Label again before more of the sample is used. Check that the pH is 8 to 8.5, the buffer free "
            "of amines and the reagent dry.",
            counted=f"{name} are bare",
            subject=name,
        )
        for name, trouble in outcomes.items()
        if isinstance(trouble, Trouble)
    ]
    if trouble := Trouble.throughout(
        run, run.psm_rows, psms["extra_tags"].to_numpy() > 0, _MAX_OVER_LABELLED
    ):
        message = f"{trouble.share:.0%} of peptides have a tag on a serine, threonine, tyrosine or histidine."
        action = "Quench for longer with hydroxylamine, and use less reagent next time."
        alerts.append(trouble.alert("warning", "over-labelling", message, action, counted="PSMs"))
    return alerts or next((outcome for outcome in outcomes.values() if isinstance(outcome, Unchecked)), [])


def _candidates(run: Run) -> Rows:
    """The searched scans, without those that show themselves not to be labelled peptides."""
    is_candidate = run["tag_mass"] == run.result.learned.choice.tag_mass
    shows_tags = run.has_reporters.copy()
    parents = run["parent_row"][run.has_reporters]
    shows_tags[parents[parents >= 0]] = True
    if (is_candidate & shows_tags).sum() > 0.1 * is_candidate.sum():
        is_candidate &= shows_tags
    return run.rows(is_candidate)


def _collapse(run: Run, rows: Rows) -> list[Alert]:
    """Strong spectra that stop being identified. Gradients end in weak ones, which are no evidence."""
    current = run["ion_current"][rows]
    rows = rows[current >= np.quantile(current[run.is_identified[rows]], 0.4)]
    found = run.is_identified[rows]
    rates = (
        found[: len(rows) // _RATE_BLOCK_SCANS * _RATE_BLOCK_SCANS]
        .reshape(-1, _RATE_BLOCK_SCANS)
        .mean(axis=1)
    )
    if not rates.any():
        return []
    good_rate = float(np.quantile(rates[rates >= rates.max() / 3], 0.5))
    start = _RATE_BLOCK_SCANS * int((rates >= _USUAL_DIP * good_rate).argmax() + 1)
    detector = Detector(1 - _USUAL_DIP * good_rate, 1 - _COLLAPSE * good_rate, _COLLAPSE_EVIDENCE)
    trouble = detector.find(run, rows[start:], ~found[start:])
    if not trouble or trouble.is_wash:
        return []
    message = f"Identifications fell from {good_rate:.0%} to {1 - trouble.share:.0%} of the strong MS2 scans."
    action = (
        "Unless the column is being washed, check the calibration, the collision gas and for contaminants."
    )
    alert = trouble.alert(
        "warning",
        "falling-identifications",
        message,
        action,
        counted="strong scans unexplained",
        at_most="likely",
    )
    # Without reporters, nothing tells a wash's polymers from peptides.
    return [alert if run.kit else replace(alert, confidence="possible")]


def _early_end(run: Run) -> list[Alert]:
    """Peptides that stop coming long before the run ends, as when the LC stalls while the spray goes on."""
    first_min, last_min = np.quantile(run["rt_min"][run.psm_rows], (0.03, 0.97)).tolist()
    silence_min = run["rt_min"][-1] - last_min
    least_min = _MIN_SILENCE_MIN if run.is_final else _MIN_LIVE_SILENCE_MIN
    if not silence_min > max(_MAX_SILENCE_SPANS * (last_min - first_min), least_min):
        return []
    alert = Alert(
        "warning",
        "falling-identifications",
        "Peptides have stopped coming, long before the end of the run.",
        "Check the LC's pressure, solvents and gradient.",
        round(last_min, 3),
        confidence="possible",
        evidence=f"next to none in {silence_min:.0f} min, after {last_min - first_min:.0f} min of them",
    )
    return [alert]


def _capped(run: Run, rows: Rows) -> list[Alert]:
    capped = int((run.result.records.rows["match"][:, matching.CANDIDATES][rows] >= 2 * MAX_FORMS).sum())
    message = f"{counted(capped, 'spectrum was', 'spectra were')} searched in part: too many candidates."
    action = "Use fewer variable modifications or a narrower tolerance."
    return [Alert("warning", "search-capped", message, action)] if capped else []


def identification_rate(run: Run) -> Outcome:
    if not run.result.engine:
        return NEEDS_FASTA
    rows = _candidates(run)
    if len(rows) < MIN_PSMS:
        return TOO_FEW_SCANS
    current, psms = run["ion_current"][rows], int(run.is_identified[rows].sum())
    rate = run.is_identified[rows[current >= np.median(current)]].mean()
    if rate >= _MIN_IDENTIFIED and psms >= (MIN_PSMS // 2 if run.is_final else MIN_PSMS):
        return (_collapse(run, rows) or _early_end(run)) + _capped(run, rows)
    patience_min = _PATIENCE_MIN if run.kit else _LABEL_FREE_PATIENCE_MIN
    has_waited = run.is_final or (
        len(rows) >= _PATIENCE_SCANS and not run.minutes_between(rows) < patience_min
    )
    if rate >= _MIN_IDENTIFIED or not has_waited:
        return TOO_FEW_PSMS
    alert = Alert(
        "fault" if rate < _HOPELESS_IDENTIFIED else "warning",
        "few-identifications",
        f"{f'Only {psms:,}' if psms else 'None'} of {len(rows):,} MS2 scans are identified.",
        "Check the FASTA file, the protease, the modifications and the kit; then the sample.",
        run.minute(rows[0]),
        confidence="certain" if run.is_final else "likely",
        evidence=f"{rate:.1%} of the stronger half",
    )
    return [alert, *_capped(run, rows)]
