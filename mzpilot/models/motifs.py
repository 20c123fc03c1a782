"""Learned patterns of seven residues, and how strongly each shows in a peptide."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from mzpilot.models.encoding import NOTHING, Encoded

MOTIFS = 96
_REACH = 3  # residues on either side of a window's middle
WINDOW = 2 * _REACH + 1
WINDOW_COLUMNS = WINDOW * (NOTHING + 1)


def windows(peptides: Encoded) -> csr_array:
    """A row a residue, with a one for the code at each place of the window round it."""
    middle = np.arange(len(peptides.code)) + _REACH * peptides.owner
    spaced = np.full(len(middle) + _REACH * (len(peptides) + 1), NOTHING, np.int32)
    spaced[middle + _REACH] = peptides.code
    columns = np.column_stack([spaced[middle + place] + place * (NOTHING + 1) for place in range(WINDOW)])
    row_starts = np.arange(0, columns.size + 1, WINDOW, dtype=np.int32)
    ones = np.ones(columns.size, np.float32)
    return csr_array((ones, columns.ravel(), row_starts), (len(middle), WINDOW_COLUMNS))


def strengths(peptides: Encoded, matches: NDArray[np.float32]) -> NDArray[np.float32]:
    """Each peptide's sum of the positive `matches`, which have a row a residue and a column a motif."""
    count = len(matches)
    # A sparse product is several times quicker here than `reduceat`.
    owners = csr_array((np.ones(count, np.float32), np.arange(count), np.append(peptides.start, count)))
    return owners @ np.maximum(matches, 0)


def motif_features(peptides: Encoded, motifs: NDArray[np.float32]) -> NDArray[np.float32]:
    """`motifs` has a row for each of `WINDOW_COLUMNS`, and last each motif's usual strength."""
    return strengths(peptides, windows(peptides) @ motifs[:-1]) - motifs[-1]
