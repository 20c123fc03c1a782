"""Many logistic fits at once, over NumPy arrays."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mzpilot.models.panel import newton
from mzpilot.models.panel.levels import Floats
from mzpilot.models.panel.metrics import HIGH_SENSITIVITY
from mzpilot.models.panel.splits import Mask

# Newton's last step, in standardised coefficients. What is left after it is several times smaller.
SEARCH_TOLERANCE = 0.01
FINE_TOLERANCE = 2e-4


def signed_design(standardised: Floats, is_case: Mask) -> newton.Singles:
    """The matrix that the kernels take: see `newton`."""
    signed = np.column_stack([np.ones(len(is_case)), standardised]) * np.where(is_case, 1, -1)[:, None]
    return np.ascontiguousarray(np.vstack([signed, np.zeros(signed.shape[1])]), np.float32)


def _row_lists(times: NDArray, order: NDArray[np.intp] | None = None) -> newton.Rows:
    """Each line of `times` says how often a row is used. The lists are padded with the row of zeros."""
    height, totals = times.shape[1], times.sum(axis=1)
    order = np.arange(height) if order is None else order
    lists = np.full((len(times), -(-totals.max() // newton.ROW_BLOCK) * newton.ROW_BLOCK), height, np.int32)
    used = np.repeat(np.tile(order.astype(np.int32), len(times)), times[:, order].ravel())
    lists[np.arange(lists.shape[1]) < totals[:, None]] = used
    return lists


def fit(standardised: Floats, is_case: Mask, ridge: float, times: NDArray | None = None) -> Floats:
    """The intercept and coefficients that minimise -log likelihood + ridge / 2 * sum(coefficients ** 2).

    With `times`, there is a fit for each of its lines, which says how often each sample counts.
    """
    signed = signed_design(standardised, is_case)
    if times is None:
        start, lists = np.zeros(signed.shape[1]), _row_lists(np.ones((1, len(is_case)), bool))
    else:
        start, lists = fit(standardised, is_case, ridge), _row_lists(times)
    fits = np.empty((len(lists), signed.shape[1]), np.float32)
    newton.fit_row_sets(signed, lists, start.astype(np.float32), ridge, FINE_TOLERANCE, fits)
    return (fits[0] if times is None else fits).astype(np.float64)


@dataclass(frozen=True, eq=False)
class PanelScores:
    partial_auc: newton.Singles  # by panel: the mean over the splits
    coefficients: newton.Singles  # by panel, split and column, if they were asked for
    unconverged: int  # batches of 16 fits


@dataclass(frozen=True, eq=False)
class CrossValidator:
    """Scores any panels on one set of Monte Carlo splits."""

    signed: newton.Singles
    every_row: newton.Rows
    training: newton.Rows
    held: newton.Rows
    counts: newton.Rows
    ridge: float

    @classmethod
    def of(cls, standardised: Floats, is_case: Mask, is_held: Mask, ridge: float) -> "CrossValidator":
        counts = np.column_stack([(is_held & is_case).sum(axis=1), is_held.sum(axis=1)]).astype(np.int32)
        every_row = _row_lists(np.ones((1, len(is_case)), bool))[0]
        held = _row_lists(is_held, np.argsort(~is_case, kind="stable"))
        return cls(signed_design(standardised, is_case), every_row, _row_lists(~is_held), held, counts, ridge)

    def score(
        self, panels: NDArray[np.integer], tolerance: float = SEARCH_TOLERANCE, keep_fits: bool = False
    ) -> PanelScores:
        """`panels` has a line of protein numbers for each panel."""
        columns = np.ascontiguousarray(np.column_stack([np.zeros(len(panels)), panels + 1]), np.int32)
        areas = np.empty(len(panels), np.float32)
        fits = np.empty((len(panels) * keep_fits, len(self.training), columns.shape[1]), np.float32)
        splits = self.every_row, self.training, self.held, self.counts
        unconverged = newton.cross_validate_panels(
            self.signed, columns, *splits, self.ridge, tolerance, 1 - HIGH_SENSITIVITY, areas, fits
        )
        return PanelScores(areas, fits, unconverged)
