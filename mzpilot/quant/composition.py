"""A scan's reporter heights as a composition: shares, and log-ratios with their counting error.

Arrays have a row a scan and a column a channel. NaN is a channel without a peak.
"""

import itertools

import numpy as np
from numpy.typing import NDArray

from mzpilot.chemistry.kits import CHANNELS

Floats = NDArray[np.float64]

# Ions for each unit of signal-to-noise at this resolution. It falls with the square root of resolution, and
# published values differ by a factor of two.
_IONS_PER_SN, _AT_RESOLUTION = 3.5, 30_000.0
_MAX_CORRECTION_STEPS = 500
_LEAK_BY_GAIN = {(1, 0): 1.0, (-1, 0): 0.5, (0, 1): 0.3}  # of 13C and 2H


def correct_impurities(heights: Floats, mixing: Floats) -> Floats:
    """The non-negative amounts that best explain the heights. `mixing` is [observed channel, true tag]."""
    observed = np.nan_to_num(heights)
    amounts = np.linalg.solve(mixing, observed.T).T
    rows = np.flatnonzero((amounts < 0).any(axis=1))
    # Projected gradient descent, on all such scans. A lot's matrix is nearly diagonal, so it is quick.
    normal, pull, bounded = mixing.T @ mixing, observed[rows] @ mixing, amounts[rows].clip(0)
    step, precision = 1 / np.linalg.norm(normal, 2), 1e-9 * observed[rows].max(axis=1, keepdims=True)
    for _ in range(_MAX_CORRECTION_STEPS):
        previous, bounded = bounded, (bounded - step * (bounded @ normal - pull)).clip(0)
        if (np.abs(bounded - previous) <= precision).all():
            break
    amounts[rows] = bounded
    return np.where(np.isnan(heights), np.nan, amounts)


def shares(heights: Floats) -> Floats:
    total = np.nansum(heights, axis=1, keepdims=True)
    return heights / np.where(total > 0, total, np.nan)


def ions_per_height(noise: Floats, resolution: Floats, injection_ms: Floats) -> Floats:
    """What turns a scan's heights into ion counts; NaN if nothing does.

    That is signal-to-noise where noise is known. Otherwise a height is taken as charges a second.
    """
    ions_per_sn = _IONS_PER_SN * np.sqrt(
        _AT_RESOLUTION / np.where(resolution > 0, resolution, _AT_RESOLUTION)
    )
    from_time = np.where(injection_ms > 0, injection_ms / 1000, np.nan)
    return np.where(noise > 0, ions_per_sn / np.where(noise > 0, noise, 1), from_time)


def log2_ratios(amounts: Floats, ions: Floats, reference: int) -> tuple[Floats, Floats]:
    """Each channel over the reference column, and the standard deviation that counting so few ions gives."""
    logs = np.log2(np.where(amounts > 0, amounts, np.nan))
    ratios = logs - logs[:, [reference]]
    sd = np.sqrt(1 / ions + 1 / ions[:, [reference]]) / np.log(2)
    return ratios, np.where(np.isnan(ratios), np.nan, sd)


def leaked_shares(typical: dict[str, float]) -> dict[str, float]:
    """For each channel, the signal of the neighbours whose impurities land in it, weighted by how much do."""
    leaked = dict.fromkeys(typical, 0.0)
    for source, target in itertools.permutations([CHANNELS[name] for name in typical], 2):
        if (source.family, source.nitrogen_15) == (target.family, target.nitrogen_15):
            gained = target.carbon_13 - source.carbon_13, target.deuterium - source.deuterium
            leaked[target.name] += _LEAK_BY_GAIN.get(gained, 0.0) * typical[source.name]
    return leaked
