"""Isolated MS2 spectra under the six factors of the search benchmark. Each factor holds in every spectrum."""

import re
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from mzpilot.chemistry.masses import AMMONIA, CARBON_13, CARBON_MONOXIDE, PROTON, WATER
from mzpilot.chemistry.modifications import MODIFICATIONS, ModificationRule
from mzpilot.chemistry.peptide import Peptide
from mzpilot.chemistry.proteases import digest
from mzpilot.domain.proteome import Proteome
from mzpilot.domain.scan import Precursor, Scan, ScanHeader
from mzpilot.errors import UserError
from mzpilot.simulation.grid import Condition, Span
from mzpilot.simulation.molecules import ALKYLATION, Floats
from mzpilot.simulation.seeds import stream

Integers = NDArray[np.int64]
NoiseShape = Literal["gaussian", "uniform"]

VARIABLE_MODIFICATIONS = (
    ModificationRule(MODIFICATIONS["Oxidation"].mass, "M"),
    ModificationRule(MODIFICATIONS["Deamidated"].mass, "NQ"),
    ModificationRule(MODIFICATIONS["Phospho"].mass, "STY"),
)
_SHIFTS = {letter: rule.mass for rule in VARIABLE_MODIFICATIONS for letter in rule.residues}
_SITE = re.compile(f"[{''.join(_SHIFTS)}]")
_LONGEST_DOUBLY_CHARGED = 20
_SIGNAL_HEIGHT = 1000
_LOWEST_NOISE_MZ = 50.0
# Mass offset, charge and height. The last three are the a ion and its losses, which only b ions have.
_COMPANIONS = np.array(
    [
        (CARBON_13, 1, 600),
        (2 * CARBON_13, 1, 200),
        (-WATER, 1, 250),
        (-AMMONIA, 1, 250),
        (0.0, 2, 500),
        (-CARBON_MONOXIDE, 1, 150),
        (-CARBON_MONOXIDE - WATER, 1, 100),
        (-CARBON_MONOXIDE - AMMONIA, 1, 100),
    ]
)
_Y_COMPANIONS = 5
_MZ_STEPS = 100_000  # to a unit of m/z
_HEIGHT_BITS, _MZ_BITS = 14, 31
MOST_SPECTRA = 20_000


@dataclass(frozen=True)
class SpectrumSet:
    """The spectra of one condition, and the truth of each."""

    scans: list[Scan]
    peptides: list[Peptide]
    proteins: list[str]
    by_ions: Integers  # how many singly charged b and y ions each has
    companion_ions: Integers


class PeptidePool:
    """The distinct tryptic peptides of a proteome, with up to two missed cleavages."""

    def __init__(self, proteome: Proteome) -> None:
        self._proteome = proteome
        self._digest = digest(proteome.residues, proteome.offsets, missed_cleavages=2, min_length=4)
        self._fitting: dict[tuple[Span, int], list[tuple[str, int]]] = {}

    def fitting(self, condition: Condition) -> list[tuple[str, int]]:
        """The sequences that are long enough and can carry the modifications, each with a protein."""
        length, sites = key = condition.length, condition.modifications.high
        if key not in self._fitting:
            found = self._digest.take(
                (self._digest.length >= length.low) & (self._digest.length <= length.high)
            )
            proteins = dict(
                zip(found.sequences(self._proteome.residues), found.protein.tolist(), strict=True)
            )
            self._fitting[key] = [
                entry for entry in proteins.items() if len(_SITE.findall(entry[0])) >= sites
            ]
        if not self._fitting[key]:
            raise UserError(
                f"The proteins have no tryptic peptide of {length} residues with {sites} modifiable sites. "
                "Give a larger FASTA, or other levels."
            )
        return self._fitting[key]

    def draw(
        self, rng: np.random.Generator, condition: Condition, count: int
    ) -> tuple[list[Peptide], list[str]]:
        """Modified peptides and their proteins. Sequences repeat only if there are too few."""
        fitting = self.fitting(condition)
        rows = rng.choice(len(fitting), count, replace=len(fitting) < count).tolist()
        n_shifts = rng.integers(*condition.modifications, count, endpoint=True).tolist()
        peptides = []
        for row, wanted in zip(rows, n_shifts, strict=True):
            sequence = fitting[row][0]
            shifts = [(found.end(), ALKYLATION.mass) for found in re.finditer(ALKYLATION.residues, sequence)]
            if wanted:
                sites = [(found.end(), _SHIFTS[found[0]]) for found in _SITE.finditer(sequence)]
                shifts += [sites[at] for at in rng.permutation(len(sites))[:wanted]]
            peptides.append(Peptide(sequence, tuple(sorted(shifts))))
        return peptides, [self._proteome.names[fitting[row][1]] for row in rows]


def _share_of(rng: np.random.Generator, totals: Integers, percent: Span) -> Integers:
    """Counts whose share of `totals` lies within `percent`, or just above it where no whole number does."""
    least = -(-totals * percent.low // 100)
    return rng.integers(least, np.maximum(totals * percent.high // 100, least), endpoint=True)


def _choose(
    rng: np.random.Generator, owner: Integers, percent: Span, n_owners: int
) -> tuple[Integers, Integers]:
    """A random share of each owner's items, as rows, and how many each got. `owner` ascends."""
    totals = np.bincount(owner, minlength=n_owners)
    counts = _share_of(rng, totals, percent)
    shuffled = np.argsort(owner + rng.random(len(owner)))
    rank = np.arange(len(owner)) - (np.cumsum(totals) - totals)[owner]
    return shuffled[rank < counts[owner]], counts


def _noise_mz(rng: np.random.Generator, mass: Floats, shape: NoiseShape) -> Floats:
    """Between 50 and the peptide's mass: flat, or normal and cut off at two deviations."""
    if shape == "uniform":
        place = rng.random(len(mass))
    else:
        place = rng.normal(0.5, 0.25, len(mass))
        outside = np.flatnonzero(np.abs(place - 0.5) > 0.5)
        while len(outside):
            place[outside] = rng.normal(0.5, 0.25, len(outside))
            outside = outside[np.abs(place[outside] - 0.5) > 0.5]
    return _LOWEST_NOISE_MZ + place * (mass - _LOWEST_NOISE_MZ)


def _packed(owner: Integers, mz: Floats, height: Integers) -> Integers:
    """A peak as one number that sorts by spectrum and m/z: far faster than sorting three arrays together."""
    return ((owner << _MZ_BITS | np.rint(mz * _MZ_STEPS).astype(np.int64)) << _HEIGHT_BITS) | height


def simulate_spectra(
    pool: PeptidePool, condition: Condition, count: int, seed: int, noise_shape: NoiseShape = "gaussian"
) -> SpectrumSet:
    """`count` spectra, numbered from 1. They do not depend on which other conditions are made."""
    rng = stream(seed, "spectra", condition.name)
    peptides, proteins = pool.draw(rng, condition, count)
    running = [np.cumsum(peptide.residue_masses()) for peptide in peptides]
    mass = np.array([sums[-1] for sums in running]) + WATER
    bond_owner = np.repeat(np.arange(count), [len(sums) - 1 for sums in running])
    b_mass = np.concatenate([sums[:-1] for sums in running])

    # Even rows are b ions, odd ones the y ions of the same bonds.
    ion_mass = np.column_stack([b_mass, mass[bond_owner] - b_mass]).ravel()
    ion_owner = bond_owner.repeat(2)
    ions, n_ions = _choose(rng, ion_owner, condition.coverage, count)
    heights = _SIGNAL_HEIGHT + rng.integers(-100, 100, len(ions), endpoint=True)
    peaks = [_packed(ion_owner[ions], ion_mass[ions] + PROTON, heights)]

    row, kind = np.nonzero((ions[:, None] % 2 == 0) | (np.arange(len(_COMPANIONS)) < _Y_COMPANIONS))
    chosen, n_companions = _choose(rng, ion_owner[ions[row]], condition.companions, count)
    parent, (offset, charge, height) = ions[row[chosen]], _COMPANIONS[kind[chosen]].T
    peaks.append(
        _packed(ion_owner[parent], (ion_mass[parent] + offset) / charge + PROTON, height.astype(np.int64))
    )

    fewest, most = -(-n_ions * 100 // condition.sound.high), n_ions * 100 // condition.sound.low
    n_peaks = np.rint(n_ions * 100 / rng.uniform(*condition.sound, count)).astype(np.int64).clip(fewest, most)
    n_peaks = np.maximum(n_peaks, n_ions + n_companions)
    owner = np.repeat(np.arange(count), n_peaks - n_ions - n_companions)
    low, high = (percent * _SIGNAL_HEIGHT // 100 for percent in condition.noise)
    heights = rng.integers(low, high, len(owner), endpoint=True)
    peaks.append(_packed(owner, _noise_mz(rng, mass[owner], noise_shape), heights))

    packed = np.sort(np.concatenate(peaks))
    mz = (packed >> _HEIGHT_BITS & (1 << _MZ_BITS) - 1) / _MZ_STEPS
    intensity = (packed & (1 << _HEIGHT_BITS) - 1).astype(np.float32)
    scans, end = [], 0
    for number, (peptide, neutral, size) in enumerate(
        zip(peptides, mass.tolist(), n_peaks.tolist(), strict=True), 1
    ):
        protons = 2 if len(peptide.sequence) <= _LONGEST_DOUBLY_CHARGED else 3
        precursor = Precursor(neutral / protons + PROTON, protons, activation="hcd")
        header = ScanHeader(f"scan={number}", 2, None, "ft", "positive", (precursor,))
        start, end = end, end + size
        scans.append(Scan(header, mz[start:end], intensity[start:end]))
    return SpectrumSet(scans, peptides, proteins, n_ions, n_companions)
