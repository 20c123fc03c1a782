"""Which changed proteins are convincing enough to follow up."""

import polars as pl

MAX_Q = 0.05
MIN_PEPTIDES = 2


def convincing_hits(changes: pl.DataFrame) -> pl.DataFrame:
    """Each convincing protein's clearest change, the clearest first.

    Changes are ranked by the interval bound nearest zero, since the largest raw ratios are mostly one-PSM noise.
    """
    nearest_zero = pl.max_horizontal("lower95", -pl.col("upper95"))
    return (
        changes.filter(
            pl.col("q_value") < MAX_Q, pl.col("n_peptides") >= MIN_PEPTIDES, ~pl.col("is_contaminant")
        )
        .sort(nearest_zero, "protein", descending=[True, False], maintain_order=True)
        .unique("protein", keep="first", maintain_order=True)
    )
