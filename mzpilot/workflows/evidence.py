"""What pooling needs of a run: the PSMs that matter, with the reporter ions of those that can quantify."""

from collections.abc import Sequence

import polars as pl

from mzpilot.search.fdr import ACCEPTED_Q


def evidence_table(psms: pl.DataFrame, scans: pl.DataFrame, channels: Sequence[str]) -> pl.DataFrame:
    """`scan` in both tables is the identified scan.

    `scans` has the quantifying scans' heights, `ssn` and `injection_ms`.
    `psms` also has `is_labelled`, for a tag on every site, and `isolation_specificity`.
    """
    reporters = (
        scans.with_columns(pl.col(*channels, "ssn", "injection_ms").cast(pl.Float64).fill_nan(None))
        .filter(pl.sum_horizontal(0, *channels) > 0)
        .group_by("scan")
        .agg(pl.col(*channels, "ssn").sum(), pl.col("injection_ms").mean(), has_reporters=True)
    )
    is_accepted = pl.col("q_value") <= ACCEPTED_Q
    # Of the rejected PSMs, only each protein's best has a say in protein FDR.
    kept = psms.filter(is_accepted | (pl.col("score") == pl.col("score").max().over("protein")))
    return kept.join(reporters, "scan", "left", maintain_order="left").select(
        *("sequence", "peptide", "protein", "score", "is_decoy", "q_value", "ssn", "injection_ms"),
        pl.col("charge").cast(pl.Int64),
        pl.col("isolation_specificity").cast(pl.Float64),
        (is_accepted & pl.col("is_labelled") & pl.col("has_reporters").is_not_null()).alias("can_quantify"),
        *channels,
    )
