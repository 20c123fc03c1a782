"""A run's findings: its figures, its alerts and the verdict on them."""

from mzpilot.domain.findings import Alert, RunFindings, Verdict
from mzpilot.workflows import checks, measures
from mzpilot.workflows.inputs import Inputs
from mzpilot.workflows.layout import typical_shares
from mzpilot.workflows.results import RunResult


def _verdict(
    alerts: list[Alert], checked: list[str], not_checked: list[str], is_final: bool
) -> tuple[Verdict, str]:
    serious = [alert for alert in alerts if alert.severity != "note"]
    if serious:
        more = f" ({len(serious) - 1} more)" if len(serious) > 1 else ""
        return "fault" if serious[0].severity == "fault" else "warning", serious[0].message + more
    if not set(checked) & set(checks.DECISIVE_CHECKS):
        return (
            "unchecked",
            "There is too little in this run to judge it." if is_final else "Too early to judge.",
        )
    return "ok", f"No fault in {len(checked)} checks. Not checked: {', '.join(not_checked)}."


def run_findings(result: RunResult, inputs: Inputs) -> RunFindings:
    facts, choice = result.facts, result.learned.choice
    gradient = measures.Gradient(facts["rt_min"])
    identifications = measures.identifications(result, gradient) if result.engine else None
    run = checks.Run(result, inputs, identifications)
    outcomes = {name: check(run) for name, check in checks.CHECKS.items()}
    alerts = [alert for outcome in outcomes.values() for alert in outcome or ()]
    alerts.sort(key=Alert.gravity)
    checked = [name for name, outcome in outcomes.items() if outcome is not None]
    not_checked = [*(name for name in outcomes if name not in checked), *checks.NEVER_CHECKED]
    verdict, headline = _verdict(alerts, checked, not_checked, result.is_final)
    surveys = facts[facts["ms_level"] == facts["ms_level"].min(initial=127)]
    shares = typical_shares(result.heights[result.quant_rows]).round(4).tolist()
    return RunFindings(
        name=result.info.name,
        is_final=result.is_final,
        is_simulated=result.info.is_simulated,
        verdict=verdict,
        headline=headline,
        alerts=alerts,
        checked=checked,
        not_checked=not_checked,
        scans=len(facts),
        chromatograms=result.info.chromatograms,
        orphan_scans=checks.orphan_scans(result),
        first_min=gradient.first_min,
        last_min=gradient.last_min,
        kit=choice.kit.name if choice.kit else None,
        quant_level=choice.level,
        kit_reason=choice.reason,
        channel_shares=dict(zip(choice.kit.channels if choice.kit else (), shares, strict=True)),
        reporter_offset_ppm=measures.median(facts["reporter_offset_ppm"]),
        median_isolation_specificity=measures.median(facts["isolation_specificity"][facts["ms_level"] == 2]),
        ion_current_by_time=gradient.means(surveys["rt_min"], surveys["ion_current"]),
        fills=measures.level_fills(result, gradient),
        identifications=identifications,
    )
