"""The peptide properties of the ESP predictor (Fusaro et al. 2009, Nature Biotechnology 27:190)."""

import functools

import numpy as np
from numpy.typing import NDArray

from mzpilot.chemistry.masses import STANDARD_RESIDUES, WATER
from mzpilot.models import features
from mzpilot.models.encoding import NOTHING, Encoded

# Zhang's gas-phase basicities in kJ/mol (Anal. Chem. 2004, 76:3908), as tabulated in OpenMS. An amide's is
# the value of the residue on its left plus the increment of the residue on its right.
_SIDE_CHAIN = features.scale(
    D=784.0, E=790.0, H=927.84, K=926.74, M=830.0, N=864.94, Q=865.25, R=1000.0, S=775.0, T=780.0,
    W=909.53, Y=790.0,
)  # fmt: skip
_LEFT = features.scale(
    A=881.82, C=881.15, D=880.02, E=880.10, F=881.08, G=881.17, H=881.27, I=880.99, K=880.06, L=881.88,
    M=881.38, N=881.18, P=881.25, Q=881.50, R=882.98, S=881.08, T=881.14, V=881.17, W=881.31, Y=881.20,
)  # fmt: skip
_RIGHT = features.scale(
    A=0.0, C=-0.69, D=-0.63, E=-0.39, F=0.03, G=0.92, H=-0.19, I=-1.17, K=-0.71, L=-0.09,
    M=0.30, N=1.56, P=11.75, Q=4.10, R=6.28, S=0.98, T=1.21, V=-0.90, W=0.10, Y=-0.38,
)  # fmt: skip
_AMINE_LEFT, _ACID_RIGHT = 916.84, -95.82
_RT_KJ_MOL = 8.314462618e-3 * 500  # at an effective temperature of 500 K

# Lehninger's pKa values.
_BASES, _N_TERMINUS_PKA = {"H": 6.0, "K": 10.53, "R": 12.48}, 9.69
_ACIDS, _C_TERMINUS_PKA = {"C": 8.33, "D": 3.86, "E": 4.25, "Y": 10.07}, 2.34
_BISECTIONS = 14

WHOLE_PEPTIDE = (
    "length",
    "mass",
    "isoelectric point",
    "acidic residues",
    "basic residues",
    "gas-phase basicity",
)


@functools.cache
def aaindex_scales() -> tuple[list[str], NDArray[np.float64]]:
    """The names of the AAindex1 scales, and their values: a row a residue code, NaN if not given."""
    from aaindex import aaindex1

    codes = sorted(aaindex1.record_codes())
    values = np.full((NOTHING, len(codes)), np.nan)
    for column, code in enumerate(codes):
        given = aaindex1[code]["values"]
        for row, letter in enumerate(STANDARD_RESIDUES):
            if isinstance(given.get(letter), int | float):
                values[row, column] = given[letter]
    return [f"{code} {aaindex1[code]['description']}" for code in codes], values


def gas_phase_basicity(peptides: Encoded) -> NDArray[np.float64]:
    """The apparent basicity in kJ/mol, RT ln sum(exp(GB / RT)), over backbone sites and side chains."""

    def affinity(basicity: NDArray) -> NDArray[np.float64]:
        return np.exp(basicity.astype(np.float64) / _RT_KJ_MOL)

    following = peptides.ahead(1)
    after_residue = _LEFT[peptides.code] + np.where(following == NOTHING, _ACID_RIGHT, _RIGHT[following])
    sites = peptides.total(affinity(after_residue) + affinity(_SIDE_CHAIN[peptides.code]))
    return _RT_KJ_MOL * np.log(sites + affinity(_AMINE_LEFT + _RIGHT[peptides.code[peptides.start]]))


def isoelectric_point(counts: NDArray) -> NDArray[np.float64]:
    """The pH of no net charge, by bisection, from residue counts."""

    def groups(pkas: dict[str, float], terminus: float) -> list[tuple[NDArray | int, float]]:
        return [
            (1, terminus),
            *((counts[:, STANDARD_RESIDUES.index(letter)], pkas[letter]) for letter in pkas),
        ]

    ph = np.full(len(counts), 7.0)
    for halving in range(1, _BISECTIONS + 1):
        positive = sum(count / (1 + 10 ** (ph - pka)) for count, pka in groups(_BASES, _N_TERMINUS_PKA))
        negative = sum(count / (1 + 10 ** (pka - ph)) for count, pka in groups(_ACIDS, _C_TERMINUS_PKA))
        ph += np.where(positive > negative, 7, -7) / 2**halving
    return ph


def esp_blocks(peptides: Encoded) -> features.Blocks:
    counts, (_, scales) = features.composition(peptides), aaindex_scales()
    return {
        "whole peptide": np.column_stack(
            [
                peptides.length,
                peptides.total(peptides.mass) + WATER,
                isoelectric_point(counts),
                counts @ features.ACIDIC[:NOTHING],
                counts @ features.BASIC[:NOTHING],
                gas_phase_basicity(peptides),
            ]
        ),
        "AAindex1 means": counts
        @ np.nan_to_num(scales)
        / np.maximum(counts @ np.isfinite(scales).astype(float), 1),
    }


def property_names() -> list[str]:
    return [*WHOLE_PEPTIDE, *aaindex_scales()[0]]
