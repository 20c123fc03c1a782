"""The tryptic peptides that could stand for a target, and what speaks against each."""

import re
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mzpilot.chemistry.proteases import Digest, digest
from mzpilot.domain.proteome import Proteome

MIN_LENGTH, MAX_LENGTH = 7, 25
# What makes a peptide split into several forms, or come out of the digest unreliably.
_DRAWBACKS = {
    "contains Met": re.compile("M"),
    "contains Cys": re.compile("C"),
    "starts with Gln or Glu": re.compile("^[QE]"),
    "Asn-Gly deamidates": re.compile("NG"),
    "Asp-Pro breaks": re.compile("DP"),
    "has an uncut Lys or Arg": re.compile("[KR]P"),
}
_SEQUON = re.compile("N[^P][ST]")
_SAME_MASS_DA = 1e-6


@dataclass(frozen=True)
class Candidates:
    peptides: Digest
    sequences: list[str]
    drawbacks: list[list[str]]


class Background:
    """All tryptic peptides of a proteome, for telling which are unique. I and L count as equal."""

    def __init__(self, proteome: Proteome) -> None:
        self._proteome = proteome
        self._peptides = digest(
            proteome.residues,
            proteome.offsets,
            min_length=MIN_LENGTH,
            max_length=MAX_LENGTH,
            clip_methionine=True,
        )
        self._by_mass = self._peptides.mass.argsort()
        self._masses = self._peptides.mass[self._by_mass]
        self._isobaric = proteome.residues.tobytes().replace(b"I", b"L")

    def _owners(self, row: np.intp) -> set[int]:
        peptides = self._peptides
        first, end = self._masses.searchsorted(
            [peptides.mass[row] - _SAME_MASS_DA, peptides.mass[row] + _SAME_MASS_DA]
        )
        sequence = self._isobaric[peptides.start[row] : peptides.start[row] + peptides.length[row]]
        isomers = self._by_mass[first:end]
        places = zip(peptides.protein[isomers].tolist(), peptides.start[isomers].tolist(), strict=True)
        return {protein for protein, start in places if self._isobaric.startswith(sequence, start)}

    def candidates(self, proteins: tuple[int, ...]) -> Candidates:
        """The peptides that all of these proteins have, and no other does."""
        own = np.flatnonzero(self._peptides.protein == proteins[0])
        rows: NDArray[np.intp] = own[np.array([self._owners(row) == set(proteins) for row in own], np.bool_)]
        sequences = self._peptides.take(rows).sequences(self._proteome.residues)
        first_of = {sequence: row for sequence, row in zip(sequences[::-1], rows[::-1], strict=True)}
        peptides = self._peptides.take(np.array(list(first_of.values()), np.intp))
        protein, offset = self._proteome.sequence(proteins[0]), self._proteome.offsets[proteins[0]]
        drawbacks = [
            _drawbacks(protein, start - offset, sequence)
            for start, sequence in zip(peptides.start, first_of, strict=True)
        ]
        return Candidates(peptides, list(first_of), drawbacks)


def _drawbacks(protein: str, start: int, sequence: str) -> list[str]:
    end = start + len(sequence)
    found = [drawback for drawback, pattern in _DRAWBACKS.items() if pattern.search(sequence)]
    if {*protein[max(start - 2, 0) : max(start - 1, 0)], *protein[end : end + 1]} & {"K", "R"}:
        found.append("ragged end")
    if _SEQUON.search(protein, start, end + 2):
        found.append("may be glycosylated")
    if start < 2:
        found.append("protein N-terminus")
    return found
