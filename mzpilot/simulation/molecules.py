"""How a peptide behaves: retention, response, charge, isotopes and fragments.

These are rules of thumb plus fixed quirks of each sequence. They share nothing with the search or the trained
models, which would otherwise be graded against themselves.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mzpilot.chemistry.masses import AMMONIA, CARBON_MONOXIDE, PROTON, WATER
from mzpilot.chemistry.modifications import MODIFICATIONS, ModificationRule
from mzpilot.chemistry.peptide import Peptide
from mzpilot.simulation.seeds import quirk_series, quirks

Floats = NDArray[np.float64]
ALKYLATION = ModificationRule(MODIFICATIONS["Carbamidomethyl"].mass, "C")
CHARGES = np.arange(1, 6)
ISOTOPES = np.arange(5)
_HEAVY_ATOMS_A_DALTON = 1 / 1850


def _by_code(default: float, **values: float) -> Floats:
    table = np.full(256, float(default))
    table[[ord(letter) for letter in values]] = list(values.values())
    return table


_HYDROPHOBICITY = _by_code(
    0, W=11, F=10, L=9, I=8, M=6, V=5, Y=4.5, P=1.5, A=1.5, E=1, T=1, D=0.5, C=0.5, N=-0.5, R=-2, H=-3, K=-3
)
_BASICITY = _by_code(0, K=1, R=1, H=0.8)
_CLEAVAGE_BEFORE = _by_code(1, P=6, G=1.5, S=1.3)
_CLEAVAGE_AFTER = _by_code(1, P=0.15, G=0.5, S=0.7, D=1.6, V=1.5, I=1.5, L=1.3, H=1.4)


def residue_sums(sequences: Sequence[str], by_code: Floats) -> Floats:
    """For each sequence, the sum of a table's values over its residues."""
    lengths = np.fromiter(map(len, sequences), np.int64, len(sequences))
    values = by_code[np.frombuffer("".join(sequences).encode(), np.uint8)]
    return np.bincount(np.repeat(np.arange(len(sequences)), lengths), values, len(sequences)).astype(float)


def count_residues(sequences: Sequence[str], letter: str) -> Floats:
    return residue_sums(sequences, _by_code(0, **{letter: 1}))


def gradient_position(sequences: Sequence[str]) -> Floats:
    """Where the bare peptide elutes: about 0 at the start of the gradient and 1 at its end."""
    hydrophobicity = residue_sums(sequences, _HYDROPHOBICITY)
    return 0.02 + 0.95 * np.tanh(hydrophobicity / 62) + 0.03 * quirks(sequences, "retention")


def apex_time_min(position: Floats, duration_min: float) -> Floats:
    """The gradient takes the middle of the run; what it does not elute comes off in the wash."""
    return duration_min * (0.06 + 0.86 * np.minimum(position, 1 + 0.2 * (position - 1)))


def typical_sigma_min(duration_min: float) -> float:
    return 0.035 + 0.0008 * duration_min


def peak_sigma_min(sequences: Sequence[str], duration_min: float) -> Floats:
    return typical_sigma_min(duration_min) * np.exp(0.15 * quirks(sequences, "width"))


TAILING = 0.6  # the time constant of the tail, in sigmas
PEAK_SPAN_SIGMAS = (-3.0, 11.0)  # outside, a peak is under a millionth of its height


def elution(sigmas_from_apex: Floats) -> Floats:
    """A tailing peak of height 1: the exponential-Gaussian hybrid exp(-x^2 / (2 + tailing * x))."""
    return np.exp(-(sigmas_from_apex**2) / np.maximum(2 + TAILING * sigmas_from_apex, 0.01))


def response(sequences: Sequence[str]) -> Floats:
    """Ions for each amount of peptide, about 1 for a typical one. Very short, long or polar ones are poor."""
    lengths = np.array([len(sequence) for sequence in sequences])
    penalty = 1.5 * np.log(lengths / 12) ** 2 + 4 * (gradient_position(sequences) - 0.55) ** 2
    return np.exp(0.5 - penalty + 1.2 * quirks(sequences, "response"))


def charge_shares(sequences: Sequence[str], tagged: bool) -> Floats:
    """Each peptide's shares of CHARGES. Basic residues, length and a tag all add protons."""
    mean = 0.75 + residue_sums(sequences, 0.7 * _BASICITY + 0.045) + (0.2 if tagged else 0)
    mean = np.clip(mean + 0.15 * quirks(sequences, "charge"), 1, CHARGES[-1])
    weights = np.exp(-0.5 * ((CHARGES - mean[:, None]) / 0.42) ** 2)
    return weights / weights.sum(axis=1, keepdims=True)


def isotope_shares(mass: Floats) -> Floats:
    """Shares of ISOTOPES, from a Poisson count of heavy atoms."""
    weights = (mass[:, None] * _HEAVY_ATOMS_A_DALTON) ** ISOTOPES / [math.factorial(n) for n in ISOTOPES]
    return weights / weights.sum(axis=1, keepdims=True)


def faims_optimum_cv(sequences: Sequence[str], mz: Floats, charge: NDArray[np.int64]) -> Floats:
    """Small, highly charged ions pass at the most negative voltages, and singly charged ones near zero."""
    optimum = -92 + 0.05 * mz - 5 * (charge - 2) + 8 * quirks(sequences, "faims")
    return np.where(charge == 1, -12.0, optimum)


class Fragments(NamedTuple):
    """Product ions: b, then y, each by bond from the N-terminus; singly charged, doubly, then with losses."""

    mz: Floats
    share: Floats  # sums to 1
    charge: Floats
    mass_share: Floats  # of the precursor's mass
    tagged: NDArray[np.bool_]


def fragment(
    peptide: Peptide, charge: int, tag_mass: float | None = None, resonant: bool = False
) -> Fragments:
    """Break a peptide in a collision cell or, if `resonant`, in an ion trap, where more b ions survive."""
    codes = np.frombuffer(peptide.sequence.encode(), np.uint8)
    bonds = len(codes) - 1
    running = np.cumsum(peptide.residue_masses())
    total = running[-1] + WATER
    mass = np.concatenate([running[:-1], total - running[:-1]])
    mass_share = mass / total

    tags = np.zeros(len(codes))
    for position, shift in peptide.shifts:
        if tag_mass and shift > tag_mass - 1:
            tags[max(position - 1, 0)] = 1
    tags = np.cumsum(tags)
    tagged = np.concatenate([tags[:-1] > 0, tags[:-1] < tags[-1]])

    scatter = quirk_series(f"{peptide.sequence}{charge}", 4 * bonds)
    cleavage = _CLEAVAGE_AFTER[codes[:-1]] * _CLEAVAGE_BEFORE[codes[1:]]
    b_ions = cleavage * (0.7 if resonant else np.exp(-2.5 * mass_share[:bonds]) * (1.8 if tags[0] else 0.8))
    y_ions = cleavage * np.exp(-(((mass_share[bonds:] - 0.55) / 0.4) ** 2))
    if not tags[0]:
        b_ions[:1] = 0  # b1 needs an acylated N-terminus
    strength = np.concatenate([b_ions, y_ions]) * np.exp(scatter[: 2 * bonds])
    doubly = np.minimum(mass_share**3 * (0.12 * (charge - 1) if charge < 3 else charge - 1.5), 0.95)
    lost = 0.08 * strength * np.exp(scatter[2 * bonds :])

    loss = np.where(scatter[2 * bonds :] > 0, WATER, AMMONIA)
    loss[: min(2, bonds)] = CARBON_MONOXIDE
    share = np.concatenate([strength * (1 - doubly), strength * doubly, lost])
    return Fragments(
        np.concatenate([mass, mass / 2, mass - loss]) + PROTON,
        share / share.sum(),
        np.array([1.0, 2.0, 1.0]).repeat(2 * bonds),
        np.concatenate([mass_share] * 3),
        np.concatenate([tagged] * 3),
    )
