"""Sharing information about variances between proteins, and false discovery rates."""

import numpy as np
from scipy.special import digamma, polygamma

from mzpilot.quant.composition import Floats

_MIN_PROTEINS = 20
_PROTEINS_A_BIN, _MAX_BINS = 150, 12
_FEW_PROTEINS_DF = 4.0
_PRIOR_DFS = np.geomspace(2, 40, 60)


def variance_prior(level: Floats, mean_square: Floats, df: Floats) -> tuple[Floats, float]:
    """Each protein's prior variance, as a trend in `level`, and how many degrees of freedom that is worth.

    Moments of log variances, as in Smyth (2004), Stat. Appl. Genet. Mol. Biol. 3, article 3.
    """
    logs = np.log(mean_square.clip(1e-4 * np.median(mean_square) + 1e-12)) - digamma(df / 2) + np.log(df / 2)
    if len(level) < _MIN_PROTEINS:
        trend, prior_df = np.full(len(level), logs.sum() / (len(level) + 1)), _FEW_PROTEINS_DF
    else:
        bins = np.array_split(
            level.argsort(kind="stable"), np.clip(len(level) // _PROTEINS_A_BIN, 1, _MAX_BINS)
        )
        trend = np.interp(level, [level[rows].mean() for rows in bins], [logs[rows].mean() for rows in bins])
        excess = ((logs - trend) ** 2 - polygamma(1, df / 2)).mean()
        prior_df = float(np.interp(-excess, -polygamma(1, _PRIOR_DFS / 2), _PRIOR_DFS))
    return np.exp(trend + digamma(prior_df / 2) - np.log(prior_df / 2)), prior_df


def benjamini_hochberg(p_value: Floats) -> Floats:
    order = p_value.argsort()[::-1]
    q_value = np.empty(len(order))
    q_value[order] = np.minimum.accumulate(p_value[order] * len(order) / np.arange(len(order), 0, -1))
    return q_value
