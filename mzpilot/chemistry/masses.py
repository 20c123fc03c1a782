"""Monoisotopic masses in daltons, computed from the masses of the nuclides."""

import numpy as np

ELECTRON = 0.000548579909
PROTON = 1.007276466621
_NUCLIDES = {
    "H": 1.00782503207,
    "C": 12.0,
    "N": 14.0030740048,
    "O": 15.99491461956,
    "P": 30.97376163,
    "S": 31.972071,
    "Se": 79.9165213,
}
# What one heavy atom adds.
CARBON_13 = 1.0033548378
NITROGEN_15 = 0.9970348934
DEUTERIUM = 1.00627674573


def formula_mass(**atoms: int) -> float:
    """The mass of a formula given as atom counts, such as `formula_mass(H=2, O=1)`."""
    return sum(_NUCLIDES[element] * count for element, count in atoms.items())


WATER = formula_mass(H=2, O=1)
AMMONIA = formula_mass(N=1, H=3)
CARBON_MONOXIDE = formula_mass(C=1, O=1)

RESIDUES = {
    "A": formula_mass(C=3, H=5, N=1, O=1),
    "C": formula_mass(C=3, H=5, N=1, O=1, S=1),
    "D": formula_mass(C=4, H=5, N=1, O=3),
    "E": formula_mass(C=5, H=7, N=1, O=3),
    "F": formula_mass(C=9, H=9, N=1, O=1),
    "G": formula_mass(C=2, H=3, N=1, O=1),
    "H": formula_mass(C=6, H=7, N=3, O=1),
    "I": formula_mass(C=6, H=11, N=1, O=1),
    "K": formula_mass(C=6, H=12, N=2, O=1),
    "L": formula_mass(C=6, H=11, N=1, O=1),
    "M": formula_mass(C=5, H=9, N=1, O=1, S=1),
    "N": formula_mass(C=4, H=6, N=2, O=2),
    "O": formula_mass(C=12, H=19, N=3, O=2),
    "P": formula_mass(C=5, H=7, N=1, O=1),
    "Q": formula_mass(C=5, H=8, N=2, O=2),
    "R": formula_mass(C=6, H=12, N=4, O=1),
    "S": formula_mass(C=3, H=5, N=1, O=2),
    "T": formula_mass(C=4, H=7, N=1, O=2),
    "U": formula_mass(C=3, H=5, N=1, O=1, Se=1),
    "V": formula_mass(C=5, H=9, N=1, O=1),
    "W": formula_mass(C=11, H=10, N=2, O=1),
    "Y": formula_mass(C=9, H=9, N=1, O=2),
}
STANDARD_RESIDUES = "ACDEFGHIKLMNPQRSTVWY"

# Indexed by ASCII code. A letter that names no single residue (B, J, X, Z) has no mass.
RESIDUE_MASS_BY_CODE = np.array([RESIDUES.get(chr(code), np.nan) for code in range(256)])


def mass_to_mz(mass: float, charge: int) -> float:
    """The m/z of a neutral mass that carries `charge` protons."""
    return mass / charge + PROTON


def mz_to_mass(mz: float, charge: int) -> float:
    """The neutral mass of an ion that carries `charge` protons."""
    return (mz - PROTON) * charge
