"""The daemon's status as plain lines, for `status`, for a pipe, and for the end of a command."""

from collections.abc import Iterable
from pathlib import Path

from mzpilot.daemon.status import RunStatus, Status
from mzpilot.domain.assay_state import AssayState
from mzpilot.domain.findings import Alert, ExperimentFindings
from mzpilot.domain.shell import quoted
from mzpilot.domain.text import counted

_SHOWN_CHANGES = 5


def alert_line(alert: Alert) -> str:
    return f"{alert.severity.upper()}: {alert.summary()}"


def _indented(lines: Iterable[str]) -> list[str]:
    return [f"  {line}" for line in lines]


def _run_line(status: Status, run: RunStatus) -> str:
    if injection := status.injection(run):
        reason = injection.headline if injection.verdict == "fault" else injection.outcome()
        return f"{run.name} ({run.state}): {injection.type}, verdict {injection.verdict}. {reason}".strip()
    verdict = run.findings.verdict if run.findings else "unchecked"
    return f"{run.name} ({run.state}): {counted(run.scans, 'scan')}, verdict {verdict}."


def _run_lines(status: Status, run: RunStatus) -> list[str]:
    simulated = ", simulated data" if run.findings and run.findings.is_simulated else ""
    lines = [f"{run.name} ({run.state}{simulated})"]
    if not run.findings:
        return [*lines, f"  {counted(run.scans, 'scan')}."]
    verdict = [
        f"Verdict: {run.findings.verdict}."
        + ("" if run.findings.verdict in ("fault", "warning") else f" {run.findings.headline}")
    ]
    figures = (status.injection(run) or run.findings).summary()
    return lines + _indented([*verdict, *map(alert_line, run.findings.alerts), *figures])


def _cohort_lines(status: Status) -> list[str]:
    if not (cohort := status.cohort):
        return []
    return [*map(alert_line, cohort.alerts), *cohort.summary(), *filter(None, [cohort.calibration])]


def _experiment_lines(experiment: ExperimentFindings) -> list[str]:
    lines = list(map(alert_line, experiment.alerts))
    if experiment.proteins_quantified:
        basis = (
            " P-values are technical only, for lack of replicates."
            if experiment.p_value_basis != "replicates"
            else ""
        )
        quantified = f"{counted(experiment.proteins_quantified, 'protein')} quantified"
        lines.append(f"{quantified}; {counted(experiment.hits, 'changes', 'change')} convincingly.{basis}")
        lines += _indented(
            f"{change.protein}  {change.condition} over {change.reference}  "
            f"log2 {change.log2_fold_change:+.2f} ({change.lower95:+.2f} to {change.upper95:+.2f})"
            for change in experiment.top_changes[:_SHOWN_CHANGES]
        )
    if experiment.assay:
        lines.append(f"List for {experiment.assay.instrument}, {experiment.assay.summary()}.")
    return lines


def status_lines(status: Status) -> list[str]:
    verdict, reason = status.verdict()
    lines = [
        f"{verdict.upper()}: {reason}",
        f"mzpilot {status.version} is {status.state} on {status.address}, writing to {status.out}.",
    ]
    lines += map(alert_line, status.alerts)
    current = status.current_runs()
    for run in status.runs:
        lines += _run_lines(status, run) if run in current else [_run_line(status, run)]
    return lines + _cohort_lines(status) + _experiment_lines(status.experiment)


def progress_line(status: Status) -> str:
    """Everything that moves, in one line."""
    parts = [status.verdict()[0].upper()]
    for run in status.current_runs():
        if injection := status.injection(run):
            parts.append(
                f"{run.name} {run.state}, {injection.with_peak} of {counted(injection.precursors, 'peak')}"
            )
            parts += filter(None, [injection.outcome()])
        else:
            parts.append(f"{run.name} {run.state}, {counted(run.scans, 'scan')}")
        if run.lag_ms is not None:
            parts.append(f"{sum(run.scans_per_s.values()):,.0f}/s, lag {run.lag_ms:,.1f} ms")
        if run.findings and run.findings.identifications:
            parts.append(run.findings.identifications.summary())
    if status.experiment.assay:
        parts.append(f"list {status.experiment.assay.summary()}")
    return " | ".join(parts if status.runs else [*parts, "waiting for a run"])


def _import_line(assay: AssayState) -> str:
    first, count = Path(assay.method_file), assay.injections
    if count == 1:
        return f"Import {first} into the method editor."
    names = (first.name.replace(f"1of{count}", f"{number}of{count}") for number in range(1, count + 1))
    files = ", ".join(str(first.with_name(name)) for name in names)
    return f"Each sample needs {count} injections. Import each of these as a method of its own: {files}."


def closing_lines(status: Status) -> list[str]:
    lines = [alert_line(alert) for alert in status.alerts if alert.code == "corrected"]
    for run in status.runs:
        injection = status.injection(run)
        if not injection or run is status.runs[-1]:
            lines += _run_lines(status, run)
        elif injection.verdict == "fault":
            lines.append(_run_line(status, run))
    lines += _cohort_lines(status) + _experiment_lines(status.experiment)
    if status.cohort:
        scores, table = Path(status.out, "scores.tsv"), Path(status.out, "cohort.tsv")
        lines.append(f"Tables and reports are in {status.out}. Start with {Path(status.out, 'cohort.html')}.")
        lines.append(
            f"The calls are in {scores}."
            if status.cohort.calls
            else f"To find a panel: mzpilot panel discover {quoted(table)} --case CLASS -o panel.onnx"
        )
    elif status.runs:
        report = Path(status.out, status.runs[-1].name, "report.html")
        lines.append(f"Tables and reports are in {status.out}. Start with {report}.")
    if (assay := status.experiment.assay) and assay.transitions:
        lines.append(_import_line(assay))
        method = Path(assay.method_file)
        if method.with_suffix(".xml").exists():
            lines.append(f"Thermo's method XML is beside it, as {method.with_suffix('.xml').name}.")
        scouting = ", ".join(map(str, sorted(method.parent.glob(f"scouting*{method.suffix}"))))
        if scouting and assay.timing != "measured times":
            lines.append(f"For a scheduled list, first run {scouting}, and send that to this daemon.")
    return lines or ["No run arrived."]
