"""Joining the injections of an assay that needs several into one sample."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mzpilot.domain.cohort import Sample
from mzpilot.workflows.targeted.cells import Cells, Flag

_PART_IN_NAME = re.compile(r"(?<=.)[ _.-]\d+of\d+$", re.IGNORECASE)


def without_part(name: str) -> str:
    """`A17` for `A17_2of3`, which is how the methods' files are numbered."""
    return _PART_IN_NAME.sub("", name)


def joined_sample(members: Sequence[Sample], parts: int) -> Sample:
    """It fails if any of its injections did, and until all are there: a gap would be taken for absence."""
    failure = next((each.qc_failure for each in members if each.qc_failure), "")
    if not failure and len(members) < parts:
        failure = f"it has only {len(members)} of its {parts} injections"
    return replace(members[0], qc_failure=failure)


def joined_cells(table: Cells, groups: Sequence[Sequence[int]]) -> Cells:
    """A row for each group of rows. A transition that several monitored comes from the first."""
    joined = table[[rows[0] for rows in groups]]
    for cells, rows in zip(joined, groups, strict=True):
        for row in rows[1:]:
            is_wanted = (cells["flags"] & Flag.NOT_MONITORED > 0) & table["is_listed"][row]
            np.copyto(cells, table[row], where=is_wanted)
    return joined
