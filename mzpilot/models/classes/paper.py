"""The published method: how far fragment masses depart from an exponential distribution.

Residues in random order leave intervals, and so fragments, whose sizes are exponential. With the n masses in
descending order and M their mean, the departure is K = max over i of (i / n - exp(-m(i) / M)).
"""

import re
from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mzpilot.chemistry.proteases import RULES
from mzpilot.domain.proteome import Proteome
from mzpilot.models.card import Features
from mzpilot.models.classes.digests import Floats, MassLists, complete_digests

PAPER_PROTEASES = tuple(RULES.values())


def exceedance(values: ArrayLike) -> tuple[Floats, Floats]:
    """The values in descending order over their mean, and the share of them that reach each."""
    ordered = np.sort(np.asarray(values, np.float64))[::-1]
    return ordered / ordered.mean(), np.arange(1, len(ordered) + 1) / len(ordered)


def intervals(sequence: str, residues: str) -> Floats:
    """The distances along a chain from each of `residues` to the next."""
    return np.diff([found.start() for found in re.finditer(f"[{re.escape(residues)}]", sequence)]).astype(
        np.float64
    )


def k_statistics(lists: MassLists) -> Floats:
    """K of each list; NaN for an empty one."""
    owner, counts = lists.owner, lists.counts
    mean = lists.reduce(np.add, lists.mass) / np.maximum(counts, 1)
    reached = (lists.offsets[1:][owner] - np.arange(len(owner))) / counts[owner]
    return np.where(counts, lists.reduce(np.maximum, reached - np.exp(-lists.mass / mean[owner])), np.nan)


def paper_layout() -> Features:
    return Features("class-k", 1, dict.fromkeys(RULES, 1))


def k_features(digests: Mapping[str, MassLists]) -> NDArray[np.float32]:
    """K for each of the 16 rules, and 0 where there is no such digest."""
    count = len(next(iter(digests.values())))
    columns = [
        k_statistics(digests[name]) if name in digests else np.zeros(count) for name in PAPER_PROTEASES
    ]
    return np.nan_to_num(np.column_stack(columns)).astype(np.float32)


def k_table(proteins: Proteome) -> Floats:
    """K of each protein's complete digests, a column for each of the 16 rules."""
    return np.nan_to_num([k_statistics(complete_digests(proteins, name)) for name in PAPER_PROTEASES]).T
