"""Weighted least squares for log2 = plex + condition, for all proteins at once."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mzpilot.quant.composition import Floats
from mzpilot.quant.plex import Indices

_RIDGE = 1e-7
_UNLINKED_VARIANCE = 1e5


@dataclass(frozen=True)
class Design:
    """A column of the data is one biological sample in one plex. All four are numbered from 0."""

    plex: Indices
    condition: Indices
    sample: Indices
    contrasts: Sequence[tuple[int, int]]

    @functools.cached_property
    def indicators(self) -> tuple[Floats, Floats, Floats]:
        plex, condition, sample = (
            np.eye(ids.max() + 1)[ids] for ids in (self.plex, self.condition, self.sample)
        )
        return plex, condition, sample


class Fit:
    """Conditions are absorbed, which leaves each protein a system as small as the number of plexes.

    `weights` has a row a protein, with 0 where it was not seen.
    """

    def __init__(self, design: Design, weights: Floats) -> None:
        self._design, self._weights = design, weights
        self._plexes, self._conditions, self._samples = design.indicators
        cells = np.stack([weights[:, has] @ self._conditions[has] for has in self._plexes.T > 0], axis=2)
        self._totals = cells.sum(axis=2).clip(_RIDGE)
        self._shares = cells / self._totals[:, :, None]
        identity = np.eye(cells.shape[2])
        normal = cells.sum(axis=1)[:, :, None] * identity - cells.transpose(0, 2, 1) @ self._shares
        # The ridge gives plexes that nothing links a huge variance, where there would be no inverse.
        self._solver = np.linalg.inv(normal + _RIDGE * identity)
        self._upper, self._lower = np.array(design.contrasts).reshape(-1, 2).T

    def _effects(self, values: Floats) -> tuple[Floats, Floats]:
        means = (self._weights * values) @ self._conditions / self._totals
        left = (self._weights * (values - means[:, self._design.condition])) @ self._plexes
        plexes = self._solver @ left[:, :, None]
        return means - (self._shares @ plexes)[:, :, 0], plexes[:, :, 0]

    def changes(self, values: Floats) -> Floats:
        conditions, _ = self._effects(values)
        return conditions[:, self._upper] - conditions[:, self._lower]

    def variance(self) -> Floats:
        """Of each change, if the weights are inverse variances. NaN where nothing links the two sides."""
        apart = self._shares[:, self._upper] - self._shares[:, self._lower]
        variance = 1 / self._totals[:, self._upper] + 1 / self._totals[:, self._lower]
        variance += ((apart @ self._solver) * apart).sum(axis=2)
        return np.where(variance < _UNLINKED_VARIANCE, variance, np.nan)

    def means(self, values: Floats) -> tuple[Floats, Floats]:
        """The plain weighted mean in each contrast's condition, and in its reference."""
        means = (self._weights * values) @ self._conditions / self._totals
        return means[:, self._upper], means[:, self._lower]

    def scatter(self, values: Floats) -> tuple[Floats, Floats]:
        """The weighted sum of squares between biological replicates, and its degrees of freedom."""
        conditions, plexes = self._effects(values)
        residual = values - conditions[:, self._design.condition] - plexes[:, self._design.plex]
        sample_weights = (self._weights @ self._samples).clip(_RIDGE)
        squares = (((self._weights * residual) @ self._samples) ** 2 / sample_weights).sum(axis=1)
        seen = self._weights > 0
        n_plexes, n_conditions, n_samples = ((seen @ ids > 0).sum(axis=1) for ids in self._design.indicators)
        # A sample that is in several plexes ties them together at no cost in freedom.
        loose_plexes = (n_plexes - 1 - (seen.sum(axis=1) - n_samples)).clip(0)
        return squares, (n_samples - n_conditions - loose_plexes).clip(0).astype(np.float64)
