"""What an unlabelled run showed of its peptides: the evidence that an assay is refreshed from."""

import re
from typing import NamedTuple

from msgspec import Struct


class Ion(NamedTuple):
    series: str  # "b" or "y"
    ordinal: int
    charge: int = 1

    @classmethod
    def named(cls, fragment: str, charge: int = 1) -> "Ion | None":
        """The ion that an assay calls `y7`; None for anything but a plain b or y ion."""
        return cls(fragment[0], int(fragment[1:]), charge) if re.fullmatch("[by][0-9]+", fragment) else None

    @property
    def fragment(self) -> str:
        return f"{self.series}{self.ordinal}"


class Sighting(Struct, frozen=True, omit_defaults=True):
    """One precursor in one run. A heavy standard counts as a sighting of its light partner."""

    peptide: str  # ProForma, without any heavy label
    charge: int | None = None
    rt_min: float | None = None  # of the apex
    signal: float = 1.0  # compared only within the run
    fragments: tuple[tuple[Ion, float], ...] = ()  # intensities in beam-type fragmentation, in any unit
    interfered: tuple[Ion, ...] = ()


class Observations(Struct, frozen=True):
    """The sightings of one unlabelled run. Tags change charges, fragments and times, so TMT gives none."""

    run: str
    sightings: tuple[Sighting, ...]
    # A targeted run monitors only some peptides and ions, so what it lacks is unknown rather than weak.
    is_targeted: bool = False
    order: int = 0  # among the experiment's runs; the last one sets the time scale
