"""What is kept of each scan once it has been scored: a row of a NumPy record array."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import get_args

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from mzpilot.chemistry.kits import CHANNELS
from mzpilot.domain.scan import Analyser
from mzpilot.search.matching import MATCH_COLUMNS

ANALYSERS: tuple[Analyser, ...] = get_args(Analyser)

# NaN is unknown. The analyser fills `facts` in this order.
FACTS = np.dtype(
    [
        ("scan_number", "i4"),  # the instrument's own count, else -1
        ("ms_level", "i1"),
        ("analyser", "i1"),
        ("rt_min", "f8"),
        ("faims_cv", "f4"),
        ("resolution", "f4"),
        ("low_mz", "f4"),
        ("first_peak_mz", "f4"),
        ("is_cid", "?"),
        ("peaks", "i4"),
        ("ion_current", "f4"),
        ("ambient_height", "f4"),  # in an MS1 scan, of the ions that come from the air
        ("injection_ms", "f8"),
        ("agc", "i1"),
        ("agc_source", "i1"),
        ("agc_fill", "f4"),
        ("agc_fill_source", "i1"),
        ("parent_row", "i4"),  # of an MS3 scan's MS2 scan, else -1
        ("precursor_mz", "f8"),
        ("precursor_charge", "i2"),  # 0 if unknown
        ("isolation_specificity", "f4"),
        ("precursor_intensity", "f4"),
        ("reporter_sum", "f4"),
        ("reporter_offset_ppm", "f4"),
        ("detection_floor", "f4"),
        ("ssn", "f4"),
        ("reporter_pull_mda", "f4"),
        ("stray_offset_ppm", "f4"),  # looked for only where there are no reporters
        ("tag_mass", "f8"),  # under which the scan was searched; NaN if it was not
    ]
)
MAX_NOTCHES = 10
RECORD = np.dtype(
    [
        ("facts", FACTS),
        ("heights", "f4", len(CHANNELS)),
        ("notch_mz", "f4", MAX_NOTCHES),  # the fragments that an MS3 scan isolated, then NaN
        ("match", "f8", len(MATCH_COLUMNS)),
    ]
)


class RunInfo(Struct):
    """What the link says about a run."""

    name: str
    is_simulated: bool = False
    is_ended: bool = False
    problem: str | None = None  # why it is incomplete
    chromatograms: int = 0
    lost: int = 0  # messages that the sender could no longer deliver
    rejected: int = 0
    rejection: str | None = None  # the reason for the first


@dataclass(frozen=True)
class Records:
    native_ids: list[str]
    rows: NDArray[np.void]  # of RECORD; `match` is NaN where there is none

    def __len__(self) -> int:
        return len(self.rows)

    @classmethod
    def join(cls, parts: Sequence["Records"]) -> "Records":
        rows = np.concatenate([np.empty(0, RECORD), *(part.rows for part in parts)])
        return cls([native_id for part in parts for native_id in part.native_ids], rows)
