"""The `[search]` settings."""

import re
from dataclasses import dataclass
from typing import Annotated

from msgspec import Meta

from mzpilot.chemistry.modifications import MODIFICATIONS, ModificationRule
from mzpilot.chemistry.proteases import find_protease
from mzpilot.domain.settings.section import Section
from mzpilot.errors import UserError

MAX_PEPTIDE_LENGTH = 60
MAX_VARIABLE_RULES = 7


@dataclass(frozen=True)
class Tolerance:
    """Half the width of a mass window. It is the larger of its two parts."""

    ppm: float = 0.0
    da: float = 0.0

    @classmethod
    def parse(cls, text: str) -> "Tolerance | None":
        """Read `20 ppm` or `0.4 Da`; None for `auto`."""
        if text.strip().lower() == "auto":
            return None
        parts = re.fullmatch(r"(\d*[.,]?\d+)\s*(ppm|da)", text.strip().lower())
        size = float(parts[1].replace(",", ".")) if parts else 0.0
        if not parts or not 0 < size <= (500 if parts[2] == "ppm" else 5):
            raise UserError(f"{text!r} is not a tolerance. Write auto, up to '500 ppm' or up to '5 Da'.")
        return cls(ppm=size) if parts[2] == "ppm" else cls(da=size)

    @property
    def is_accurate(self) -> bool:
        """Whether errors of a few ppm matter within this window."""
        return self.da < 0.1

    def __str__(self) -> str:
        return f"{self.ppm:g} ppm" if self.ppm else f"{self.da:g} Da"


class SearchSettings(Section, frozen=True):
    fasta: Annotated[
        str | None,
        Meta(description="Proteins to search. Without them nothing is identified.", examples=["human.fasta"]),
    ] = None
    protease: Annotated[
        str, Meta(description="trypsin, trypsin/p, lys-c, glu-c, asp-n, chymotrypsin, ...")
    ] = "trypsin"
    missed_cleavages: Annotated[int, Meta(ge=0, le=8, description="The most in one peptide.")] = 2
    min_length: Annotated[int, Meta(ge=4, le=MAX_PEPTIDE_LENGTH, description="Residues.")] = 6
    max_length: Annotated[int, Meta(ge=4, le=MAX_PEPTIDE_LENGTH, description="Residues.")] = 50
    fixed_mods: Annotated[
        tuple[str, ...],
        Meta(description='Such as "C=Methylthio". Tags are added for you. C is carbamidomethyl unless told.'),
    ] = ()
    variable_mods: Annotated[
        tuple[str, ...],
        Meta(max_length=MAX_VARIABLE_RULES, description='Such as "STY=Phospho" or "N=+0.984016".'),
    ] = ("M=Oxidation", "protein-n-term=Acetyl")
    max_variable_mods: Annotated[int, Meta(ge=0, le=4, description="The most on one peptide.")] = 2
    check_labelling: Annotated[
        bool, Meta(description="Also look for peptides with a tag too few or too many, to measure labelling.")
    ] = True
    precursor_tolerance: Annotated[
        str, Meta(description='Around the measured offset, such as "20 ppm". "auto" follows the analyser.')
    ] = "auto"
    fragment_tolerance: Annotated[str, Meta(description='Such as "0.4 Da". "auto" follows the analyser.')] = (
        "auto"
    )
    max_memory_gb: Annotated[
        float,
        Meta(gt=0, le=1024, description="A search space that needs more than this to index is refused."),
    ] = 4.0

    @property
    def fixed_rules(self) -> tuple[ModificationRule, ...]:
        rules = tuple(map(ModificationRule.parse, self.fixed_mods))
        if any(rule.site == "residue" and "C" in rule.residues for rule in rules):
            return rules
        return (*rules, ModificationRule(MODIFICATIONS["Carbamidomethyl"].mass, "C"))

    @property
    def variable_rules(self) -> tuple[ModificationRule, ...]:
        return tuple(dict.fromkeys(map(ModificationRule.parse, self.variable_mods)))

    def check(self) -> None:
        find_protease(self.protease)
        Tolerance.parse(self.precursor_tolerance)
        Tolerance.parse(self.fragment_tolerance)
        if self.min_length > self.max_length:
            raise UserError(f"min_length ({self.min_length}) must not exceed max_length ({self.max_length}).")
        if not all(
            rule.residues for rule in self.fixed_rules + self.variable_rules if rule.site == "residue"
        ):
            raise UserError("A modification needs its residues before '=', as in C=Carbamidomethyl.")
        places = []
        for rule in self.fixed_rules:
            if rule.site != "residue" and (rule.residues or rule.site != "n-term"):
                raise UserError(
                    "A modification of only some N-termini cannot be fixed. Make it a variable one."
                )
            places += list(rule.residues) or ["the N-terminus"]
        for place in places:
            if places.count(place) > 1:
                raise UserError(
                    f"There are two fixed modifications for {place}. Give one, with their total mass."
                )
