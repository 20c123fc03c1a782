"""Blocks of features that the peptide models share. Columns are scaled to about one, as networks need."""

import numpy as np
from numpy.typing import NDArray

from mzpilot.models.card import Features
from mzpilot.models.encoding import ALPHABET, MARKS, NOTHING, UNMARKED, Encoded

Blocks = dict[str, NDArray]


def scale(**values: float) -> NDArray[np.float32]:
    """A value for each residue code; zero where none is given."""
    return np.array([*(values.get(letter, 0.0) for letter in ALPHABET), 0.0], np.float32)


def indicator(letters: str) -> NDArray[np.float32]:
    return scale(**dict.fromkeys(letters, 1.0))


# Rounded reversed-phase retention coefficients at low pH, with Leu as 1.
HYDROPHOBICITY = scale(
    A=0.1, C=0.0, D=0.0, E=0.05, F=1.15, G=-0.05, H=-0.35, I=0.85, K=-0.4, L=1.0, M=0.65,
    N=-0.1, P=0.1, Q=-0.05, R=-0.25, S=-0.05, T=0.05, V=0.5, W=1.25, Y=0.45, m=0.15,
)  # fmt: skip
# The cost of putting a residue into a helix, kcal/mol (Pace and Scholtz 1998), with Pro's capped.
HELIX_COST = scale(
    A=0.0, C=0.68, D=0.69, E=0.4, F=0.54, G=1.0, H=0.61, I=0.41, K=0.26, L=0.21, M=0.24,
    N=0.65, P=2.0, Q=0.39, R=0.21, S=0.5, T=0.66, V=0.61, W=0.49, Y=0.53, m=0.4,
)  # fmt: skip
BASIC, ACIDIC = indicator("HKR"), indicator("DE")
PROPERTIES = np.column_stack([HYDROPHOBICITY, HELIX_COST, BASIC, ACIDIC])
_GROUPS = ("ILVM", "FWY", "A", "G", "P", "DE", "HKR", "CNQSTm")
GROUP = np.array(
    [next(at for at, group in enumerate(_GROUPS) if letter in group) for letter in ALPHABET] + [0]
)
_ONE_HOT = np.eye(NOTHING + 1, NOTHING, dtype=np.float32)
_TURN_DEGREES = (90, 100, 110, 180)  # a helix turns 100 degrees a residue, and a strand 180


def matrix(blocks: Blocks) -> NDArray[np.float32]:
    return np.concatenate([_columns(block) for block in blocks.values()], axis=1, dtype=np.float32)


def layout(name: str, version: int, blocks: Blocks) -> Features:
    return Features(name, version, {key: _columns(block).shape[1] for key, block in blocks.items()})


def _columns(block: NDArray) -> NDArray:
    return block.reshape(len(block), -1)


def one_hot(codes: NDArray[np.intp]) -> NDArray[np.float32]:
    return _ONE_HOT.take(codes, axis=0)


def tally(peptides: Encoded, column: NDArray[np.intp], width: int, weight: NDArray | None = None) -> NDArray:
    """For each peptide, how many of its residues fall into each column, or their summed weight."""
    return np.bincount(peptides.owner * width + column, weight, len(peptides) * width).reshape(-1, width)


def ramps(values: NDArray, knots: NDArray) -> NDArray:
    """A column for each stretch between neighbouring knots, which rises from 0 to 1 along it."""
    return np.clip((values[:, None] - knots[:-1]) / np.diff(knots), 0, 1)


def composition(peptides: Encoded) -> NDArray:
    return tally(peptides, peptides.code, NOTHING + 1)[:, :NOTHING]


def modification_counts(peptides: Encoded) -> NDArray:
    return tally(peptides, peptides.mark - UNMARKED, len(MARKS) + 2)[:, 1:]


def ends(peptides: Encoded, first: int, last: int) -> NDArray[np.intp]:
    """The codes of the first and the last few residues."""
    inward = peptides.length[:, None] - 1 - np.arange(last)
    return np.hstack([peptides.at(np.arange(first)[None, :]), peptides.at(inward)])


def group_pairs(peptides: Encoded, distance: int) -> NDArray:
    """How often each kind of residue is followed by each kind, `distance` further on."""
    other = peptides.ahead(distance)
    return tally(
        peptides, GROUP[peptides.code] * len(_GROUPS) + GROUP[other], len(_GROUPS) ** 2, other != NOTHING
    )


def profile(peptides: Encoded, values: NDArray[np.float32], terms: int) -> NDArray:
    """Where along the peptide a property lies: its first cosine coefficients."""
    angle = (np.pi * (peptides.position + 0.5) / peptides.length[peptides.owner]).astype(np.float32)
    by_residue = values[peptides.code]
    return np.column_stack(
        [peptides.total(by_residue * np.cos(angle * term)) for term in range(1, terms + 1)]
    )


def amphipathicity(peptides: Encoded) -> NDArray:
    """Hydrophobic moments, and the most hydrophobic stretch and helical face."""
    values = HYDROPHOBICITY[peptides.code]
    centred = values - (peptides.total(values) / peptides.length).astype(np.float32)[peptides.owner]
    columns = []
    for degrees in _TURN_DEGREES:
        angle = (np.radians(degrees) * peptides.position).astype(np.float32)
        columns.append(
            np.hypot(peptides.total(centred * np.cos(angle)), peptides.total(centred * np.sin(angle)))
        )
    further = {distance: HYDROPHOBICITY[peptides.ahead(distance)] for distance in (1, 2, 3, 4, 7)}
    for pattern in ((1,), (1, 2), (1, 2, 3, 4), (3, 4), (4, 7), (3, 7), (1, 3, 4, 7)):
        patch = values + sum(further[distance] for distance in pattern)
        columns.append(np.maximum.reduceat(patch, peptides.start) - 1.5)
    return np.column_stack(columns) / 2


def summary(peptides: Encoded) -> Blocks:
    """Composition, size and bulk properties."""
    counts, length = composition(peptides), peptides.length[:, None]
    sums = counts @ PROPERTIES[:NOTHING]
    basic = sums[:, 2:3]
    return {
        "composition": counts / 2,
        "shares": counts / length * 4,
        "size": np.hstack([(length - 14) / 6, np.log(length / 14) * 2, length <= np.arange(6, 10)]),
        "property sums": (sums - [3, 8, 1.5, 2]) / [2, 4, 1, 2],
        "property means": (sums / length - [0.22, 0.55, 0.12, 0.13]) * 6,
        "basic sites": np.hstack([basic >= np.arange(1, 5), length / (basic + 1) / 3 - 2]),
        "amphipathicity": amphipathicity(peptides),
    }
