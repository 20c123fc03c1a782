"""A targeted assay: the transitions to monitor."""

from dataclasses import dataclass
from typing import Literal

from mzpilot.chemistry.peptide import Peptide


@dataclass(frozen=True, slots=True)
class Transition:
    """One row of `assay.tsv`. The transitions of a precursor stand together, the most intense first."""

    protein: str
    peptide: Peptide  # as measured: a heavy peptide carries its label's shift
    precursor_charge: int
    precursor_mz: float
    fragment: str  # such as "y7"
    product_charge: int
    product_mz: float
    label: Literal["light", "heavy"] = "light"
    collision_energy: float | None = None  # volts on a triple quadrupole, else normalised
    rt_min: float | None = None  # None: monitored throughout the run
    window_min: float | None = None  # full width
    evidence: str = ""  # what the choice rests on
    irt: float | None = None
    relative_intensity: float | None = None
    injection: int | None = None  # from 1; None: monitored in every injection


Assay = tuple[Transition, ...]


def split_injections(assay: Assay) -> list[Assay]:
    """What to monitor in each injection. An assay that needs several must never go into one method."""
    numbers = sorted({row.injection for row in assay if row.injection is not None})
    parts: dict[int, list[Transition]] = {number: [] for number in numbers}
    for row in assay:
        for number in numbers if row.injection is None else (row.injection,):
            parts[number].append(row)
    return list(map(tuple, parts.values())) or [assay]
