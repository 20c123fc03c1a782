"""Gathering what a run's report shows beyond its findings."""

import numpy as np
import polars as pl

from mzpilot.domain.text import counted
from mzpilot.reports.run import ProteinChanges, RunDetail
from mzpilot.reports.run_charts import ChannelLevels, Composition, Floats, Series
from mzpilot.transitions.hits import convincing_hits
from mzpilot.workflows.checks.channels import channel_levels
from mzpilot.workflows.checks.run import Run, Unchecked
from mzpilot.workflows.checks.voltages import voltage_groups
from mzpilot.workflows.inputs import Inputs
from mzpilot.workflows.plexes import Mix
from mzpilot.workflows.quantify import Quantities
from mzpilot.workflows.results import RunResult

_MAX_DOTS = 4000
_TRACE_STEPS = 900
_TERNARY_HITS = 5


def _ion_current(run: Run) -> Series:
    """The lowest and highest scan of each short step, so that no dropout is averaged away."""
    series = {}
    for name, part in voltage_groups(run).items():
        rows = part.rows(run["ms_level"] == 1)
        if (size := len(rows) // _TRACE_STEPS) > 2:
            steps = rows[: len(rows) // size * size].reshape(-1, size)
            extremes = run["ion_current"][steps].argsort(axis=1)[:, [0, -1]]
            rows = np.unique(np.take_along_axis(steps, extremes, axis=1))
        series[name] = run["rt_min"][rows], run["ion_current"][rows].astype(np.float64)
    return series


def _mass_errors(run: Run) -> Series:
    series = {}
    if len(run.psms):
        psms = run.psms.gather_every(len(run.psms) // _MAX_DOTS + 1)
        series["precursors"] = psms["rt_min"].to_numpy(), psms["precursor_error_ppm"].to_numpy()
    if len(rows := run.thinned(run.rows(np.isfinite(run["reporter_offset_ppm"])), _MAX_DOTS)):
        series["reporters"] = run["rt_min"][rows], run["reporter_offset_ppm"][rows]
    return series


def _channels(run: Run) -> ChannelLevels | None:
    if not run.kit or isinstance(levels := channel_levels(run), Unchecked):
        return None
    conditions = [
        sample.condition if sample and not sample.is_empty else "empty" for sample in run.samples or ()
    ]
    return ChannelLevels(run["rt_min"][levels.rows], levels.values, conditions)


def _three_parts(mix: Mix, condition: str, reference: str) -> dict[str, list[str]] | None:
    """Channels by name: the reference, the condition and all others, or else a condition cut in two."""
    parts = {
        name: [channel for channel, sample in mix.samples.items() if sample.condition == name]
        for name in (reference, condition)
    }
    if others := [channel for channel, sample in mix.samples.items() if sample.condition not in parts]:
        parts["the other channels"] = others
    else:
        name = max(parts, key=lambda name: len(parts[name]))
        channels = parts.pop(name)
        half = len(channels) // 2
        parts = {f"{name} (1st half)": channels[:half], f"{name} (2nd half)": channels[half:], **parts}
    return parts if len(parts) == 3 and all(parts.values()) else None


def _composition(mix: Mix, psms: pl.DataFrame, change: dict, title: str, caption: str) -> Composition | None:
    if not (parts := _three_parts(mix, change["condition"], change["reference"])):
        return None
    shown = psms.gather_every(len(psms) // _MAX_DOTS + 1)
    amounts: Floats = np.column_stack([shown.select(part).to_numpy().mean(axis=1) for part in parts.values()])
    first, second, third = parts
    signal = amounts.sum(axis=1) / shown["noise"].to_numpy()
    return Composition(
        title, f"{counted(len(psms), 'PSM')}{caption}", (first, second, third), amounts, signal
    )


def _proteins(quantities: Quantities) -> ProteinChanges:
    changes, compositions = quantities.changes, []
    hits = convincing_hits(changes)
    if len(changes) and quantities.mixes:
        mix = quantities.mixes[0]
        compositions.append(_composition(mix, mix.psms, changes.row(0, named=True), "All proteins", ""))
        for hit in hits.head(_TERNARY_HITS).iter_rows(named=True):
            psms, caption = (
                mix.psms.filter(protein=hit["protein"]),
                f", log2 change {hit['log2_fold_change']:+.2f}",
            )
            compositions.append(_composition(mix, psms, hit, hit["protein"], caption))
    return ProteinChanges(changes, hits, quantities.alerts, list(filter(None, compositions)))


def run_detail(result: RunResult, inputs: Inputs, quantities: Quantities | None) -> RunDetail:
    run = Run(result, inputs)
    proteins = _proteins(quantities) if quantities and run.kit else None
    return RunDetail(_ion_current(run), _mass_errors(run), _channels(run), proteins)
