"""What the peptide models expect of each match: its retention, and the heights of its ions."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mzpilot.chemistry.peptide import Peptide
from mzpilot.models.fragments import FragmentModel
from mzpilot.models.retention import RetentionModel
from mzpilot.search import matching as m

_BATCH_PEPTIDES = 4096


@dataclass(frozen=True)
class Expectation:
    """A row for each match."""

    irt: NDArray[np.float64]
    likeness: NDArray[np.float64]  # columns from 0 to 1: how well the ions found fit those predicted


@functools.cache
def _models() -> tuple[RetentionModel, FragmentModel]:
    return RetentionModel.load(), FragmentModel.load()


def _predicted_levels(peptides: Sequence[Peptide], charges: NDArray[np.intp]) -> NDArray[np.float64]:
    """Laid out as `ion_levels`. The search folds an ion's charges into one peak, so they are summed here."""
    ions = _models()[1].predict(peptides, charges)
    slot = (2 * ions.peptide + (ions.ion_type == "y")) * m.LEVELLED_IONS + ions.ordinal - 1
    kept = ions.ordinal <= m.LEVELLED_IONS
    summed = np.bincount(slot[kept], ions.intensity[kept], 2 * m.LEVELLED_IONS * len(peptides))
    return np.sqrt(summed).reshape(-1, 2, m.LEVELLED_IONS)


def _likeness(found: NDArray[np.float64], predicted: NDArray[np.float64]) -> NDArray[np.float64]:
    # The series are compared apart as well, since a tag raises b ions, and the model knows no tags.
    products, found_squares, squares = (
        (a * b).sum(2) for a, b in ((found, predicted), (found, found), (predicted, predicted))
    )
    by_series = products / np.sqrt(found_squares * squares + 1e-12)
    overall = products.sum(1) / np.sqrt(found_squares.sum(1) * squares.sum(1) + 1e-12)
    covered = (predicted**2 * (found > 0)).sum((1, 2)) / (squares.sum(1) + 1e-12)
    return np.column_stack([overall, by_series, covered])


def expect(peptides: Sequence[Peptide], matches: NDArray[np.float64]) -> Expectation:
    """`peptides` are those of the matches, without their tags."""
    parts = [np.empty((0, 4))]
    for first in range(0, len(peptides), _BATCH_PEPTIDES):
        rows = slice(first, first + _BATCH_PEPTIDES)
        predicted = _predicted_levels(peptides[rows], matches[rows, m.CHARGE].astype(np.intp))
        parts.append(_likeness(m.ion_levels(matches[rows]), predicted))
    return Expectation(_models()[0].predict(peptides), np.concatenate(parts))
