"""Cleavage rules, and the digestion of whole proteomes as array operations."""

import re
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mzpilot.chemistry.masses import RESIDUE_MASS_BY_CODE, WATER
from mzpilot.errors import UserError


@dataclass(frozen=True)
class Protease:
    """Cuts `after` or `before` some residues, unless the next is `not_before` or the last `not_after`."""

    after: str = ""
    before: str = ""
    not_before: str = ""
    not_after: str = ""
    not_after_pair: str = ""  # the last two residues
    also_after: str = ""  # a second enzyme's sites, to which no exception applies

    def cuts(self, residues: NDArray[np.uint8], starts: NDArray[np.int64] | None = None) -> NDArray[np.bool_]:
        """For each bond between neighbouring residues (ASCII codes), whether it is cut.

        `starts` are the places where joined proteins begin, since no pair spans two of them.
        """
        table = np.zeros((256, 256), np.bool_)
        table[list(self.after.encode()), :] = True
        table[:, list(self.before.encode())] = True
        table[:, list(self.not_before.encode())] = False
        table[list(self.not_after.encode()), :] = False
        table[list(self.also_after.encode()), :] = True
        is_cut = table[residues[:-1], residues[1:]]
        if self.not_after_pair:
            first, second = self.not_after_pair.encode()
            ends = np.flatnonzero((residues[:-2] == first) & (residues[1:-1] == second)) + 1
            is_cut[ends if starts is None else np.setdiff1d(ends, starts)] = False
        return is_cut


PROTEASES = {
    "trypsin": Protease(after="KR", not_before="P"),
    "trypsin/p": Protease(after="KR"),
    "lys-c": Protease(after="K"),
    "lys-n": Protease(before="K"),
    "arg-c": Protease(after="R", not_before="P"),
    "asp-n": Protease(before="D"),
    "glu-c": Protease(after="E", not_before="PE"),
    "glu-c-phosphate": Protease(after="DE", not_before="PE"),
    "chymotrypsin": Protease(after="FLWY", not_before="P"),
    "pepsin": Protease(after="FL"),
    "thermolysin": Protease(before="AFILMV", not_after="DE"),
    "cnbr": Protease(after="M"),
    "proteinase-k": Protease(after="AFYWLIV"),
    "pepsin-ph2": Protease(after="FLWYAEQ"),
    "chymotrypsin-low": Protease(after="FLMWY", not_before="P", not_after_pair="PY"),
    "chymotrypsin-high": Protease(after="FYW", not_before="P", not_after_pair="PY"),
    "trypsin+chymotrypsin": Protease(after="KRFYW", not_before="P", not_after_pair="PY"),
    "glu-c+lys-c": Protease(after="DE", not_before="PE", also_after="K"),
    "asp-n+lys-c": Protease(before="D", also_after="K"),
}
# The 16 rules of the fragment-mass method of protein classification, which names them by their residues.
RULES = {
    "AFILMV": "thermolysin",
    "AFYWLIV": "proteinase-k",
    "FLWYAEQ": "pepsin-ph2",
    "FL": "pepsin",
    "DE": "glu-c-phosphate",
    "DEK": "glu-c+lys-c",
    "DK": "asp-n+lys-c",
    "FLMWY": "chymotrypsin-low",
    "KRFYW": "trypsin+chymotrypsin",
    "KR": "trypsin",
    "FYW": "chymotrypsin-high",
    "E": "glu-c",
    "D": "asp-n",
    "K": "lys-c",
    "R": "arg-c",
    "M": "cnbr",
}
TRYPSIN = PROTEASES["trypsin"]


def _name_key(name: str) -> str:
    return re.sub(r"[\s_-]", "", name.lower())


def protease_name(typed: str) -> str:
    """The key in `PROTEASES` for a name or a rule's residues, whatever its case, spaces and hyphens."""
    for spelling, name in ({name: name for name in PROTEASES} | RULES).items():
        if _name_key(spelling) == _name_key(typed):
            return name
    raise UserError(f"{typed!r} is not a known protease. Choose one of: {', '.join(PROTEASES)}.")


def find_protease(name: str) -> Protease:
    return PROTEASES[protease_name(name)]


@dataclass(frozen=True)
class Digest:
    """Peptides as stretches of a proteome's joined residues, one entry for each place where one occurs."""

    protein: NDArray[np.int32]
    start: NDArray[np.int64]
    length: NDArray[np.int32]
    missed_cleavages: NDArray[np.int8]
    mass: NDArray[np.float64]  # neutral and unmodified

    def __len__(self) -> int:
        return len(self.start)

    def take(self, rows: NDArray[np.integer] | NDArray[np.bool_] | slice) -> "Digest":
        return Digest(*(column[rows] for column in vars(self).values()))

    def sequences(self, residues: NDArray[np.uint8]) -> list[str]:
        text = residues.tobytes().decode("ascii")
        ends = self.start + self.length
        return [text[start:end] for start, end in zip(self.start.tolist(), ends.tolist(), strict=True)]


_NANODALTON = 1e-9


def digest(
    residues: NDArray[np.uint8],
    offsets: NDArray[np.int64],
    protease: Protease = TRYPSIN,
    *,
    missed_cleavages: int = 0,
    min_length: int = 1,
    max_length: int = 60,
    clip_methionine: bool = False,
) -> Digest:
    """Digest proteins joined in `residues`, where protein i spans `offsets[i]` to `offsets[i + 1]`.

    Peptides with a letter that has no mass are left out. With `clip_methionine`, a protein's first peptides
    also appear without their initial Met. Peptides come by missed cleavages, then by position.
    """
    is_bound = np.zeros(len(residues) + 1, np.bool_)
    is_bound[1:-1] = protease.cuts(residues, offsets)
    is_bound[offsets] = True
    bounds = np.flatnonzero(is_bound)
    owner = (np.searchsorted(offsets, bounds, side="right") - 1).astype(np.int32)

    # Whole numbers keep the running sum exact, so that isomers get the very same mass.
    running = np.zeros(len(residues) + 1, np.int64)
    np.cumsum(
        np.nan_to_num(RESIDUE_MASS_BY_CODE / _NANODALTON).round().astype(np.int64)[residues], out=running[1:]
    )
    unknown = np.flatnonzero(np.isnan(RESIDUE_MASS_BY_CODE)[residues])

    parts = []
    for missed in range(missed_cleavages + 1):
        start, end, protein = bounds[: -missed - 1], bounds[missed + 1 :], owner[: -missed - 1]
        if clip_methionine:
            clipped = (start == offsets[protein]) & (residues[start] == ord("M")) & ~is_bound[start + 1]
            start = np.concatenate([start, start[clipped] + 1])
            end = np.concatenate([end, end[clipped]])
            protein = np.concatenate([protein, protein[clipped]])
        length = end - start
        keep = (end <= offsets[protein + 1]) & (length >= min_length) & (length <= max_length)
        keep &= np.searchsorted(unknown, start) == np.searchsorted(unknown, end)
        start, end = start[keep], end[keep]
        mass = (running[end] - running[start]) * _NANODALTON + WATER
        parts.append(
            (protein[keep], start, length[keep].astype(np.int32), np.full(len(start), missed, np.int8), mass)
        )
    return Digest(*(np.concatenate(column) for column in zip(*parts, strict=True)))
