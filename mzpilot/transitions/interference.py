"""How many co-eluting tryptic peptides of the proteome share a transition."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from mzpilot.chemistry.masses import PROTON, RESIDUE_MASS_BY_CODE, WATER, mz_to_mass
from mzpilot.chemistry.modifications import ModificationRule
from mzpilot.chemistry.peptide import Peptide
from mzpilot.chemistry.proteases import TRYPSIN
from mzpilot.domain.proteome import Proteome
from mzpilot.models.encoding import spans
from mzpilot.models.retention import RetentionModel

Floats = NDArray[np.float64]

_MIN_LENGTH, _MAX_LENGTH = 6, 30
_CO_ELUTION_IRT = 24.0  # twice the error of the quick retention model
_SAMPLE = 2000  # peptides to which it is fitted; a smaller proteome gets the full model
_LEAST_TRIPLY_CHARGED_DA = 1200.0
_B_ION_WEIGHT, _TRIPLY_CHARGED_WEIGHT = 0.25, 0.5
_PRODUCT_RANGE_MZ = 1000.0
_PEPTIDES_A_BATCH = 8192


def _stretch_sums(residues: NDArray[np.uint8], bounds: NDArray[np.intp], values: Floats) -> Iterator[Floats]:
    """Of a value for each residue code, between neighbouring bounds. Small batches are quicker."""
    for low, high in pairwise([*range(0, len(bounds) - 1, _PEPTIDES_A_BATCH), len(bounds) - 1]):
        yield np.add.reduceat(
            values.take(residues[bounds[low] : bounds[high]]), bounds[low:high] - bounds[low]
        )


def _size_terms(length: NDArray[np.integer]) -> Floats:
    return np.column_stack([np.ones(len(length)), np.log(length)])


class Background:
    """The proteome's tryptic peptides by mass, each with a rough iRT."""

    def __init__(
        self, proteome: Proteome, fixed: Sequence[ModificationRule], retention: RetentionModel
    ) -> None:
        self._residues, self._masses = proteome.residues, RESIDUE_MASS_BY_CODE.copy()
        self._n_terminus = sum(rule.mass for rule in fixed if rule.site == "n-term")
        for rule in fixed:
            self._masses[list(rule.residues.encode())] += rule.mass * (rule.site == "residue")
        is_bound = np.concatenate([[True], TRYPSIN.cuts(proteome.residues), [True]])
        is_bound[proteome.offsets] = True
        bounds = np.flatnonzero(is_bound)
        start, length = bounds[:-1], np.diff(bounds)
        mass = (
            np.concatenate([*_stretch_sums(self._residues, bounds, self._masses)]) + WATER + self._n_terminus
        )
        rows = np.flatnonzero((length >= _MIN_LENGTH) & (length <= _MAX_LENGTH) & np.isfinite(mass))
        rows = rows[mass[rows].argsort()]
        self._mass, self._start, self._length = mass[rows], start[rows], length[rows]

        sample = np.sort(rows)[:: 1 + len(rows) // _SAMPLE] if len(rows) >= _SAMPLE else rows
        peptides = [Peptide(self._sequence(start[row], length[row])).with_fixed(fixed) for row in sample]
        self._irt = retention.predict(peptides)
        if len(rows) >= _SAMPLE:
            by_residue, by_size = self._additive_model(start[sample], length[sample], self._irt)
            sums = np.concatenate([*_stretch_sums(self._residues, bounds, by_residue)])[rows]
            self._irt = sums / self._length**0.5 + _size_terms(self._length) @ by_size

    def _sequence(self, start: int, length: int) -> str:
        return self._residues[start : start + length].tobytes().decode("ascii")

    def _additive_model(self, start: NDArray, length: NDArray, irt: Floats) -> tuple[Floats, Floats]:
        """Coefficients for the residue codes and for size, which mimic the retention model."""
        counts = np.zeros((len(start), 256))
        np.add.at(counts, (np.repeat(np.arange(len(start)), length), self._residues[spans(start, length)]), 1)
        codes, by_residue = np.flatnonzero(counts.any(axis=0)), np.zeros(256)
        fitted = np.linalg.lstsq(
            np.hstack([counts[:, codes] / length[:, None] ** 0.5, _size_terms(length)]), irt
        )[0]
        by_residue[codes] = fitted[: len(codes)]
        return by_residue, fitted[len(codes) :].astype(np.float64)

    def _neighbours(
        self, peptide: Peptide, charge: int, irt: float, q1_mz: float
    ) -> tuple[NDArray[np.intp], Floats]:
        """The other peptides that pass the first quadrupole, and how likely each is to elute alongside."""
        parts, weights, precursor_mz = [], [], peptide.mz(charge)
        for other_charge, weight in ((2, 1.0), (3, _TRIPLY_CHARGED_WEIGHT)):
            mass, reach = mz_to_mass(precursor_mz, other_charge), q1_mz * other_charge
            if other_charge == 2 or mass >= _LEAST_TRIPLY_CHARGED_DA:
                low, high = self._mass.searchsorted([mass - reach, mass + reach])
                overlap = 1 - np.abs(self._irt[low:high] - irt) / _CO_ELUTION_IRT
                near = np.flatnonzero(overlap > 0)
                parts.append(low + near)
                weights.append(weight * overlap[near])
        rows, weight_of = np.concatenate(parts), np.concatenate(weights)
        own = peptide.sequence.replace("I", "L")
        for at in np.flatnonzero(np.abs(self._mass[rows] - peptide.mass) < 1e-4).tolist():
            if self._sequence(self._start[rows[at]], self._length[rows[at]]).replace("I", "L") == own:
                weight_of[at] = 0
        return rows, weight_of

    def sharers(
        self, peptide: Peptide, charge: int, irt: float, products_mz: Floats, widths_mz: tuple[float, float]
    ) -> tuple[Floats, float]:
        """For each product, a weighted count of the peptides that share it; and the count that chance gives.

        An ion passes a quadrupole if it lies within one peak width of the setting.
        """
        q1_mz, q3_mz = widths_mz
        rows, weight_of = self._neighbours(peptide, charge, irt, q1_mz)
        bonds = self._length[rows] - 1
        running = np.zeros(bonds.sum() + 1)
        self._masses.take(self._residues.take(spans(self._start[rows], bonds))).cumsum(out=running[1:])
        b_ions = running[1:] - (running[bonds.cumsum() - bonds] - self._n_terminus - PROTON).repeat(bonds)
        y_ions = (self._mass[rows] + 2 * PROTON).repeat(bonds) - b_ions
        mz, weight = np.concatenate([y_ions, b_ions]), weight_of.repeat(bonds)
        is_near = np.zeros(int(products_mz.max() + q3_mz) + 3, np.bool_)  # by whole m/z, to sort fewer ions
        for offset in np.linspace(-q3_mz, q3_mz, 2 + int(2 * q3_mz)).tolist():
            is_near[np.maximum(products_mz + offset, 0).astype(np.intp)] = True
        order = np.flatnonzero(is_near.take(mz.astype(np.intp), mode="clip"))
        order = order[mz[order].argsort()]
        below = np.concatenate([[0], np.concatenate([weight, _B_ION_WEIGHT * weight])[order]]).cumsum()
        low, high = below[mz[order].searchsorted([products_mz - q3_mz, products_mz + q3_mz])]
        return high - low, float(weight.sum()) * 2 * q3_mz / _PRODUCT_RANGE_MZ
