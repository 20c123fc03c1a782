"""Peptides as flat arrays of residue codes, which is what every feature is computed from."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mzpilot.chemistry.masses import RESIDUE_MASS_BY_CODE, STANDARD_RESIDUES
from mzpilot.chemistry.modifications import find_modification
from mzpilot.chemistry.peptide import Peptide

ALPHABET = STANDARD_RESIDUES + "m"  # m is oxidised Met
NOTHING = len(ALPHABET)  # the code beyond either end of a sequence, and of a letter that names no residue
CODE_BY_LETTER = np.full(256, NOTHING, np.intp)
CODE_BY_LETTER[list(ALPHABET.encode())] = range(len(ALPHABET))
CODE_BY_LETTER[list(b"UO")] = CODE_BY_LETTER[list(b"CK")]

# Each has a column of its own, so that a lab's data can teach it. All others share one more column.
MARKS = ("Acetyl", "Phospho", "Deamidated", "Gln->pyro-Glu", "Glu->pyro-Glu", "Methylthio", "Oxidation")
UNMARKED = -1
# The closest residue, which stands in until a model has been taught the modification itself.
_STAND_INS = {
    ("N", "Deamidated"): "D",
    ("Q", "Deamidated"): "E",
    ("S", "Phospho"): "E",
    ("T", "Phospho"): "E",
    ("K", "Acetyl"): "Q",
    ("C", "Methylthio"): "M",
}
_NAMING_TOLERANCE_DA = 0.006  # search engines round mass shifts to two decimals


@functools.lru_cache(maxsize=4096)
def modification_name(mass: float) -> str:
    """A shift's name, or else its mass. Heavy isotopes change no chemistry, so their name is empty."""
    known = find_modification(mass, _NAMING_TOLERANCE_DA)
    if not known:
        return f"{mass:+.2f}"
    return "" if known.name.startswith("Label:") else known.name


def spans(first: NDArray[np.integer], length: NDArray[np.integer]) -> NDArray[np.intp]:
    """The indices of consecutive ranges, joined: `first[i]`, ..., `first[i] + length[i] - 1` for each i."""
    return np.repeat(first - (np.cumsum(length) - length), length) + np.arange(length.sum())


class Encoded:
    """Some peptides, one after another. `code`, `mass`, `mark`, `owner` and `position` are by residue."""

    def __init__(self, letters: NDArray[np.uint8], length: NDArray[np.integer]) -> None:
        self.length = length.astype(np.intp)
        self.start = np.cumsum(self.length) - self.length
        self.owner = np.repeat(np.arange(len(length)), self.length)
        self.position = np.arange(len(letters)) - self.start[self.owner]
        self.code = CODE_BY_LETTER[letters]
        self.mass = RESIDUE_MASS_BY_CODE[letters]
        self.mark = np.full(len(letters), UNMARKED, np.intp)

    @classmethod
    def from_sequences(cls, sequences: Sequence[str]) -> "Encoded":
        letters = np.frombuffer("".join(sequences).encode(), np.uint8)
        return cls(letters, np.fromiter(map(len, sequences), np.intp, len(sequences)))

    @classmethod
    def from_peptides(cls, peptides: Sequence[Peptide]) -> "Encoded":
        encoded = cls.from_sequences([peptide.sequence for peptide in peptides])
        for start, peptide in zip(encoded.start.tolist(), peptides, strict=True):
            for position, mass in peptide.shifts:
                letter = peptide.sequence[position - 1] if position else "n-term"
                encoded._modify(start + max(position - 1, 0), letter, mass)
        return encoded

    def _modify(self, at: int, letter: str, mass: float) -> None:
        name = modification_name(mass)
        if not name:
            return
        self.mass[at] += mass
        if (letter, name) == ("M", "Oxidation"):
            self.code[at] = ALPHABET.index("m")
        elif (letter, name) != ("C", "Carbamidomethyl"):
            self.mark[at] = MARKS.index(name) if name in MARKS else len(MARKS)
            if (letter, name) in _STAND_INS:
                self.code[at] = ALPHABET.index(_STAND_INS[letter, name])

    def __len__(self) -> int:
        return len(self.length)

    def total(self, by_residue: NDArray) -> NDArray:
        """Each peptide's sum of something given by residue."""
        return np.add.reduceat(by_residue, self.start)

    def at(self, position: NDArray[np.intp], owner: NDArray[np.intp] | None = None) -> NDArray[np.intp]:
        """The codes at rows of positions, a row for each peptide or each of `owner`."""
        rows = slice(None) if owner is None else owner
        inside = (position >= 0) & (position < self.length[rows, None])
        return np.where(inside, self.code.take(self.start[rows, None] + position, mode="clip"), NOTHING)

    def ahead(self, distance: int) -> NDArray[np.intp]:
        """For each residue, the code `distance` further on in its peptide."""
        return self.at(self.position[:, None] + distance, self.owner)[:, 0]


@dataclass(frozen=True)
class Stretches:
    """Peptides where they lie in their proteins, as indices into a proteome's joined residues."""

    residues: NDArray[np.uint8]
    start: NDArray[np.int64]
    length: NDArray[np.int32]
    protein_start: NDArray[np.int64]
    protein_end: NDArray[np.int64]

    @functools.cached_property
    def encoded(self) -> Encoded:
        return Encoded(self.residues[spans(self.start, self.length)], self.length)

    def around(self, place: NDArray[np.int64], offsets: NDArray[np.integer]) -> NDArray[np.intp]:
        """The protein's codes at `offsets` from one place for each peptide."""
        index = place[:, None] + offsets
        inside = (index >= self.protein_start[:, None]) & (index < self.protein_end[:, None])
        return np.where(inside, CODE_BY_LETTER[self.residues.take(index, mode="clip")], NOTHING)
