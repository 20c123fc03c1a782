"""The intensities of b and y ions in beam-type fragmentation (HCD, QTOF, triple quadrupole)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from mzpilot.callbacks import Progress, no_progress
from mzpilot.chemistry.peptide import Peptide
from mzpilot.models import features
from mzpilot.models.base import PROBE, PeptideModel
from mzpilot.models.card import Features
from mzpilot.models.encoding import NOTHING, UNMARKED, Encoded, spans

# The network takes a row for each peptide bond, and gives the log intensity of these ions from it.
IONS = (("b", 1), ("b", 2), ("y", 1), ("y", 2))
_SITES = np.column_stack([features.indicator(letters) for letters in ("R", "K", "H", "P", "D", "E")])
_BATCH_PEPTIDES = 256


@dataclass(frozen=True)
class Fragments:
    """An entry an ion, in the order of the peptides."""

    peptide: NDArray[np.intp]  # the index into the peptides that were given
    ion_type: NDArray[np.str_]  # "b" or "y"
    ordinal: NDArray[np.intp]
    fragment_charge: NDArray[np.intp]
    intensity: NDArray[np.float32]  # the peptide's strongest is 1

    def __len__(self) -> int:
        return len(self.peptide)


def bonds(length: NDArray[np.intp]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """For every bond of peptides with these lengths: its peptide, and the number of residues before it."""
    return np.repeat(np.arange(len(length)), length - 1), spans(np.ones_like(length), length - 1)


def _nearest(encoded: Encoded, is_site: NDArray[np.bool_], owner: NDArray, after: NDArray) -> list[NDArray]:
    """How close the nearest site is on either side of each bond: 1 beside it, and 0 if there is none."""
    index = np.arange(len(is_site))
    behind = np.maximum.accumulate(np.where(is_site, index, -1))[after - 1]
    ahead = np.minimum.accumulate(np.where(is_site, index, len(index))[::-1])[::-1][after]
    start = encoded.start[owner]
    return [
        np.where(behind >= start, (after - behind) ** -0.5, 0),
        np.where(ahead < start + encoded.length[owner], (ahead - after + 1) ** -0.5, 0),
    ]


def fragment_blocks(peptides: Sequence[Peptide], charges: NDArray[np.integer]) -> features.Blocks:
    encoded = Encoded.from_peptides(peptides)
    owner, before = bonds(encoded.length)
    start, length, charge = encoded.start[owner], encoded.length[owner], charges[owner]
    after, behind = start + before, length - before

    def sides(by_residue: NDArray) -> tuple[NDArray, NDArray]:
        running = np.cumsum(np.concatenate([np.zeros_like(by_residue[:1]), by_residue]), axis=0)
        return running[after] - running[start], running[start + length] - running[after]

    b_counts, y_counts = sides(features.one_hot(encoded.code))
    b_mass, y_mass = sides(encoded.mass)
    b_basic, y_basic = b_counts @ features.BASIC[:NOTHING], y_counts @ features.BASIC[:NOTHING]
    arginines = (b_counts + y_counts) @ _SITES[:NOTHING, 0]
    precursor_mz = (b_mass + y_mass) / charge
    window = encoded.at(before[:, None] + np.arange(-6, 6), owner)
    return {
        "bond residues": features.one_hot(window[:, 3:9]),
        "bond properties": features.PROPERTIES[window],
        "end residues": features.one_hot(features.ends(encoded, 2, 2))[owner],
        "composition": np.hstack([b_counts, y_counts]) / 2,
        "property sums": np.hstack(
            [b_counts @ features.PROPERTIES[:NOTHING], y_counts @ features.PROPERTIES[:NOTHING]]
        )
        / 3,
        "modifications": np.column_stack(sides((encoded.mark != UNMARKED).astype(np.intp))),
        "ordinals": np.hstack([before[:, None] == np.arange(1, 9), behind[:, None] == np.arange(1, 9)]),
        "position": np.column_stack(
            [np.log(before / 6), np.log(behind / 6), before / 6 - 1, behind / 6 - 1, before / length * 4 - 2]
        ),
        "masses": np.column_stack(
            [
                b_mass / 700 - 1,
                y_mass / 700 - 1,
                precursor_mz / 200 - 3.5,
                y_mass / precursor_mz - 1,
                length / 6 - 2.5,
            ]
        ),
        "charge": np.column_stack([charge == 1, charge == 2, charge == 3, charge >= 4]),
        "mobile protons": np.column_stack(
            [
                np.clip(charge - b_basic - y_basic, -2, 2),
                np.clip(charge - arginines, -1, 3) - 1,
                charge > b_basic + y_basic,
                charge <= arginines,
                b_basic > 0,
                y_basic > 1,
            ]
        ),
        "nearest sites": np.column_stack(
            [side for site in _SITES.T for side in _nearest(encoded, site[encoded.code] > 0, owner, after)]
        ),
    }


def fragment_layout() -> Features:
    return features.layout("fragments", 1, fragment_blocks(PROBE, np.array([2])))


class FragmentModel(PeptideModel):
    kind = "fragments"
    layouts: ClassVar = {"fragments": fragment_layout}

    def predict(
        self, peptides: Sequence[Peptide], charges: Sequence[int] | NDArray, progress: Progress = no_progress
    ) -> Fragments:
        """Every b and y ion of charge 1 and, unless the precursor has only one, of charge 2."""
        charge = np.asarray(charges, np.intp)
        if charge.shape != (len(peptides),) or (charge < 1).any():
            raise ValueError("Give one positive charge for each peptide.")
        length = np.array([len(peptide.sequence) for peptide in peptides], np.intp)
        breakable = np.flatnonzero(length > 1)

        def bond_features(rows: slice) -> NDArray[np.float32]:
            chosen = breakable[rows]
            return features.matrix(fragment_blocks([peptides[at] for at in chosen], charge[chosen]))

        logits = self._run(bond_features, len(breakable), len(IONS), progress, _BATCH_PEPTIDES).ravel()
        owner, before = (np.repeat(column, len(IONS)) for column in bonds(length))
        ion_type = np.tile([name for name, _ in IONS], len(logits) // len(IONS))
        ion_charge = np.tile([each for _, each in IONS], len(logits) // len(IONS))
        ordinal = np.where(ion_type == "b", before, length[owner] - before)
        possible = ion_charge <= charge[owner]
        owner, logits = owner[possible], logits[possible]
        strongest = np.full(len(peptides), -np.inf, np.float32)
        np.maximum.at(strongest, owner, logits)
        intensity = np.exp(logits - strongest[owner])
        return Fragments(owner, ion_type[possible], ordinal[possible], ion_charge[possible], intensity)
