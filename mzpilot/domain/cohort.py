"""A cohort in memory: injections, what was measured in them, and the peak areas."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

SampleType = Literal["sample", "pool", "blank", "calibrant"]


@dataclass(frozen=True)
class Sample:
    """One injection."""

    name: str
    label: str = ""  # the class, such as "cancer"
    type: SampleType = "sample"
    batch: str = ""
    subject: str = ""  # shared by replicates; for a pool, the name of the material
    qc_failure: str = ""  # why the injection must not be used; empty if it passed
    covariates: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Analyte:
    """A transition with its heavy partner or, with only `protein` given, a whole protein."""

    protein: str
    peptide: str = ""  # the light form
    precursor_charge: int | None = None
    fragment: str = ""  # such as "y7"
    product_charge: int | None = None
    precursor_mz: float | None = None  # of the light form
    product_mz: float | None = None
    is_standard: bool = False  # added to the sample, so never a marker

    @property
    def is_transition(self) -> bool:
        return bool(self.peptide) or self.precursor_mz is not None


class Measurement(NamedTuple):
    """One analyte in one injection. An area is NaN where there was no peak."""

    analyte: Analyte
    light: float
    heavy: float = np.nan
    flags: tuple[str, ...] = ()  # such as ("truncated", "ion-ratio")


@dataclass(frozen=True, eq=False)
class Cohort:
    """Areas by injection (in run order) and analyte: positive, or NaN. A protein's is 2 ** its log2 value."""

    samples: tuple[Sample, ...]
    analytes: tuple[Analyte, ...]
    light: NDArray[np.float64]
    heavy: NDArray[np.float64]
    flags: Mapping[tuple[int, int], tuple[str, ...]] = field(default_factory=dict)  # by row and column
    notes: tuple[str, ...] = ()  # what the user should know about how the table was read

    def __post_init__(self) -> None:
        if not self.light.shape == self.heavy.shape == (len(self.samples), len(self.analytes)):
            raise ValueError("The areas need a row for each sample and a column for each analyte.")
        for name in ("light", "heavy"):
            areas = getattr(self, name)
            object.__setattr__(self, name, np.where(np.isfinite(areas) & (areas > 0), areas, np.nan))

    @classmethod
    def of(cls, injections: Iterable[tuple[Sample, Sequence[Measurement]]]) -> "Cohort":
        """Gather injections, which need not all have the same analytes."""
        injections = list(injections)
        columns: dict[Analyte, int] = {}
        places = [
            [columns.setdefault(each.analyte, len(columns)) for each in found] for _, found in injections
        ]
        light, heavy = np.full((2, len(injections), len(columns)), np.nan)
        flags: dict[tuple[int, int], tuple[str, ...]] = {}
        for row, ((_, found), at) in enumerate(zip(injections, places, strict=True)):
            light[row, at], heavy[row, at] = [each.light for each in found], [each.heavy for each in found]
            flags |= {(row, column): each.flags for column, each in zip(at, found, strict=True) if each.flags}
        return cls(tuple(sample for sample, _ in injections), tuple(columns), light, heavy, flags)

    @classmethod
    def of_proteins(
        cls, samples: Sequence[Sample], proteins: Sequence[str], log2_values: NDArray[np.float64]
    ) -> "Cohort":
        """A protein-level cohort from a row of log2 values for each sample."""
        light = np.exp2(log2_values, dtype=np.float64)
        return cls(tuple(samples), tuple(map(Analyte, proteins)), light, np.full_like(light, np.nan))

    @property
    def proteins(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(analyte.protein for analyte in self.analytes))

    def usable(self, kind: SampleType) -> NDArray[np.bool_]:
        """Which injections are of this type and passed their quality checks."""
        return np.array([sample.type == kind and not sample.qc_failure for sample in self.samples], bool)
