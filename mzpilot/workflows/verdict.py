"""A run's findings: its figures, its alerts and the verdict on them."""

import numpy as np

from mzpilot.domain.findings import Alert, RunFindings, Verdict
from mzpilot.domain.text import counted
from mzpilot.workflows import measures
from mzpilot.workflows.checks import CHECKS, DECISIVE_CHECKS
from mzpilot.workflows.checks.delivery import is_orphan
from mzpilot.workflows.checks.isolation import sampled_sps_match
from mzpilot.workflows.checks.run import Run, Unchecked
from mzpilot.workflows.inputs import Inputs
from mzpilot.workflows.layout import typical_shares
from mzpilot.workflows.results import RunResult

_MAX_SCANS_FOR_SHARES = 8000


def _verdict(
    alerts: list[Alert], checked: list[str], unchecked: dict[str, Unchecked], is_final: bool
) -> tuple[Verdict, str]:
    if serious := [alert for alert in alerts if alert.severity != "note"]:
        more = f" ({len(serious) - 1} more)" if len(serious) > 1 else ""
        when = f" {serious[0].when()}." if serious[0].until_min is not None else ""
        return "fault" if serious[0].severity == "fault" else "warning", serious[0].message + when + more
    # With no kit declared, a labelling that failed altogether looks like a label-free run.
    if absence := next(
        (alert for alert in alerts if alert.code == "no-reporters" and alert.until_min is None), None
    ):
        return "unchecked", f"{absence.message} If the run is label-free, say so with --tags none."
    waiting = [name for name in DECISIVE_CHECKS if name in unchecked and unchecked[name].is_waiting]
    if waiting or not set(checked) & set(DECISIVE_CHECKS):
        start = "There is too little in this run to judge" if is_final else "Too early to judge"
        if not waiting:
            return "unchecked", "Without reporter ions or identifications, the sample cannot be judged."
        return "unchecked", f"{start}: {', '.join(waiting)}."
    cleared = sum(alert.until_min is not None for alert in alerts)
    sentences = [f"No fault in {counted(len(checked), 'check')}."]
    sentences += [f"{counted(cleared, 'earlier alert has', 'earlier alerts have')} cleared."] * bool(cleared)
    if any(alert.code == "kit-assumed" for alert in alerts):
        sentences.append("The kit was not declared, so a dead channel at its end could be missed.")
    sentences += [f"Not checked: {', '.join(unchecked)}."] * bool(unchecked)
    return "ok", " ".join(sentences)


def _channel_shares(run: Run) -> dict[str, float]:
    if not run.kit:
        return {}
    rows = run.thinned(run.peptide_rows(), _MAX_SCANS_FOR_SHARES, keeps_latest=False)
    return dict(zip(run.kit.channels, typical_shares(run.heights(rows)).round(4).tolist(), strict=True))


def run_findings(result: RunResult, inputs: Inputs) -> RunFindings:
    """Judge a run, whole or so far. It keeps no state: the same records always give the same findings."""
    run, choice = Run(result, inputs), result.learned.choice
    outcomes = {name: check(run) for name, check in CHECKS.items()}
    checked = {name: outcome for name, outcome in outcomes.items() if isinstance(outcome, list)}
    unchecked = {name: outcome for name, outcome in outcomes.items() if isinstance(outcome, Unchecked)}
    alerts = sorted(
        (alert for outcome in checked.values() for alert in outcome),
        key=lambda alert: (alert.gravity(), alert.until_min is not None),
    )
    verdict, headline = _verdict(alerts, list(checked), unchecked, result.is_final)
    gradient = measures.Gradient(run["rt_min"])
    surveys = np.flatnonzero(run["ms_level"] == run["ms_level"].min(initial=127))
    return RunFindings(
        name=result.info.name,
        is_final=result.is_final,
        is_simulated=result.info.is_simulated,
        verdict=verdict,
        headline=headline,
        alerts=alerts,
        checked=list(checked),
        not_checked=list(unchecked),
        scans=len(result.records),
        chromatograms=result.info.chromatograms,
        orphan_scans=int(is_orphan(run).sum()),
        first_min=gradient.first_min,
        last_min=gradient.last_min,
        kit=choice.kit.name if choice.kit else None,
        quant_level=choice.level,
        kit_reason=choice.reason,
        channel_shares=_channel_shares(run),
        reporter_offset_ppm=measures.median(run["reporter_offset_ppm"]),
        median_isolation_specificity=measures.median(run["isolation_specificity"][run["ms_level"] == 2]),
        ion_current_by_time=gradient.means(run["rt_min"][surveys], run["ion_current"][surveys]),
        fills=measures.level_fills(result, gradient),
        identifications=measures.identifications(result, gradient) if result.engine else None,
        why_not_checked={name: outcome.reason for name, outcome in unchecked.items()},
        median_sps_match=measures.median(sampled_sps_match(run)[1]),
    )
