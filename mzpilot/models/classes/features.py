"""A protein's digests as one row of numbers, whichever proteases made them."""

import functools
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from mzpilot.chemistry.masses import WATER
from mzpilot.kernels import kernel
from mzpilot.models.card import Features
from mzpilot.models.classes import composition
from mzpilot.models.classes.digests import Floats, MassLists, complete_digests, random_proteins

Singles = NDArray[np.float32]

# Proteases that cut at like residues tell like things, so their digests are averaged.
FAMILIES = {
    "most hydrophobic residues": ("thermolysin", "proteinase-k", "pepsin-ph2"),
    "acidic residues": ("glu-c+lys-c", "glu-c-phosphate", "asp-n+lys-c", "glu-c", "asp-n"),
    "large hydrophobic residues": (
        *("chymotrypsin-low", "chymotrypsin", "chymotrypsin-high"),
        *("pepsin", "trypsin+chymotrypsin", "cnbr"),
    ),
    "basic residues": ("trypsin", "trypsin/p", "lys-c", "lys-n", "arg-c"),
}
KNOWN_PROTEASES = tuple(name for family in FAMILIES.values() for name in family)
STANDARD_PROTEASES = tuple(family[0] for family in FAMILIES.values())

_DALTONS_A_NUCLEON = 1.00052  # in a typical peptide
_DEFECT_SD = 0.0016  # of a peptide's mass defect, over the root of its mass
# Beyond this many SDs a mass is no peptide's. From `TELLING_DA` on, any defect is within reach.
ODD_DEFECT, TELLING_DA = 4.5, 2000.0
_HELIX_DA = 1700  # long enough to cross a membrane
_RARE = 1e-7  # a mass with a lower chance is no fragment
_EDGES_DA = (200.0, 350.0, 600.0, 800.0, 1100.0, 1500.0, 2000.0, 2600.0, 3300.0, 4500.0)
_KYTE_DOOLITTLE = (  # in the order of `composition.FORMS`
    *(1.8, 2.5, -3.5, -3.5, 2.8, -0.4, -3.2, 4.5, -3.9, 3.8, 1.9),
    *(-3.5, -1.6, -3.5, -4.5, -0.8, -0.7, 4.2, -0.9, -1.3, 2.5),
)

# Where each block of a digest's numbers starts.
_BANDS, _SIDE, _FORMS = len(_EDGES_DA) + 1, 4, len(composition.FORMS)
_SIZES, _SHARES = 0, 8
_DEFECTS = _SHARES + _BANDS
_BAND_DEFECTS = _DEFECTS + 12
_GRID = _BAND_DEFECTS + _BANDS // 2 + 1
_HYDROPATHY = _GRID + _SIDE * _SIDE
_COMPOSITION = _HYDROPATHY + 4
WIDTH = _COMPOSITION + _FORMS


def defect_scores(mass: Floats) -> Floats:
    """Each mass's defect, in SDs from a typical peptide's. Greasy fragments, rich in hydrogen, are high."""
    chain = np.maximum(mass - WATER, 1)
    excess = chain - np.rint(chain / _DALTONS_A_NUCLEON) * _DALTONS_A_NUCLEON
    return excess / (_DEFECT_SD * np.sqrt(chain))


@kernel("void(ro(f8), ro(i8), f4[:, ::1])")
def _add_sizes(masses: NDArray, offsets: NDArray, out: NDArray) -> None:
    """The count, total, mean and spread of the masses, K, and the three heaviest."""
    for at in range(len(out)):
        first, last, row = offsets[at], offsets[at + 1], out[at, _SIZES:]
        count, total, squares, k = last - first, 0.0, 0.0, 0.0
        for peak in range(first, last):
            total += masses[peak]
            squares += masses[peak] ** 2
        mean = total / count
        for peak in range(first, last):
            k = max(k, (last - peak) / count - np.exp(-masses[peak] / mean))
        row[0], row[1], row[2], row[3] = np.log(count), np.log(total), k, np.log(mean)
        row[4] = np.sqrt(max(squares / count / mean**2 - 1, 0))
        for rank in range(3):
            row[5 + rank] = np.log(masses[max(last - 1 - rank, first)])


@kernel("void(f8, f8, f4[::1])")
def _count_on_grid(mass: float, z: float, grid: NDArray) -> None:
    """Share a fragment among the four nearest points of a grid of log mass against defect."""
    size = min(max(np.log(mass / 1400) / np.log(1.45), 0.0), _SIDE - 1.001)
    level = min(max((z + 1.5) / 1.3, 0.0), _SIDE - 1.001)
    cell, up, right = int(size) * _SIDE + int(level), size - int(size), level - int(level)
    grid[cell] += (1 - up) * (1 - right)
    grid[cell + 1] += (1 - up) * right
    grid[cell + _SIDE] += up * (1 - right)
    grid[cell + _SIDE + 1] += up * right


@kernel("void(ro(f8), ro(f8), ro(i8), f4[:, ::1])")
def _add_defects(masses: NDArray, scores: NDArray, offsets: NDArray, out: NDArray) -> None:
    """Shares and defects by band of mass, the extreme defects, and counts of long fragments by defect."""
    for at in range(len(out)):
        first, last, row, band = offsets[at], offsets[at + 1], out[at], 0
        count, total = last - first, np.exp(row[_SIZES + 1])
        weighted = squares = greasy = polar = odd = top = second = third = lowest = helix = helices = 0.0
        for peak in range(first, last):
            mass, z = masses[peak], scores[peak]
            if abs(z) > ODD_DEFECT and mass < TELLING_DA:
                odd += 1
                continue
            while band < _BANDS - 1 and mass >= _EDGES_DA[band]:
                band += 1
            row[_SHARES + band] += mass / total
            row[_BAND_DEFECTS + band // 2] += z * np.sqrt(mass / total)
            weighted, squares = weighted + z * np.sqrt(mass), squares + z * z
            greasy, polar = greasy + mass * (z > 1.5), polar + mass * (z < -1.5)
            top, second, third = max(top, z), max(second, min(top, z)), max(third, min(second, z))
            lowest = min(lowest, z)
            if mass > _HELIX_DA:
                helix = max(helix, z)
                helices += min(mass, 6000) / 2500 / (1 + np.exp(2 - 2 * z))
            if mass > 900:
                _count_on_grid(mass, z, row[_GRID:])
        own = row[_DEFECTS:]
        own[0], own[1] = weighted / np.sqrt(total * count), np.sqrt(squares / count)
        own[2], own[3], own[4] = np.sqrt(greasy / total), np.sqrt(polar / total), odd / count
        own[5], own[6], own[7], own[8], own[9] = top, second, third, lowest, scores[last - 1]
        own[10], own[11] = helix, np.log1p(helices)


@kernel("void(ro(i8), ro(i8), ro(f4), ro(f4), ro(f4), ro(f8), ro(f8), ro(i8), f4[:, ::1])")
def _add_composition(
    places: NDArray,
    offsets: NDArray,
    run: NDArray,
    fragment: NDArray,
    marked: NDArray,
    inside: NDArray,
    site: NDArray,
    form_steps: NDArray,
    out: NDArray,
) -> None:
    """The expected share of each residue in the light fragments, and their hydropathy: see `composition`."""
    for at in range(len(out)):
        shares, own = out[at, _COMPOSITION:], out[at, _HYDROPATHY:]
        residues, total, squares, highest, lowest = 10.0, 0.0, 0.0, 0.0, 0.0  # ten stand for the prior
        for peak in range(offsets[at], offsets[at + 1]):
            place = places[peak]
            if place >= len(fragment) or fragment[place] <= _RARE:
                continue
            scale, hydropathy = 1 / fragment[place], 0.0
            for form in range(_FORMS):
                rest = place - form_steps[form]
                expected = (inside[form] * marked[rest] + site[form] * run[rest]) * scale
                shares[form] += expected
                residues += expected
                hydropathy += expected * _KYTE_DOOLITTLE[form]
            total, squares = total + hydropathy, squares + hydropathy**2
            highest, lowest = max(highest, hydropathy), min(lowest, hydropathy)
        for form in range(_FORMS):
            shares[form] = np.sqrt((shares[form] + 0.5) / residues)
        own[0], own[1], own[2], own[3] = total / residues, np.sqrt(squares / residues), highest, lowest


def describe(lists: MassLists, protease: str) -> Singles:
    """`WIDTH` numbers for each list that is not empty."""
    table, offsets = composition.chances(protease), np.unique(lists.offsets)
    out = np.zeros((len(offsets) - 1, WIDTH), np.float32)
    _add_sizes(lists.mass, offsets, out)
    _add_defects(lists.mass, defect_scores(lists.mass), offsets, out)
    _add_composition(
        *(composition.places(lists.mass), offsets, table.run, table.fragment, table.marked),
        *(table.inside, table.site, composition.FORM_STEPS, out),
    )
    out[:, _SHARES:_DEFECTS] **= 0.5
    out[:, _GRID:_HYDROPATHY] = np.log1p(out[:, _GRID:_HYDROPATHY])
    return out


@functools.cache
def _null(protease: str, is_complete: bool) -> tuple[Singles, Singles]:
    """The mean and spread of each number among random proteins."""
    lists = complete_digests(random_proteins(), protease)
    values = describe(lists if is_complete else lists.as_peaks(), protease)
    least = np.full(WIDTH, 0.05, np.float32)
    least[_GRID:_HYDROPATHY], least[_COMPOSITION:] = 0.25, 0.015
    return values.mean(axis=0), np.maximum(values.std(axis=0), least)


def class_layout() -> Features:
    blocks = {"all digests": WIDTH, **dict.fromkeys(FAMILIES, WIDTH), "proteases": len(KNOWN_PROTEASES)}
    return Features("class", 1, blocks)


def class_features(digests: Mapping[str, MassLists], is_complete: bool) -> Singles:
    """A row a protein: how its digests depart from those of random proteins. An empty list is no digest."""
    count = len(next(iter(digests.values())))
    sums = np.zeros((count, 1 + len(FAMILIES), WIDTH), np.float32)
    given = np.zeros((count, 1 + len(FAMILIES), 1), np.float32)
    used = np.zeros((count, len(KNOWN_PROTEASES)), np.float32)
    for block, family in enumerate(FAMILIES.values(), 1):
        for protease in (name for name in family if name in digests):
            rows = np.flatnonzero(digests[protease].counts)
            mean, spread = _null(protease, is_complete)
            scores = np.arcsinh((describe(digests[protease], protease) - mean) / spread / 2) * 2
            for each in (0, block):
                sums[rows, each] += scores
                given[rows, each] += 1
            used[rows, KNOWN_PROTEASES.index(protease)] = 1
    # Over the root of the count, so that digests which agree count for more than one.
    return np.hstack([(sums / np.sqrt(np.maximum(given, 1))).reshape(count, -1), used])
