"""One labelled mix as the models take it: its PSMs, in order of protein and peptide."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from mzpilot.domain.samples import ChannelSample
from mzpilot.quant.composition import Floats

Indices = NDArray[np.intp]
MIN_ISOLATION_SPECIFICITY = 0.5


@dataclass(frozen=True, eq=False)
class Groups:
    """Runs of consecutive rows, such as the PSMs of each protein."""

    starts: Indices
    of_row: Indices

    @classmethod
    def of(cls, *sorted_ids: NDArray[np.integer]) -> "Groups":
        is_first = np.ones(len(sorted_ids[0]), bool)
        is_first[1:] = np.any([ids[1:] != ids[:-1] for ids in sorted_ids], axis=0)
        return cls(np.flatnonzero(is_first), np.cumsum(is_first) - 1)

    @functools.cached_property
    def sizes(self) -> Indices:
        return np.diff(self.starts, append=len(self.of_row))

    def sum(self, values: NDArray) -> NDArray:
        return np.add.reduceat(values, self.starts)

    def shares(self, weights: Floats) -> Floats:
        """The weights, scaled to add up to 1 in each group."""
        return weights / self.sum(weights)[self.of_row]


@dataclass(frozen=True, eq=False)
class Plex:
    """Rows are sorted by protein, then peptide. `signal` is in units of the scan's noise; 1 is no peak."""

    protein: NDArray[np.integer]
    peptide: NDArray[np.integer]
    signal: Floats
    samples: Sequence[ChannelSample]  # one a column
    # What may tell how pure each scan is, such as its isolation specificity. NaN is unknown.
    covariates: Mapping[str, Floats] = field(default_factory=dict)
    n_psms: NDArray[np.integer] | None = None  # where a row is the sum of several
    doubt: Floats | None = None  # further squared relative error, for peaks that were not measured as such

    @functools.cached_property
    def proteins(self) -> Groups:
        return Groups.of(self.protein)

    @functools.cached_property
    def peptides(self) -> Groups:
        return Groups.of(self.protein, self.peptide)

    @functools.cached_property
    def conditions(self) -> list[str]:
        return list(dict.fromkeys(sample.condition for sample in self.samples))

    @functools.cached_property
    def psms_a_protein(self) -> NDArray[np.integer]:
        return self.proteins.sizes if self.n_psms is None else self.proteins.sum(self.n_psms)

    def mean_over(self, conditions: Sequence[str]) -> Floats:
        """Weights for the channels that average these conditions, counting each biological sample once."""
        keys = [(sample.condition, sample.replicate) for sample in self.samples]
        weights = np.array([(key[0] in conditions) / keys.count(key) for key in keys])
        return weights / weights.sum()


def spread_evenly(count: int, at_most: int) -> Indices:
    """The same sample of positions every time."""
    return np.linspace(0, count - 1, min(count, at_most)).astype(np.intp)
