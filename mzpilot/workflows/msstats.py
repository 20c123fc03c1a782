"""The PSMs of an experiment in the layout that MSstatsTMT's `proteinSummarization` takes."""

from collections.abc import Sequence

import polars as pl

from mzpilot.domain.samples import ChannelSample
from mzpilot.workflows.plexes import Mix

_TEXT = ("ProteinName", "PeptideSequence", "Charge", "PSM", "Mixture", "TechRepMixture", "Run", "Channel", "Condition", "BioReplicate")  # fmt: skip
_SCHEMA = pl.Schema({**dict.fromkeys(_TEXT, pl.String), "Intensity": pl.Float64})


def _labels(sample: ChannelSample) -> dict[str, pl.Expr]:
    """MSstatsTMT takes one replicate's name under two conditions as a repeated measure, so names are made unique."""
    names = (
        ("Norm", "Norm") if sample.is_bridge else (sample.condition, f"{sample.condition}_{sample.replicate}")
    )
    return {"Condition": pl.lit(names[0]), "BioReplicate": pl.lit(names[1])}


def msstats_table(mixes: Sequence[Mix]) -> pl.DataFrame:
    """It allows one scan for each peptide ion in a plex's joined fractions, which here is the strongest.

    Heights are corrected for impurities, but neither normalised nor corrected for background.
    """
    parts = [_SCHEMA.to_frame()]
    for mix in mixes:
        if mix.is_enriched:
            continue
        ion, channels, name = ["protein", "peptide", "charge", "repeat"], list(mix.samples), mix.name or "1"
        best = mix.psms.sort(*ion, pl.sum_horizontal(channels)).unique(ion, keep="last", maintain_order=True)
        peptide = pl.when(pl.col("peptide") != "").then("peptide").otherwise("protein")
        charge = pl.col("charge").fill_null(0).cast(pl.String)
        best = best.with_columns(
            ProteinName="protein",
            PeptideSequence=peptide,
            Charge=charge,
            PSM=peptide + "_" + charge,
            Mixture=pl.lit(name),
            TechRepMixture="repeat",
            Run=pl.lit(f"{name}_") + pl.col("repeat"),
        )
        for channel, sample in mix.samples.items():
            height = pl.when(pl.col(channel) > 0).then(pl.col(channel).round_sig_figs(7))
            labelled = best.with_columns(Channel=pl.lit(channel), Intensity=height, **_labels(sample))
            parts.append(labelled.select(_SCHEMA.names()))
    return pl.concat(parts)
