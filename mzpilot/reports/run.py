"""The page about one run."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mzpilot.domain.findings import RunFindings
from mzpilot.reports.page import Section, write_page

_BLUE, _ORANGE, _GREY = "#2a6fb0", "#d9730d", "#a9b1bd"
_SHOWN_HITS = 50


def _gradient_figure(findings: RunFindings) -> Figure:
    def draw(axes: Axes, values: list[float | None], **style: Any) -> None:
        minutes = np.linspace(findings.first_min or 0, findings.last_min or 0, 2 * len(values) + 1)[1::2]
        axes.plot(minutes, np.array(values, np.float64), **style)

    found = findings.identifications
    figure = Figure(figsize=(9, 5 if found else 3.6))
    current, fills, *rest = figure.subplots(3 if found else 2, sharex=True)
    draw(current, findings.ion_current_by_time, color=_BLUE)
    current.set(ylabel="Ion current", ylim=0)
    for level in findings.fills:
        draw(fills, level.target_share_by_time, label=f"MS{level.ms_level}")
    fills.set(ylabel="Fills at AGC target", ylim=(-0.05, 1.05))
    fills.legend(frameon=False, loc="center left", bbox_to_anchor=(1, 0.5))
    if found:
        draw(rest[0], found.psms_by_time, color=_BLUE)
        rest[0].set(ylabel="PSMs at 1% FDR", ylim=0)
    figure.axes[-1].set_xlabel("Retention time (min)")
    figure.subplots_adjust(0.08, 0.12, 0.89, 0.95)
    return figure


def _channel_figure(findings: RunFindings) -> Figure:
    figure = Figure(figsize=(9, 2.4))
    axes = figure.subplots()
    axes.bar(list(findings.channel_shares), list(findings.channel_shares.values()), color=_BLUE)
    axes.set_ylabel("Median share")
    axes.tick_params("x", rotation=90 * (len(findings.channel_shares) > 18))
    figure.subplots_adjust(0.08, 0.22, 0.89, 0.95)
    return figure


def _volcano_figure(changes: pl.DataFrame, hits: pl.DataFrame) -> Figure:
    figure = Figure(figsize=(9, 3.6))
    axes = figure.subplots()
    for rows, colour, name in (
        (changes, _GREY, "every comparison"),
        (hits, _ORANGE, "a hit's clearest change"),
    ):
        axes.plot(
            rows["log2_fold_change"],
            -np.log10(rows["p_value"].to_numpy().clip(1e-300)),
            ".",
            color=colour,
            label=name,
        )
    axes.set(xlabel="log2 fold change", ylabel="-log10 p")
    axes.legend(frameon=False)
    figure.subplots_adjust(0.08, 0.14, 0.89, 0.95)
    return figure


def write_run_report(
    path: Path, findings: RunFindings, changes: pl.DataFrame | None, hits: pl.DataFrame | None
) -> None:
    alerts = pl.DataFrame(
        [(alert.severity, alert.since_min, alert.message, alert.action) for alert in findings.alerts],
        pl.Schema(
            {"Severity": pl.String, "Since (min)": pl.Float64, "What": pl.String, "What to do": pl.String}
        ),
        orient="row",
    )
    verdict = [
        *["These data are simulated."] * findings.is_simulated,
        findings.headline,
        f"Checked: {', '.join(findings.checked)}. Not checked: {', '.join(findings.not_checked)}.",
    ]
    sections = [
        Section(f"Verdict: {findings.verdict}", verdict, table=alerts if len(alerts) else None),
        Section(
            "Along the gradient",
            findings.summary(),
            [_gradient_figure(findings)] if findings.ion_current_by_time else [],
        ),
    ]
    if findings.channel_shares:
        sections.append(Section("Channels", figures=[_channel_figure(findings)]))
    if changes is not None and hits is not None and len(changes):
        text = [
            f"{changes['protein'].n_unique():,} proteins are quantified, and {len(hits):,} change convincingly."
        ]
        if (changes["p_value_basis"] != "replicates").any():
            text.append(
                "Without biological replicates, p-values are technical only: they compare these channels, not the conditions."
            )
        columns = (
            "protein",
            "condition",
            "reference",
            "log2_fold_change",
            "lower95",
            "upper95",
            "q_value",
            "n_peptides",
        )
        table = hits.head(_SHOWN_HITS).select(columns) if len(hits) else None
        sections.append(Section("Changes", text, [_volcano_figure(changes, hits)], table))
    write_page(path, findings.name, sections)
