"""A modified peptide, its ProForma notation and its ions."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mzpilot.chemistry.masses import PROTON, RESIDUES, WATER, mass_to_mz
from mzpilot.chemistry.modifications import ModificationRule, modification_mass
from mzpilot.errors import UserError

_TAGS = r"(?:\[[^\[\]]+\])"
_PROFORMA = re.compile(rf"(?:({_TAGS}+)-)?((?:[A-Za-z]{_TAGS}*)+)")
_RESIDUE = re.compile(rf"([A-Za-z])({_TAGS}*)")


@dataclass(frozen=True, slots=True)
class Peptide:
    """A sequence with mass shifts, as (position, Da) in order: 0 is the N-terminus, 1 the first residue."""

    sequence: str
    shifts: tuple[tuple[int, float], ...] = ()

    @classmethod
    def parse(cls, text: str) -> "Peptide":
        """Read ProForma with masses, names or UniMod numbers: `[TMT6plex]-AC[+57.021464]M[UNIMOD:35]K`."""
        whole = _PROFORMA.fullmatch(text.strip())
        residues = _RESIDUE.findall(whole[2]) if whole else []
        sequence = "".join(letter for letter, _ in residues).upper()
        if not whole or not set(sequence) <= RESIDUES.keys():
            raise UserError(
                f"{text!r} is not a peptide. Write one-letter residues (not B, J, X or Z), "
                "with modifications in brackets: AC[+57.021464]M[Oxidation]K."
            )
        places = enumerate([whole[1], *(tags for _, tags in residues)])
        shifts = (
            (position, sum(modification_mass(tag) for tag in tags[1:-1].split("][")))
            for position, tags in places
            if tags
        )
        return cls(sequence, tuple(shifts))

    def __str__(self) -> str:
        parts = ["", *self.sequence]
        for position, mass in self.shifts:
            parts[position] += f"[{mass:+.6f}]" + ("" if position else "-")
        return "".join(parts)

    def shifted(self, more: Iterable[tuple[int, float]]) -> "Peptide":
        """This peptide with further mass shifts, which add to any at the same position."""
        totals = dict(self.shifts)
        for position, mass in more:
            totals[position] = totals.get(position, 0.0) + mass
        return Peptide(self.sequence, tuple(sorted(item for item in totals.items() if item[1])))

    def with_fixed(self, rules: Iterable[ModificationRule]) -> "Peptide":
        """This peptide with each rule applied wherever it fits, taking it as internal to its protein."""
        more: list[tuple[int, float]] = []
        for rule in rules:
            if rule.site == "residue":
                more += [(at, rule.mass) for at, code in enumerate(self.sequence, 1) if code in rule.residues]
            elif rule.site == "n-term" and (not rule.residues or self.sequence[0] in rule.residues):
                more.append((0, rule.mass))
        return self.shifted(more)

    def residue_masses(self) -> NDArray[np.float64]:
        """Each residue's mass with its shift. An N-terminal shift counts with the first residue."""
        masses = np.array([RESIDUES[letter] for letter in self.sequence])
        for position, mass in self.shifts:
            masses[max(position - 1, 0)] += mass
        return masses

    @property
    def mass(self) -> float:
        """The neutral monoisotopic mass."""
        return sum(map(RESIDUES.__getitem__, self.sequence)) + sum(mass for _, mass in self.shifts) + WATER

    def mz(self, charge: int) -> float:
        return mass_to_mz(self.mass, charge)

    def b_ions(self, charge: int = 1) -> NDArray[np.float64]:
        """The m/z of b1, b2, ..., up to one residue short of the whole."""
        return np.cumsum(self.residue_masses()[:-1]) / charge + PROTON

    def y_ions(self, charge: int = 1) -> NDArray[np.float64]:
        """The m/z of y1, y2, ..., up to one residue short of the whole."""
        return (np.cumsum(self.residue_masses()[:0:-1]) + WATER) / charge + PROTON
