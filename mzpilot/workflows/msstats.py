"""The PSMs of an experiment in the layout that MSstatsTMT's `proteinSummarization` takes."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from mzpilot.domain.samples import ChannelSample
from mzpilot.workflows.plexes import Mix

_TEXT = ("ProteinName", "PeptideSequence", "Charge", "PSM", "Mixture", "TechRepMixture", "Run")
_DESIGN = ("Channel", "Condition", "BioReplicate")
_PLAIN_TEXT = r"^[\w\[(][^\x00-\x1f\x7f]*$"


def _labels(sample: ChannelSample) -> tuple[str, str]:
    """MSstatsTMT takes one replicate's name under two conditions as a repeated measure."""
    return (
        ("Norm", "Norm") if sample.is_bridge else (sample.condition, f"{sample.condition}_{sample.replicate}")
    )


def _ions(mix: Mix) -> pl.DataFrame:
    ion, channels, name = ["protein", "peptide", "charge", "repeat"], list(mix.samples), mix.name or "1"
    best = mix.psms.sort(*ion, pl.sum_horizontal(channels)).unique(ion, keep="last", maintain_order=True)
    peptide = pl.when(pl.col("peptide") != "").then("peptide").otherwise("protein")
    charge = pl.col("charge").fill_null(0).cast(pl.String)
    return best.select(
        pl.col(channels).round_sig_figs(7).replace(0, None),
        ProteinName="protein",
        PeptideSequence=peptide,
        Charge=charge,
        PSM=peptide + "_" + charge,
        Mixture=pl.lit(name),
        TechRepMixture="repeat",
        Run=pl.lit(f"{name}_") + pl.col("repeat"),
    )


def _repeated(table: pl.DataFrame, rows: list[np.ndarray]) -> pl.DataFrame:
    """Plain text is repeated as categories, which spares `write_table` from checking millions of copies."""
    plain = [column.name for column in table if column.str.contains(_PLAIN_TEXT).all()]
    return table.cast(dict.fromkeys(plain, pl.Categorical))[np.concatenate(rows)]


def msstats_table(mixes: Sequence[Mix]) -> pl.DataFrame | None:
    """It allows one scan for each peptide ion in a plex's joined fractions, which here is the strongest.

    Heights are corrected for impurities, but neither normalised nor corrected for background.
    """
    ions: list[pl.DataFrame] = []
    channels: list[tuple[str, str, str]] = []
    heights, ion_rows, channel_rows = [], [], []
    for mix in (mix for mix in mixes if not mix.is_enriched):
        best, first = _ions(mix), sum(map(len, ions))
        ions.append(best.select(_TEXT))
        for channel, sample in mix.samples.items():
            ion_rows.append(first + np.arange(len(best)))
            channel_rows.append(np.full(len(best), len(channels)))
            channels.append((channel, *_labels(sample)))
            heights.append(best[channel])
    if not ions:
        return None
    design = _repeated(pl.DataFrame(channels, _DESIGN, orient="row"), channel_rows)
    return _repeated(pl.concat(ions), ion_rows).hstack(design).with_columns(Intensity=pl.concat(heights))
