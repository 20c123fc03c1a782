"""Joining runs into plexes: what is in each channel, impurities corrected, and signals in units of noise."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from mzpilot.domain.findings import Alert
from mzpilot.domain.reporters import SCAN_FACTS, ReporterTable
from mzpilot.domain.samples import ChannelSample, RunEntry, SampleSheet
from mzpilot.errors import UserError
from mzpilot.quant.composition import Floats, correct_impurities
from mzpilot.quant.fractions import foreign_fractions
from mzpilot.workflows.inputs import Inputs
from mzpilot.workflows.layout import empty_channels, typical_shares

_WEAKEST_PEAKS = 0.002  # the quantile of all peaks that is taken as the detection limit
_LIMIT_OVER_NOISE = 2.0
_DEAD_SHARE = 0.05  # of the typical channel
_MIN_SCANS_TO_CALL_DEAD = 10


@dataclass(frozen=True)
class Mix:
    """The PSMs of one plex. Channel columns hold corrected heights, and `noise` is in their unit."""

    name: str
    psms: pl.DataFrame
    samples: dict[str, ChannelSample]  # by channel
    is_enriched: bool


def _entry(table: ReporterTable, sheet: SampleSheet | None) -> RunEntry:
    """A sheet may know a run by its own name, by its plex's, or by that of the file that it came from."""
    if not sheet:
        return RunEntry(table.run, table.plex)
    errors = []
    for name in filter(None, (table.run, table.plex, table.source)):
        try:
            return sheet.entry_of(name)
        except UserError as error:
            errors.append(error)
    raise errors[0]


def _noise(psms: pl.DataFrame, heights: Floats) -> Floats:
    """From summed S/N where that is known. Otherwise from the weakest peaks, and as 1 / injection time."""
    noise = heights.sum(axis=1) / psms["ssn"].to_numpy().clip(1e-9)
    unknown = ~(psms["ssn"].to_numpy() > 0)
    if unknown.any():
        fill = psms["injection_ms"].to_numpy()[unknown]
        fill = np.where(fill > 0, fill, np.median(fill[fill > 0]) if (fill > 0).any() else 1.0)
        charges = heights[unknown] * fill[:, None]
        noise[unknown] = np.quantile(charges[charges > 0], _WEAKEST_PEAKS) / _LIMIT_OVER_NOISE / fill
    return noise


def _declared(
    table: ReporterTable, plex: str, sheet: SampleSheet | None, present: list[str]
) -> dict[str, ChannelSample]:
    layout = sheet.layout(plex, table.kit) if sheet else table.samples
    listed = zip(table.kit.channels, layout, strict=False)
    samples = {name: sample for name, sample in listed if sample and not sample.is_empty}
    if missing := [name for name in samples if name not in present]:
        raise UserError(
            f"The sample sheet has samples in {', '.join(missing)}, for which {table.run} has no "
            "column. Export those channels, or mark them as empty."
        )
    return samples


def _samples(
    table: ReporterTable, plex: str, psms: pl.DataFrame, inputs: Inputs, alerts: list[Alert]
) -> dict[str, ChannelSample]:
    kit, quant = table.kit, inputs.settings.quant
    present = [name for name in kit.channels if name in psms.columns]
    heights = psms.select(
        pl.col(name) if name in present else pl.lit(0.0).alias(name) for name in kit.channels
    ).to_numpy()
    is_declared = bool(inputs.samples or table.samples)
    samples = (
        _declared(table, plex, inputs.samples, present)
        if is_declared
        else {name: ChannelSample(name, "1") for name in present}
    )
    typical = dict(zip(kit.channels, typical_shares(heights).tolist(), strict=True))
    # Where most proteins may change, a weak channel is a result. Elsewhere normalising would blow it up.
    if not quant.normalize or quant.normalize_to:
        empty = [] if is_declared else [name for name in samples if not typical[name]]
    elif is_declared:
        least = _DEAD_SHARE * np.median([typical[name] for name in samples])
        empty = [name for name in samples if typical[name] <= least]
    else:
        empty = [name for name in empty_channels(kit, heights) if name in samples]
    if empty and len(psms) >= _MIN_SCANS_TO_CALL_DEAD:
        message = f"Left out of the plex of {table.run} for having next to no signal: {', '.join(empty)}."
        action = "If they are meant to be so weak, name them in a sample sheet and turn normalisation off."
        alerts.append(Alert("warning" if is_declared else "note", "channels-left-out", message, action))
        return {name: sample for name, sample in samples.items() if name not in empty}
    return samples


def _true_fractions(
    runs: Sequence[tuple[ReporterTable, RunEntry]], alerts: list[Alert]
) -> list[tuple[ReporterTable, RunEntry]]:
    """Averaging different plexes channel by channel would cancel their changes."""
    tables = [table for table, _ in runs]
    largest, foreign = foreign_fractions([table.psms for table in tables], tables[0].channels)
    if foreign:
        names = ", ".join(tables[number].run for number in foreign)
        message = (
            f"Left out, since its channels hold other samples than those of {tables[largest].run}: {names}."
        )
        action = "Give each run its plex in the sample sheet, or each experiment its own --out."
        alerts.append(Alert("fault", "not-one-plex", message, action))
    return [run for number, run in enumerate(runs) if number not in foreign]


def _mix(
    plex: str,
    is_enriched: bool,
    runs: Sequence[tuple[ReporterTable, RunEntry]],
    inputs: Inputs,
    alerts: list[Alert],
) -> Mix | None:
    first, channels = runs[0][0], runs[0][0].channels
    for table, _ in runs:
        if table.channels != channels:
            raise UserError(
                f"{first.run} and {table.run} would be fractions of one plex, but have different channels. "
                "Declare the kit with --tags, or give each its plex in the sample sheet."
            )
    if len(runs) > 1 and not (inputs.samples and inputs.samples.runs):
        runs = _true_fractions(runs, alerts)
    parts = [table.psms.with_columns(repeat=pl.lit(entry.technical_repeat or "1")) for table, entry in runs]
    psms = pl.concat(
        [pl.DataFrame(schema=dict.fromkeys(SCAN_FACTS, pl.Float64)), *parts], how="diagonal_relaxed"
    )
    psms = psms.filter(pl.sum_horizontal(channels) > 0)
    if not len(psms):
        return None
    samples, heights = _samples(first, plex, psms, inputs, alerts), psms.select(channels).to_numpy()
    psms = psms.with_columns(noise=_noise(psms, heights))
    if inputs.lot:
        places = [first.kit.channels.index(name) for name in channels]
        amounts = correct_impurities(heights, inputs.lot.matrix(first.kit)[np.ix_(places, places)])
        psms = psms.with_columns(pl.DataFrame(amounts, channels, orient="row"))
    if len(samples) < 2:
        return None
    psms = psms.filter(pl.max_horizontal(list(samples)) > pl.col("noise"))
    return Mix(plex, psms, samples, is_enriched) if len(psms) else None


def join_runs(tables: Sequence[ReporterTable], inputs: Inputs, alerts: list[Alert]) -> list[Mix]:
    """Runs that neither the sheet nor their table puts in a plex are fractions of one.

    A plex that the sheets do not fit is left out, with a fault in `alerts`.
    """
    plexes = defaultdict(list)
    for table in tables:
        try:
            entry = _entry(table, inputs.samples)
            plexes[entry.plex, entry.is_enriched or table.is_enriched].append((table, entry))
        except UserError as error:
            alerts.append(Alert("fault", "not-quantified", f"{table.run} is not quantified. {error}"))
    mixes = []
    for (plex, is_enriched), runs in plexes.items():
        try:
            mixes.append(_mix(plex, is_enriched, runs, inputs, alerts))
        except UserError as error:
            alerts.append(Alert("fault", "not-quantified", f"{runs[0][0].run} is not quantified. {error}"))
    order = list(inputs.samples.plexes) if inputs.samples else [plex for plex, _ in plexes]
    return sorted(filter(None, mixes), key=lambda mix: order.index(mix.name))
