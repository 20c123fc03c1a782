"""Lists of fragment masses: computed in full from sequences, or spoilt as an instrument spoils them."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mzpilot.chemistry.masses import PROTON, STANDARD_RESIDUES, WATER, formula_mass
from mzpilot.chemistry.proteases import PROTEASES, Digest, digest
from mzpilot.domain.proteome import Proteome
from mzpilot.models.encoding import spans

Floats = NDArray[np.float64]

LOW_DA, HIGH_DA = 500.0, 4000.0  # the part of a peak list that is used
CARBAMIDOMETHYL = formula_mass(C=2, H=3, N=1, O=1)
# Roughly the shares of STANDARD_RESIDUES in known proteins.
BACKGROUND = np.array([83, 14, 55, 67, 39, 71, 23, 59, 58, 97, 24, 41, 47, 39, 55, 66, 54, 69, 11, 28]) / 1000
HYDROPATHY = np.zeros(256)  # Kyte and Doolittle's, by ASCII code
HYDROPATHY[list(STANDARD_RESIDUES.encode())] = (
    *(1.8, 2.5, -3.5, -3.5, 2.8, -0.4, -3.2, 4.5, -3.9, 3.8),
    *(1.9, -3.5, -1.6, -3.5, -4.5, -0.8, -0.7, 4.2, -0.9, -1.3),
)
_STICKY_HYDROPATHY = 20  # summed over a peptide; a membrane helix has about 40
_SAME_PEAK = 5e-6
_MICRODALTON = 1e-6
_MASS_BITS = 43  # up to 8 MDa, which leaves room for a million lists
_RANDOM_PROTEINS = 150
_NOT_PEPTIDES = 0.25  # of foreign peaks


@dataclass(frozen=True, eq=False)
class MassLists:
    """One protease's neutral masses. List i is `mass[offsets[i]:offsets[i + 1]]`, and ascends."""

    mass: Floats
    offsets: NDArray[np.int64]

    @classmethod
    def gather(cls, owner: NDArray[np.integer], mass: Floats, count: int) -> "MassLists":
        """Sort masses into `count` lists. One sort of whole numbers is far quicker than one by two keys."""
        largest = (1 << _MASS_BITS) - 1
        steps = np.rint(mass / _MICRODALTON).astype(np.int64).clip(0, largest)
        keys = np.sort(owner.astype(np.int64) << _MASS_BITS | steps)
        offsets = np.searchsorted(keys, np.arange(count + 1, dtype=np.int64) << _MASS_BITS)
        return cls((keys & largest) * _MICRODALTON, offsets.astype(np.int64))

    @classmethod
    def of(cls, lists: Sequence[ArrayLike]) -> "MassLists":
        arrays = [np.asarray(masses, np.float64) for masses in lists]
        owner = np.repeat(np.arange(len(arrays)), [len(masses) for masses in arrays])
        return cls.gather(owner, np.concatenate(arrays), len(arrays))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def counts(self) -> NDArray[np.int64]:
        return np.diff(self.offsets)

    @functools.cached_property
    def owner(self) -> NDArray[np.int64]:
        return np.repeat(np.arange(len(self)), self.counts)

    def reduce(self, operation: np.ufunc, values: NDArray) -> NDArray:
        """The sum, or the like, of each list's rows of `values`; 0 for an empty list."""
        reduced, is_filled = np.zeros((len(self), *values.shape[1:])), self.counts > 0
        reduced[is_filled] = operation.reduceat(values, self.offsets[:-1][is_filled])
        return reduced

    def where(self, keep: NDArray[np.bool_]) -> "MassLists":
        return MassLists(self.mass[keep], np.searchsorted(np.flatnonzero(keep), self.offsets))

    def as_peaks(self) -> "MassLists":
        """The distinct masses from `LOW_DA` to `HIGH_DA`."""
        inside = self.where((self.mass >= LOW_DA) & (self.mass <= HIGH_DA))
        is_new = np.diff(inside.mass, prepend=0) > _SAME_PEAK * inside.mass
        is_new[inside.offsets[:-1][inside.counts > 0]] = True
        return inside.where(is_new)


def select(proteome: Proteome, rows: NDArray[np.integer]) -> Proteome:
    """Some of the proteins, each as often as it is named."""
    lengths = np.diff(proteome.offsets)[rows]
    return Proteome(
        tuple(proteome.headers[row] for row in rows.tolist()),
        proteome.residues[spans(proteome.offsets[rows], lengths)],
        np.append(0, np.cumsum(lengths)),
    )


def _sums(found: Digest, per_residue: NDArray) -> NDArray:
    running = np.append(0, np.cumsum(per_residue))
    return running[found.start + found.length] - running[found.start]


def _fragments(proteome: Proteome, protease: str, alkylated: ArrayLike) -> Digest:
    """In the order of each chain."""
    found = digest(proteome.residues, proteome.offsets, PROTEASES[protease], max_length=2**31 - 1)
    if not np.any(alkylated):
        return found
    shift = np.broadcast_to(alkylated, len(proteome))[found.protein] * CARBAMIDOMETHYL
    return replace(found, mass=found.mass + shift * _sums(found, proteome.residues == ord("C")))


def complete_digests(proteome: Proteome, protease: str, alkylated: ArrayLike = False) -> MassLists:
    """Every fragment of each protein, single residues and repeats included."""
    found = _fragments(proteome, protease, alkylated)
    return MassLists.gather(found.protein, found.mass, len(proteome))


@functools.cache
def random_proteins() -> Proteome:
    """The null hypothesis: residues in random order. NumPy never changes the stream of `RandomState`."""
    random = np.random.RandomState(0)
    letters = np.frombuffer(STANDARD_RESIDUES.encode(), np.uint8)
    chains = [
        random.choice(letters, int(length), p=random.dirichlet(150 * BACKGROUND))
        for length in np.geomspace(120, 900, _RANDOM_PROTEINS)
    ]
    return Proteome.from_entries(("random", chain.tobytes().decode()) for chain in chains)


@dataclass(frozen=True)
class Flaws:
    """How a peak list falls short. Each is one value, or one for each protein."""

    missing: ArrayLike = 0.0  # the share of peaks that are lost
    foreign: ArrayLike = 0.0  # the share of the final list that is not the protein's
    missed_cleavages: ArrayLike = 0
    partial_share: ArrayLike = 1.0  # of the fragments with a missed cleavage, those that are formed
    error_ppm: ArrayLike = 0.0  # the SD of each mass, and of an offset that the list shares
    low_da: ArrayLike = LOW_DA
    # Half the peptides of this mass are lost. If it is finite, so are the very hydrophobic, as in LC-MS.
    fading_da: ArrayLike = np.inf
    alkylated: ArrayLike = False
    protons: ArrayLike = 0  # 1 where MH+ was taken for a neutral mass, and -1 for the reverse

    @classmethod
    def drawn(cls, count: int, rng: np.random.Generator) -> "Flaws":
        """The mixture that the models are trained on."""

        def sometimes(chance: float, values: ArrayLike, otherwise: float = 0) -> NDArray:
            return np.where(rng.random(count) < chance, values, otherwise)

        return cls(
            missing=sometimes(0.7, rng.uniform(0, 0.6, count)),
            foreign=sometimes(0.6, rng.uniform(0, 0.4, count)),
            missed_cleavages=rng.choice(6, count, p=[0.45, 0.27, 0.16, 0.04, 0.04, 0.04]),
            partial_share=sometimes(0.6, rng.uniform(0.1, 0.7, count), 1),
            error_ppm=sometimes(0.8, np.exp(rng.uniform(0, np.log(25), count))),
            low_da=sometimes(0.25, rng.uniform(LOW_DA, 900, count), LOW_DA),
            fading_da=sometimes(0.5, rng.uniform(1800, HIGH_DA, count), np.inf),
            alkylated=rng.random(count) < 0.5,
            protons=sometimes(0.04, rng.choice([-1, 1], count)),
        )

    def at(self, rows: NDArray[np.integer]) -> "Flaws":
        return Flaws(*(np.asarray(value)[rows] if np.ndim(value) else value for value in vars(self).values()))


def _with_missed_cleavages(
    found: Digest, most: NDArray, share: NDArray, rng: np.random.Generator
) -> tuple[NDArray[np.intp], NDArray[np.intp], Floats]:
    """The first and last fragment of each peptide inside the window, and its mass."""
    first, joined, parts = np.arange(len(found)), found.mass, []
    owner = np.append(found.protein, np.full(int(most.max(initial=0)) + 1, -1))
    for missed in range(int(most.max(initial=0)) + 1):
        protein = owner[first]
        is_formed = (joined >= LOW_DA) & (joined <= HIGH_DA)
        if missed:
            is_formed &= rng.random(len(first)) < share[protein]
        parts.append((first[is_formed], first[is_formed] + missed, joined[is_formed]))
        grows = (most[protein] > missed) & (owner[first + missed + 1] == protein) & (joined < HIGH_DA)
        first = first[grows]
        joined = joined[grows] + found.mass[first + missed + 1] - WATER
    firsts, lasts, masses = zip(*parts, strict=True)
    return np.concatenate(firsts), np.concatenate(lasts), np.concatenate(masses)


def _recovered(
    proteome: Proteome, protease: str, each: dict[str, NDArray], rng: np.random.Generator
) -> MassLists:
    """The distinct masses of the peptides that are formed, and that reach the instrument."""
    found = _fragments(proteome, protease, each["alkylated"])
    first, last, mass = _with_missed_cleavages(found, each["missed_cleavages"], each["partial_share"], rng)
    running = np.append(0, np.cumsum(_sums(found, HYDROPATHY[proteome.residues])))
    excess = (running[last + 1] - running[first] - _STICKY_HYDROPATHY).clip(max=100)
    owner = found.protein[first]
    fading_da = each["fading_da"][owner]
    chance = 1 / (1 + (mass / fading_da) ** 4) / (1 + np.exp(excess / 4) * np.isfinite(fading_da))
    is_seen = rng.random(len(mass)) < chance
    return MassLists.gather(owner[is_seen], mass[is_seen], len(proteome)).as_peaks()


@functools.cache
def _foreign_masses(protease: str) -> Floats:
    return complete_digests(random_proteins(), protease).as_peaks().mass


def peak_lists(proteome: Proteome, protease: str, flaws: Flaws, rng: np.random.Generator) -> MassLists:
    """What an instrument might report of each protein's digest."""
    count = len(proteome)
    each = {name: np.broadcast_to(value, count) for name, value in vars(flaws).items()}
    own = _recovered(proteome, protease, each, rng)
    own = own.where(rng.random(len(own.mass)) >= each["missing"][own.owner])

    added = np.rint(own.counts * each["foreign"] / (1 - each["foreign"])).astype(np.int64)
    foreign = rng.choice(_foreign_masses(protease), added.sum())
    foreign += rng.uniform(-0.5, 0.5, len(foreign)) * (rng.random(len(foreign)) < _NOT_PEPTIDES)
    holder = np.append(own.owner, np.repeat(np.arange(count), added))
    errors = rng.standard_normal(len(holder)) + rng.standard_normal(count)[holder]
    mass = np.append(own.mass, foreign) * (1 + 1e-6 * each["error_ppm"][holder] * errors)
    mass += PROTON * each["protons"][holder]
    is_seen = mass >= each["low_da"][holder]
    return MassLists.gather(holder[is_seen], mass[is_seen], count).as_peaks()
