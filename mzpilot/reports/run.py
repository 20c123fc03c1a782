"""The page about one run: no script, and nothing to fetch."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from mzpilot.domain.findings import Alert, RunFindings
from mzpilot.reports import run_charts
from mzpilot.reports.rendering import write_html
from mzpilot.reports.run_charts import ChannelLevels, Composition, Series

_SHOWN_HITS = 30
VERDICT_WORDS = {"fault": "Fault", "warning": "Warning", "unchecked": "Not judged", "ok": "No fault found"}


@dataclass(frozen=True)
class ProteinChanges:
    changes: pl.DataFrame  # as in `proteins.tsv`
    hits: pl.DataFrame  # some of those rows, the clearest first
    alerts: Sequence[Alert] = ()
    compositions: Sequence[Composition] = ()


@dataclass(frozen=True)
class RunDetail:
    """What the page shows beyond the findings."""

    ion_current: Series = field(default_factory=dict)
    mass_error_ppm: Series = field(default_factory=dict)
    channels: ChannelLevels | None = None
    proteins: ProteinChanges | None = None


def _two_places(bound: float | None) -> str:
    return f"{bound:+.2f}" if bound is not None and math.isfinite(bound) else "open"


def _protein_values(proteins: ProteinChanges) -> dict[str, object]:
    changes, shown = proteins.changes, proteins.hits.head(_SHOWN_HITS)
    return {
        "alerts": proteins.alerts,
        "count": changes["protein"].n_unique(),
        "hit_count": len(proteins.hits),
        "is_technical": (changes["p_value_basis"] != "replicates").any(),
        "volcano": run_charts.volcano(changes, proteins.hits) if len(changes) else None,
        "intervals": run_charts.intervals(shown) if len(shown) else None,
        "hits": shown.to_dicts(),
        "ternaries": [(each, run_charts.ternary(each)) for each in proteins.compositions],
    }


def write_run_report(path: Path, findings: RunFindings, detail: RunDetail) -> None:
    channels = detail.channels
    values = {
        "title": findings.name,
        "findings": findings,
        "verdict": VERDICT_WORDS[findings.verdict],
        "gradient": run_charts.gradient_charts(findings, detail.ion_current, detail.mass_error_ppm),
        "bars": any(findings.channel_shares.values()) and run_charts.channel_bars(findings, channels),
        "heat_map": channels and run_charts.channel_heat_map(findings, channels),
        "proteins": detail.proteins and _protein_values(detail.proteins),
    }
    write_html(path, "run.html", values, {"two_places": _two_places})
