"""Named modifications, and rules that say where a modification goes."""

import math
import re
from dataclasses import dataclass
from typing import Literal

from mzpilot.chemistry.masses import CARBON_13, DEUTERIUM, NITROGEN_15, RESIDUES, formula_mass
from mzpilot.errors import UserError

MAX_MODIFICATION_DA = 5000.0


@dataclass(frozen=True)
class Modification:
    name: str
    unimod: int
    mass: float


def _heavy(carbons: int, nitrogens: int) -> float:
    return carbons * CARBON_13 + nitrogens * NITROGEN_15


MODIFICATIONS = {
    modification.name: modification
    for modification in (
        Modification("Acetyl", 1, formula_mass(C=2, H=2, O=1)),
        Modification("Carbamidomethyl", 4, formula_mass(C=2, H=3, N=1, O=1)),
        Modification("Carbamyl", 5, formula_mass(C=1, H=1, N=1, O=1)),
        Modification("Carboxymethyl", 6, formula_mass(C=2, H=2, O=2)),
        Modification("Deamidated", 7, formula_mass(H=-1, N=-1, O=1)),
        Modification("Phospho", 21, formula_mass(H=1, O=3, P=1)),
        Modification("Propionamide", 24, formula_mass(C=3, H=5, N=1, O=1)),
        Modification("Glu->pyro-Glu", 27, formula_mass(H=-2, O=-1)),
        Modification("Gln->pyro-Glu", 28, formula_mass(H=-3, N=-1)),
        Modification("Methyl", 34, formula_mass(C=1, H=2)),
        Modification("Oxidation", 35, formula_mass(O=1)),
        Modification("Dimethyl", 36, formula_mass(C=2, H=4)),
        Modification("Methylthio", 39, formula_mass(C=1, H=2, S=1)),
        Modification("Nethylmaleimide", 108, formula_mass(C=6, H=7, N=1, O=2)),
        Modification("GG", 121, formula_mass(C=4, H=6, N=2, O=2)),
        Modification("Label:13C(6)", 188, _heavy(6, 0)),
        Modification("iTRAQ4plex", 214, formula_mass(C=7, H=12, N=2, O=1) + _heavy(3, 1)),
        Modification("Label:13C(6)15N(2)", 259, _heavy(6, 2)),
        Modification("Label:13C(6)15N(4)", 267, _heavy(6, 4)),
        Modification("iTRAQ8plex", 730, formula_mass(C=14, H=24, N=4, O=3) + _heavy(7, 1)),
        Modification("TMT6plex", 737, formula_mass(C=12, H=20, N=2, O=2) + _heavy(4, 1)),
        Modification("TMTpro", 2016, formula_mass(C=15, H=25, N=3, O=3) + _heavy(7, 2)),
    )
}
# Residues, UniMod number and mass shift of the labels in heavy peptides, the commonest for a residue first.
HEAVY_LABELS = (
    ("K", 259, _heavy(6, 2)),
    ("R", 267, _heavy(6, 4)),
    ("LI", 695, _heavy(6, 1)),
    ("KRLI", 188, _heavy(6, 0)),
    ("K", 481, 4 * DEUTERIUM),
    ("VP", 268, _heavy(5, 1)),
    ("F", 269, _heavy(9, 1)),
    ("A", 1297, _heavy(3, 1)),
)
_BY_SPELLING = {
    spelling.lower(): modification
    for modification in MODIFICATIONS.values()
    for spelling in (modification.name, f"U:{modification.name}", f"UNIMOD:{modification.unimod}")
}


def modification_mass(text: str) -> float:
    """The mass shift that `+15.9949`, `Oxidation` or `UNIMOD:35` stands for."""
    known = _BY_SPELLING.get(text.strip().lower())
    if known:
        return known.mass
    try:
        mass = float(text.replace(",", "."))
    except ValueError:
        mass = math.nan
    if not abs(mass) <= MAX_MODIFICATION_DA:
        raise UserError(
            f"{text!r} is not a modification. Give a mass shift of at most {MAX_MODIFICATION_DA:.0f} Da, "
            f"or one of: {', '.join(MODIFICATIONS)}."
        )
    return mass


def label_masses(residue: str) -> list[float]:
    """The heavy labels that this residue is sold with, the commonest first."""
    return [mass for residues, _, mass in HEAVY_LABELS if residue and residue in residues]


def find_modification(mass: float, tolerance_da: float = 0.0005) -> Modification | None:
    """The named modification with this mass shift, if there is one."""
    return next((known for known in MODIFICATIONS.values() if abs(known.mass - mass) <= tolerance_da), None)


Site = Literal["residue", "n-term", "protein-n-term"]


@dataclass(frozen=True)
class ModificationRule:
    """A mass shift on any of `residues`, or on an N-terminus that starts with one (with any, if empty)."""

    mass: float
    residues: str
    site: Site = "residue"

    @classmethod
    def parse(cls, text: str) -> "ModificationRule":
        """Read `C=45.987721`, `STY=Phospho`, `protein-n-term=Acetyl` or `n-term:Q=Gln->pyro-Glu`."""
        where, equals, what = text.partition("=")
        place = re.fullmatch(r"(?:(PROTEIN[- ])?(N-?TERM):?)?([A-Z]*)", where.strip().upper())
        if not equals or not where.strip() or not place or not set(place[3]) <= RESIDUES.keys():
            raise UserError(
                f"{text!r} is not a modification rule. Write the place, '=' and a mass or name: "
                "C=45.987721, M=Oxidation, protein-n-term=Acetyl or n-term:Q=Gln->pyro-Glu."
            )
        site: Site = "protein-n-term" if place[1] else "n-term" if place[2] else "residue"
        return cls(modification_mass(what), place[3], site)
