"""The analytes of a cohort so far, which are the columns of its table of cells."""

import functools
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mzpilot.domain.cohort import Analyte
from mzpilot.models.panel.levels import Floats
from mzpilot.workflows.targeted.markers import marker_kind

Mask = NDArray[np.bool_]
_NAMED = 3


def _precursor_name(analyte: Analyte) -> str:
    return f"{analyte.peptide} {analyte.precursor_charge}+" if analyte.peptide else analyte.protein


@dataclass(frozen=True)
class Columns:
    analytes: tuple[Analyte, ...] = ()

    def with_more(self, analytes: list[Analyte]) -> "Columns":
        new = [each for each in analytes if each not in self.places]
        return Columns((*self.analytes, *new)) if new else self

    @functools.cached_property
    def places(self) -> dict[Analyte, int]:
        return {analyte: at for at, analyte in enumerate(self.analytes)}

    @functools.cached_property
    def precursors(self) -> list[str]:
        return list(dict.fromkeys(map(_precursor_name, self.analytes)))

    @functools.cached_property
    def precursor(self) -> NDArray[np.intp]:
        """Each column's place in `precursors`."""
        places = {name: at for at, name in enumerate(self.precursors)}
        return np.array([places[_precursor_name(each)] for each in self.analytes], np.intp)

    @functools.cached_property
    def is_standard(self) -> Mask:
        return np.array([each.is_standard for each in self.analytes], bool)

    @functools.cached_property
    def marker(self) -> NDArray[np.str_]:
        return np.array([marker_kind(each.protein) or "" for each in self.analytes], str)

    def sums(self, values: Floats | Mask) -> Floats:
        """By precursor, with NaN as nothing."""
        return np.bincount(self.precursor, np.nan_to_num(values.astype(float)), len(self.precursors)).astype(
            float
        )

    def any(self, mask: Mask) -> Mask:
        return self.sums(mask) > 0

    def named(self, chosen: Mask) -> str:
        """The first few of these precursors."""
        names = [self.precursors[at] for at in np.flatnonzero(chosen)]
        return ", ".join(names[:_NAMED]) + f" and {len(names) - _NAMED} more" * (len(names) > _NAMED)
