"""The dashboard: one status drawn to fit a terminal of 80 by 24 or more."""

import textwrap

from rich import box
from rich.console import Group, RenderableType
from rich.layout import Layout
from rich.panel import Panel
from rich.table import Column, Table
from rich.text import Text

from mzpilot.daemon.charts import ChannelBars, Trace
from mzpilot.daemon.status import RunStatus, Status
from mzpilot.domain.cohort_findings import CohortFindings, InjectionFindings
from mzpilot.domain.findings import ExperimentFindings, RunFindings
from mzpilot.domain.text import counted, printable

_COLOUR = {"fault": "red", "warning": "yellow", "unchecked": "blue", "ok": "green", "note": "bright_black"}
_ROOMY_HEIGHT, _ROOMY_WIDTH = 34, 120
_LEAST_DRIFT_SCALE_MIN = 0.5  # so that jitter does not look like drift


def _line(text: str, style: str = "") -> Text:
    """Text that is never read as markup, and never wraps."""
    return Text(printable(text).replace("\n", " "), style, no_wrap=True, overflow="ellipsis")


def _panel(title: str, *content: RenderableType, footer: str = "") -> Panel:
    return Panel(
        Group(*content),
        box.ROUNDED,
        title=_line(title, "bold default"),
        title_align="left",
        subtitle=_line(footer, "default") if footer else None,
        subtitle_align="left",
        border_style="bright_black",
    )


def _heading(status: Status, run: RunStatus | None, width: int) -> Table:
    heading = Table.grid(Column(ratio=1, no_wrap=True), Column(justify="right", no_wrap=True), expand=True)
    left = Text.assemble(
        (" mzpilot ", "bold reverse"),
        " ",
        _line(run.name if run else status.out, "bold"),
        overflow="ellipsis",
    )
    right = _line(f" {status.state if status.state != 'listening' or not run else run.state} ")
    if run and run.findings and run.findings.is_simulated:
        right.append(" SIMULATED DATA ", "bold reverse magenta")
    if width >= _ROOMY_WIDTH or not run:
        right.append(f" {status.address} ", "dim")
    heading.add_row(left, right)
    return heading


def _verdict(status: Status, width: int, max_lines: int) -> tuple[Panel, int]:
    """The panel and its height. Alerts wrap while there is room; past that, their number is given."""
    verdict, reason = status.verdict()
    entries: list[tuple[str, str]] = [(alert.severity, alert.summary()) for alert in status.all_alerts()]
    if verdict in ("ok", "unchecked"):
        entries.insert(0, (verdict, reason))
    lines: list[Text] = []
    shown = 0
    for severity, message in entries[:max_lines]:
        serious_to_come = sum(later != "note" for later, _ in entries[shown + 1 : max_lines])
        room = max_lines - len(lines) - serious_to_come
        if room < 1:
            break
        for number, part in enumerate(
            textwrap.wrap(message, max(width - 6, 20), max_lines=room, placeholder=" …")
        ):
            lines.append(
                Text.assemble(
                    ("  " if number else "● ", _COLOUR[severity]),
                    _line(part, "dim" if severity == "note" else ""),
                )
            )
        shown += 1
    hidden = Text(f"{len(entries) - shown} more in 'mzpilot status'") if shown < len(entries) else None
    title = Text(f" {verdict.upper()} ", f"bold reverse {_COLOUR[verdict]}")
    panel = Panel(
        Group(*lines),
        box.ROUNDED,
        title=title,
        title_align="left",
        subtitle=hidden,
        subtitle_align="right",
        border_style=_COLOUR[verdict],
    )
    return panel, len(lines) + 2


def _rates(run: RunStatus) -> Text:
    text = _line(f" {counted(run.scans, 'scan')}", "bold")
    if run.lag_ms is not None:
        levels = "  ".join(f"{level.upper()} {rate:,.0f}/s" for level, rate in run.scans_per_s.items())
        lag = f"{run.lag_ms:.1f} ms" if run.lag_ms < 1000 else f"{run.lag_ms / 1000:,.1f} s"
        text.append(f"   {levels}   lag {lag}", "not bold")
    if run.findings and run.findings.orphan_scans:
        text.append(f"   {counted(run.findings.orphan_scans, 'orphan')}", "not bold")
    return text


def _gradient(findings: RunFindings, height: int) -> Panel:
    found = findings.identifications
    fills = findings.fills[:3]
    unit = max(height // (3 + len(fills) + 2 * bool(found)), 1)
    psm_height = min(2 * unit, max((height - unit * len(fills)) // 2, 1)) if found else 0
    grid = Table.grid(Column(no_wrap=True), Column(ratio=1), padding=(0, 1), expand=True)
    grid.add_row(
        "Ion current",
        Trace(findings.ion_current_by_time, max(height - psm_height - unit * len(fills), 1), "cyan"),
    )
    for level in fills:
        share = "?" if level.target_share is None else f"{level.target_share:.0%}"
        grid.add_row(
            f"MS{level.ms_level} AGC {share:>4}",
            Trace(level.target_share_by_time, unit, "blue" if level.ms_level % 2 else "magenta", 1.0),
        )
    if found:
        grid.add_row("PSMs", Trace(found.psms_by_time, psm_height, "green"))
    span = "" if findings.last_min is None else f", {findings.first_min:.1f} to {findings.last_min:.1f} min"
    return _panel(f"Gradient{span}", grid, footer="AGC: fills that reached the target")


def _channels(findings: RunFindings, height: int) -> Panel:
    if not findings.channel_shares:
        return _panel("Channels", Text(printable(findings.kit_reason), "dim"))
    offset = findings.reporter_offset_ppm
    title = f"{findings.kit}, MS{findings.quant_level}"
    return _panel(
        title,
        ChannelBars(findings.channel_shares, height),
        footer="" if offset is None else f"offset {offset:+.1f} ppm",
    )


def _identifications(findings: RunFindings | None) -> Text:
    if not findings or not findings.identifications:
        return _line(" No identifications: there is no FASTA file." if findings else "", "dim")
    found = findings.identifications
    text = _line(f" {found.summary()}", "bold")
    text.append(" at 1% FDR", "not bold dim")
    if found.labelled_n_termini is not None:
        text.append(
            f"   labelled {min(found.labelled_n_termini, found.labelled_lysines or 1):.1%}", "not bold"
        )
    return text


def _changes(experiment: ExperimentFindings, height: int, width: int) -> Panel:
    basis = "p-values technical only" if experiment.p_value_basis == "technical only" else ""
    title = f"Top changes: {experiment.hits:,} of {counted(experiment.proteins_quantified, 'protein')}"
    if not experiment.top_changes:
        return _panel(title, _line("No convincing change so far.", "dim"), footer=basis)
    is_wide = width >= _ROOMY_WIDTH
    numbers = ["log2", "95% interval", "q", *["peptides"] * is_wide]
    columns = [
        Column("protein", ratio=1, no_wrap=True),
        Column("contrast", no_wrap=True, max_width=width // 4),
    ]
    columns += [
        *(Column(name, justify="right", no_wrap=True) for name in numbers),
        Column("list", no_wrap=True),
    ]
    table = Table(*columns, box=None, expand=True, pad_edge=False, header_style="dim")
    listed = experiment.assay.proteins if experiment.assay else []
    for change in experiment.top_changes[: max(height - 1, 1)]:
        table.add_row(
            _line(change.protein),
            _line(f"{change.condition}:{change.reference}"),
            Text(
                f"{change.log2_fold_change:+.2f}", "bold red" if change.log2_fold_change > 0 else "bold blue"
            ),
            f"{change.lower95:+.2f} {change.upper95:+.2f}",
            f"{change.q_value:.0e}",
            *[str(change.n_peptides)] * is_wide,
            Text("yes", "green") if change.protein in listed else "",
        )
    return _panel(title, table, footer=basis)


def _list(experiment: ExperimentFindings, width: int) -> Text:
    if not experiment.assay:
        return _line(" No transition list yet.", "dim")
    text = _line(f" {experiment.assay.instrument} list ", "bold")
    text.append(experiment.assay.summary(), "not bold")
    if width >= _ROOMY_WIDTH:
        text.append(f"   {printable(experiment.assay.method_file)}", "not bold dim")
    return text


def _injection_line(injection: InjectionFindings) -> Text:
    text = _line(f" Injection {injection.order}, {injection.type}", "bold")
    figures = [f"{injection.with_peak}/{counted(injection.precursors, 'peak')}"]
    figures += [
        f"{injection.standards - injection.lost_standards}/{counted(injection.standards, 'standard')}"
    ] * bool(injection.standards)
    counts = (injection.truncated, "cut"), (injection.shifted_ion_ratios, "odd ion ratios")
    figures += [f"{count} {name}" for count, name in counts if count]
    text.append("".join(f"   {figure}" for figure in figures), "not bold")
    return text


def _trends(cohort: CohortFindings, height: int) -> Panel:
    shifts, signals = cohort.shift_min_by_injection, cohort.relative_signal_by_injection
    shift, signal = (
        next((each for each in reversed(values) if each is not None), None) for values in (shifts, signals)
    )
    earliest = min((each for each in shifts if each is not None), default=0)
    raised = [None if each is None else each - earliest for each in shifts]
    grid = Table.grid(Column(no_wrap=True), Column(ratio=1), padding=(0, 1), expand=True)
    grid.add_row(
        "Drift" + ("" if shift is None else f" {shift:+.2f} min"),
        Trace(
            raised,
            height - height // 2,
            "magenta",
            max(_LEAST_DRIFT_SCALE_MIN, *(each or 0 for each in raised)),
        ),
    )
    grid.add_row("Signal" + ("" if signal is None else f" {signal:.0%}"), Trace(signals, height // 2, "cyan"))
    verdicts = ", ".join(f"{count} {name}" for name, count in cohort.verdicts.items())
    return _panel(f"Cohort: {verdicts}", grid, footer=", ".join(cohort.quality()))


def _injections(cohort: CohortFindings, height: int, width: int) -> Panel:
    columns = [Column("run", no_wrap=True, max_width=width // 4), Column("type"), Column("verdict")]
    columns += [Column(name, justify="right", no_wrap=True) for name in ("peaks", "list")]
    last = Column("panel" if cohort.calls else "", ratio=1, no_wrap=True)
    table = Table(*columns, last, box=None, expand=True, pad_edge=False, header_style="dim")
    for each in cohort.latest[::-1][: max(height - 1, 1)]:
        table.add_row(
            _line(each.run),
            each.type,
            Text(each.verdict, _COLOUR[each.verdict]),
            f"{each.with_peak}/{each.precursors}",
            f"v{each.method_version}" if each.method_version else "",
            _line(each.outcome(), "bold")
            if each.score is not None
            else _line(each.outcome() or each.headline, "dim"),
        )
    calls = ", ".join(f"{count} {name}" for name, count in cohort.calls.items())
    return _panel("Latest injections", table, footer=calls and f"{calls}. For research use only")


def _is_targeted(status: Status, run: RunStatus | None) -> bool:
    """A run that has shown nothing yet is taken to be like the one before, so the screen stays still."""
    judged = [each for each in status.runs if each.findings]
    return any(status.injection(each) for each in ([run] if run and run.findings else judged[-1:]))


def dashboard(status: Status, width: int, height: int) -> RenderableType:
    run = next(reversed(status.current_runs()), None)
    findings = run.findings if run else None
    verdict, verdict_height = _verdict(status, width, 4 if height < _ROOMY_HEIGHT else height // 5)
    rest = max(height - verdict_height - 4, 10)
    if status.cohort and _is_targeted(status, run):
        trends_height, screen = max(rest * 2 // 5, 6), Layout()
        screen.split_column(
            Layout(_heading(status, run, width), size=1),
            Layout(verdict, size=verdict_height),
            Layout(_injection_line(status.cohort.latest[-1]), size=1),
            Layout(_trends(status.cohort, trends_height - 2), size=trends_height),
            Layout(_injections(status.cohort, rest - trends_height - 1, width)),
            Layout(_list(status.experiment, width), size=1),
        )
        return screen
    charts_height = max(rest * 11 // 20, 7)
    charts = Layout(_panel("Gradient", _line("Waiting for scans.", "dim")), size=charts_height)
    if findings:
        channels_width = (
            max(min(len(findings.channel_shares) * (6 if width >= _ROOMY_WIDTH else 3), width // 2 - 4), 24)
            + 4
        )
        charts.split_row(
            Layout(_gradient(findings, charts_height - 2)),
            Layout(_channels(findings, charts_height - 2), size=channels_width),
        )
    screen = Layout()
    screen.split_column(
        Layout(_heading(status, run, width), size=1),
        Layout(verdict, size=verdict_height),
        Layout(_rates(run) if run else Text(), size=1),
        charts,
        Layout(_identifications(findings), size=1),
        Layout(_changes(status.experiment, rest - charts_height - 2, width)),
        Layout(_list(status.experiment, width), size=1),
    )
    return screen


def no_answer(message: str) -> RenderableType:
    """Shown in place of everything else, so that an old verdict is never taken for a current one."""
    return Panel(
        Text(printable(message)),
        box.ROUNDED,
        title=Text(" NO DAEMON ", "bold reverse red"),
        title_align="left",
        border_style="red",
    )
