"""How many co-eluting tryptic peptides of the proteome share a transition."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from mzpilot.chemistry.masses import PROTON, RESIDUE_MASS_BY_CODE, mz_to_mass
from mzpilot.chemistry.modifications import ModificationRule
from mzpilot.chemistry.peptide import Peptide
from mzpilot.chemistry.proteases import digest
from mzpilot.domain.proteome import Proteome
from mzpilot.models.encoding import spans
from mzpilot.models.retention import RetentionModel

_MIN_LENGTH, _MAX_LENGTH = 6, 30
_CO_ELUTION_IRT = 12.0  # about the error of the quick retention model
_SAMPLE = 2000  # peptides from which it is fitted; a smaller proteome gets the full model
_LEAST_TRIPLY_CHARGED_DA = 1200.0
_B_ION_WEIGHT, _TRIPLY_CHARGED_WEIGHT = 0.25, 0.5
_PRODUCT_RANGE_MZ = 1000.0


class Background:
    """The proteome's tryptic peptides by mass."""

    def __init__(
        self, proteome: Proteome, fixed: Sequence[ModificationRule], retention: RetentionModel
    ) -> None:
        self._residues, self._masses = proteome.residues, RESIDUE_MASS_BY_CODE.copy()
        found = digest(proteome.residues, proteome.offsets, min_length=_MIN_LENGTH, max_length=_MAX_LENGTH)
        self._n_terminus = sum(rule.mass for rule in fixed if rule.site == "n-term")
        mass = found.mass + self._n_terminus
        for rule in fixed:
            for code in rule.residues.encode() if rule.site == "residue" else ():
                self._masses[code] += rule.mass
                places = np.flatnonzero(proteome.residues == code)
                mass += rule.mass * (
                    places.searchsorted(found.start + found.length) - places.searchsorted(found.start)
                )
        order = mass.argsort()
        self._mass, self._start, self._length = mass[order], found.start[order], found.length[order]

        sample = found.take(slice(None, None, 1 + len(found) // _SAMPLE))
        peptides = [Peptide(sequence).with_fixed(fixed) for sequence in sample.sequences(proteome.residues)]
        irt = retention.predict(peptides)
        counts = np.zeros((len(sample), 256))
        owner = np.repeat(np.arange(len(sample)), sample.length)
        np.add.at(counts, (owner, proteome.residues[spans(sample.start, sample.length)]), 1)
        letters = np.flatnonzero(counts.any(axis=0))
        terms = np.column_stack(
            [counts[:, letters] / sample.length[:, None] ** 0.5, self._size_terms(sample.length)]
        )
        fitted = np.linalg.lstsq(terms, irt)[0]
        self._retention, self._size_retention = np.zeros(256), fitted[len(letters) :]
        self._retention[letters] = fitted[: len(letters)]
        self._irt = irt[order] if len(sample) == len(found) else np.full(len(found), np.nan)

    @staticmethod
    def _size_terms(length: NDArray[np.integer]) -> NDArray[np.float64]:
        return np.column_stack([np.ones(len(length)), np.log(length)])

    def _irts(self, low: int, high: int) -> NDArray[np.float64]:
        """A sum over residues, worked out when first needed."""
        irt = self._irt[low:high]
        if np.isnan(irt).any():
            length = self._length[low:high]
            by_residue = self._retention[self._residues[spans(self._start[low:high], length)]]
            irt[:] = np.add.reduceat(by_residue, np.cumsum(length) - length) / length**0.5
            irt += self._size_terms(length) @ self._size_retention
        return irt

    def sharers(
        self,
        peptide: Peptide,
        charge: int,
        irt: float,
        products_mz: NDArray[np.float64],
        widths_mz: tuple[float, float],
    ) -> tuple[NDArray[np.float64], float]:
        """For each product, a weighted count of the peptides that share it; and the count that chance gives.

        An ion passes a quadrupole if it lies within the peak's width at half height of its setting.
        """
        precursor_mz, (q1_mz, q3_mz) = peptide.mz(charge), widths_mz
        parts, weights = [], []
        for other_charge, weight in ((2, 1.0), (3, _TRIPLY_CHARGED_WEIGHT)):
            mass = mz_to_mass(precursor_mz, other_charge)
            if other_charge == 3 and mass < _LEAST_TRIPLY_CHARGED_DA:
                continue
            low, high = self._mass.searchsorted([mass - q1_mz * other_charge, mass + q1_mz * other_charge])
            apart = np.abs(self._irts(low, high) - irt) / _CO_ELUTION_IRT
            near = np.flatnonzero(apart < 2)
            parts.append(low + near)
            weights.append(weight * (1 - apart[near] / 2))
        rows, weight_of = np.concatenate(parts), np.concatenate(weights)
        own = peptide.sequence.replace("I", "L").encode()
        for at in np.flatnonzero(np.abs(self._mass[rows] - peptide.mass) < 1e-4).tolist():
            start = self._start[rows[at]]
            if self._residues[start : start + len(own)].tobytes().replace(b"I", b"L") == own:
                weight_of[at] = 0
        bonds = self._length[rows] - 1
        running = np.concatenate(
            [[0], np.cumsum(self._masses[self._residues[spans(self._start[rows], bonds)]])]
        )
        b_ions = running[1:] - np.repeat(running[np.cumsum(bonds) - bonds] - self._n_terminus - PROTON, bonds)
        y_ions = np.repeat(self._mass[rows] + 2 * PROTON, bonds) - b_ions
        by_ion = np.repeat(weight_of, bonds)
        edges = np.concatenate([products_mz - q3_mz, products_mz + q3_mz])
        below = _weight_below(
            edges, np.concatenate([y_ions, b_ions]), np.concatenate([by_ion, _B_ION_WEIGHT * by_ion])
        )
        chance = float(by_ion.sum()) * 2 * q3_mz / _PRODUCT_RANGE_MZ
        return below[len(products_mz) :] - below[: len(products_mz)], chance


def _weight_below(
    edges: NDArray[np.float64], mz: NDArray[np.float64], weight: NDArray[np.float64]
) -> NDArray:
    order = mz.argsort()
    return np.concatenate([[0], np.cumsum(weight[order])])[mz[order].searchsorted(edges)]
