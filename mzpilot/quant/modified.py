"""A modified peptide's change beyond that of its protein."""

import numpy as np
import polars as pl
from scipy.special import stdtr

from mzpilot.quant.estimates import LEVELS
from mzpilot.quant.moderation import benjamini_hochberg

_KEYS = ("protein", "condition", "reference")
_NORMAL_DF = 1e6


def against_protein(peptides: pl.DataFrame, proteins: pl.DataFrame) -> pl.DataFrame:
    """Both are tables of changes. A peptide whose protein was not quantified keeps only its own change."""
    both = peptides.join(proteins, _KEYS, "left", suffix="_protein", maintain_order="left")
    own, protein = pl.col("log2_fold_change"), pl.col("log2_fold_change_protein")
    change, sd = own - protein, (pl.col("sd") ** 2 + pl.col("sd_protein") ** 2).sqrt()
    limits = {}
    for level in LEVELS:
        for end, other, sign in (("lower", "upper", -1), ("upper", "lower", 1)):
            name, opposite = f"{end}{level * 100:.0f}", f"{other}{level * 100:.0f}_protein"
            limits[name] = (
                change + sign * ((pl.col(name) - own) ** 2 + (pl.col(opposite) - protein) ** 2).sqrt()
            )
    # Satterthwaite's degrees of freedom for a sum of two variances.
    parts = (pl.col(f"sd{of}") ** 4 / pl.col(f"df{of}").fill_nan(_NORMAL_DF) for of in ("", "_protein"))
    z, df = both.select(z=change / sd, df=sd**4 / pl.sum_horizontal(parts)).to_numpy().T
    p_value, q_value = 2 * stdtr(df, -np.abs(z)), np.full(len(z), np.nan)
    q_value[~np.isnan(z)] = benjamini_hochberg(p_value[~np.isnan(z)])
    return both.select(
        "protein",
        "peptide",
        "condition",
        "reference",
        change.alias("log2_fold_change"),
        sd.alias("sd"),
        limits["lower95"].alias("lower95"),
        limits["upper95"].alias("upper95"),
        pl.Series("p_value", p_value),
        pl.Series("q_value", q_value),
        "n_psms",
        limits["lower80"].alias("lower80"),
        limits["upper80"].alias("upper80"),
        peptide_log2_fold_change=own,
        peptide_q_value="q_value",
        peptide_bound="bound",
        protein_log2_fold_change=protein,
        protein_bound="bound_protein",
    )
