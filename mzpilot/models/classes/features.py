"""A protein's digests as one row of numbers, whichever proteases made them.

This is plain NumPy, since loading a compiled kernel takes longer than classifying a thousand proteins.
"""

import functools
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from mzpilot.chemistry.masses import WATER
from mzpilot.models.card import Features
from mzpilot.models.classes import composition
from mzpilot.models.classes.digests import HYDROPATHY, Floats, MassLists, complete_digests, random_proteins
from mzpilot.models.classes.paper import k_statistics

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
_EDGES_DA = (200.0, 350.0, 600.0, 800.0, 1100.0, 1500.0, 2000.0, 2600.0, 3300.0, 4500.0)

_BANDS, _SIDE, _FORMS = len(_EDGES_DA) + 1, 4, len(composition.FORMS)
# Each block of a digest's numbers: its width, and the least spread that it is scaled by.
_BLOCKS = {
    "sizes": (8, 0.05),
    "shares by mass": (_BANDS, 0.05),
    "defects": (12, 0.05),
    "defects by mass": (_BANDS // 2 + 1, 0.05),
    "long fragments": (_SIDE * _SIDE, 0.25),
    "hydropathy": (4, 0.05),
    "composition": (_FORMS, 0.015),
}
WIDTH = sum(width for width, _ in _BLOCKS.values())


def defect_scores(mass: Floats) -> Floats:
    """Each mass's defect, in SDs from a typical peptide's. Greasy fragments, rich in hydrogen, are high."""
    chain = np.maximum(mass - WATER, 1)
    excess = chain - np.rint(chain / _DALTONS_A_NUCLEON) * _DALTONS_A_NUCLEON
    return excess / (_DEFECT_SD * np.sqrt(chain))


def _sums_by_cell(lists: MassLists, cell: NDArray[np.intp], values: Floats, cells: int) -> Floats:
    sums = np.bincount(lists.owner * cells + cell, values, len(lists) * cells)
    return np.asarray(sums, np.float64).reshape(-1, cells)


def _sizes(lists: MassLists) -> Floats:
    """The count, total, mean and spread of the masses, K, and the three heaviest."""
    count, total = lists.counts, lists.reduce(np.add, lists.mass)
    mean = total / count
    spread = np.sqrt(np.maximum(lists.reduce(np.add, lists.mass**2) / count / mean**2 - 1, 0))
    heaviest = lists.mass[np.maximum(lists.offsets[1:, None] - [1, 2, 3], lists.offsets[:-1, None])]
    k = np.maximum(k_statistics(lists), 0)
    return np.column_stack([np.log(count), np.log(total), k, np.log(mean), spread, np.log(heaviest)])


def _three_highest(lists: MassLists, values: Floats) -> list[Floats]:
    """Of each list's positive values; 0 where there are too few."""
    is_positive = values > 0
    lists, values = lists.where(is_positive), values[is_positive]
    ranked = MassLists.gather(lists.owner, values, len(lists))
    padded = np.append(ranked.mass, 0)
    return [padded[np.where(ranked.counts >= rank, ranked.offsets[1:] - rank, -1)] for rank in (1, 2, 3)]


def _long_fragments(lists: MassLists, z: Floats) -> Floats:
    """Log counts on a grid of log mass against defect. Each fragment is shared among four points."""
    row, up = np.divmod((np.log(lists.mass / 1400) / np.log(1.45)).clip(0, _SIDE - 1.001), 1)
    column, right = np.divmod(((z + 1.5) / 1.3).clip(0, _SIDE - 1.001), 1)
    cell = (row * _SIDE + column).astype(np.intp)
    counts = [
        _sums_by_cell(lists, cell + rows + columns, vertical * horizontal, _SIDE * _SIDE)
        for rows, vertical in ((0, 1 - up), (_SIDE, up))
        for columns, horizontal in ((0, 1 - right), (1, right))
    ]
    return np.log1p(np.sum(counts, axis=0))


def _defects(whole: MassLists) -> Floats:
    """Shares and defects by band of mass, the extreme defects, and counts of long fragments by defect."""
    count, total, scores = whole.counts, whole.reduce(np.add, whole.mass), defect_scores(whole.mass)
    is_peptide = (np.abs(scores) <= ODD_DEFECT) | (whole.mass >= TELLING_DA)
    lists, z = whole.where(is_peptide), scores[is_peptide]
    share, band = lists.mass / total[lists.owner], np.searchsorted(_EDGES_DA, lists.mass, side="right")
    by_mass = _sums_by_cell(lists, band // 2, z * np.sqrt(share), _BANDS // 2 + 1)
    is_helix, is_long = lists.mass > _HELIX_DA, lists.mass > 900
    helices, helix_z = lists.where(is_helix), z[is_helix]
    crossings = np.minimum(helices.mass, 6000) / 2500 / (1 + np.exp(2 - 2 * helix_z))
    return np.column_stack(
        [
            np.sqrt(_sums_by_cell(lists, band, share, _BANDS)),
            by_mass.sum(axis=1) / np.sqrt(count),
            np.sqrt(lists.reduce(np.add, z * z) / count),
            *(np.sqrt(lists.reduce(np.add, share * is_extreme)) for is_extreme in (z > 1.5, z < -1.5)),
            1 - lists.counts / count,
            *_three_highest(lists, z),
            np.minimum(lists.reduce(np.minimum, z), 0),
            scores[whole.offsets[1:] - 1],
            np.maximum(helices.reduce(np.maximum, helix_z), 0),
            np.log1p(helices.reduce(np.add, crossings)),
            by_mass,
            _long_fragments(lists.where(is_long), z[is_long]),
        ]
    )


def _residues(lists: MassLists, protease: str) -> Floats:
    """The hydropathy of the light fragments, and the expected share of each residue in them."""
    kinds, kind = composition.expected_residues(lists.mass, protease)
    counts = lists.reduce(np.add, kinds.take(kind, axis=0))
    hydropathy = (kinds @ HYDROPATHY[list(composition.FORMS.encode())])[kind]
    residues = counts.sum(axis=1) + 10  # ten stand for the prior
    return np.column_stack(
        [
            lists.reduce(np.add, hydropathy) / residues,
            np.sqrt(lists.reduce(np.add, hydropathy**2) / residues),
            np.maximum(lists.reduce(np.maximum, hydropathy), 0),
            np.minimum(lists.reduce(np.minimum, hydropathy), 0),
            np.sqrt((counts + 0.5) / residues[:, None]),
        ]
    )


def describe(lists: MassLists, protease: str) -> Singles:
    """`WIDTH` numbers for each list that is not empty."""
    lists = MassLists(lists.mass, np.unique(lists.offsets))
    return np.hstack([_sizes(lists), _defects(lists), _residues(lists, protease)], dtype=np.float32)


@functools.cache
def _null(protease: str, is_complete: bool) -> tuple[Singles, Singles]:
    """The mean and spread of each number among random proteins."""
    lists = complete_digests(random_proteins(), protease)
    values = describe(lists if is_complete else lists.as_peaks(), protease)
    widths, least = zip(*_BLOCKS.values(), strict=True)
    return values.mean(axis=0), np.maximum(values.std(axis=0), np.repeat(least, widths), dtype=np.float32)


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
