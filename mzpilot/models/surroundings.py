"""What lies round a peptide in its protein: make-up, and stretches that span a membrane or signal export."""

import numpy as np
from numpy.typing import NDArray

from mzpilot.models import features
from mzpilot.models.encoding import CODE_BY_LETTER, Stretches, spans

_USUAL_SHARES = {
    "C": 0.02, "P": 0.06, "ST": 0.135, "DE": 0.12, "KR": 0.115,
    "ILVM": 0.23, "FWY": 0.08, "G": 0.065, "A": 0.07, "NQ": 0.085,
}  # fmt: skip
_USUAL = np.array(list(_USUAL_SHARES.values()))
_MEMBERSHIP = np.column_stack([features.indicator(letters) for letters in _USUAL_SHARES]).astype(np.int32)
# Whole hundredths keep running sums exact, so that no score depends on what else is in its batch.
_OILINESS = np.round(100 * (features.HYDROPHOBICITY - features.ACIDIC / 2)).astype(np.int64)
_FLANK = 50
_HELIX = 15  # residues in the core of a membrane helix or a signal peptide

Places = NDArray[np.int64]


def surroundings(peptides: Stretches) -> features.Blocks:
    chain_start, first, chain = np.unique(peptides.protein_start, return_index=True, return_inverse=True)
    size = peptides.protein_end[first] - chain_start
    codes, chain_end = CODE_BY_LETTER[peptides.residues[spans(chain_start, size)]], np.cumsum(size)
    low, high = (chain_end - size)[chain], chain_end[chain]
    start = low + peptides.start - peptides.protein_start
    end = start + peptides.length

    counts = np.zeros((len(codes) + 1, len(_USUAL)), np.int32)
    np.cumsum(_MEMBERSHIP.take(codes, axis=0), axis=0, out=counts[1:])

    def excess(begin: Places, stop: Places) -> NDArray:
        """Each group's share over the usual one, shrunk where the protein leaves few residues."""
        begin, stop = np.clip(begin, low, high), np.clip(stop, low, high)
        length = (stop - begin)[:, None]
        return (
            (counts[stop] - counts[begin] - length * _USUAL) / (length + 5) / np.sqrt(_USUAL * (1 - _USUAL))
        )

    running = np.append(0, np.cumsum(_OILINESS[codes]))
    helix = running[np.minimum(np.arange(len(codes)) + _HELIX, np.repeat(chain_end, size))] - running[:-1]
    helix = np.append(helix / (25 * _HELIX) - 1.2, 0)

    def oiliest(begin: Places, count: int) -> NDArray:
        """Of the stretches that start at `begin` or soon after."""
        bounds = np.column_stack([np.clip(begin, low, high - 1), np.clip(begin + count, low + 1, high)])
        return np.maximum.reduceat(helix, bounds.ravel())[::2]

    return {
        "make-up nearby": 2 * (excess(start - _FLANK, start) + excess(end, end + _FLANK)),
        "make-up of protein": 4 * excess(low, high),
        "oily stretches": np.column_stack(
            [
                oiliest(start - 3 * _HELIX, 2 * _HELIX),
                oiliest((start + end) // 2 - _HELIX, _HELIX),
                oiliest(end, 2 * _HELIX),
                oiliest(low, 20),
                np.maximum.reduceat(helix[:-1], chain_end - size)[chain] - 0.8,
            ]
        ),
    }
