"""The peak areas of one MRM or PRM run by itself, with no daemon and no folder."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from mzpilot.domain.assay import Assay
from mzpilot.domain.scan import Chromatogram, Scan
from mzpilot.domain.settings.cohort import CohortSettings
from mzpilot.errors import UserError
from mzpilot.workflows.targeted.cells import Usual
from mzpilot.workflows.targeted.measuring import measure, peak_table
from mzpilot.workflows.targeted.traces import (
    Monitored,
    is_prm,
    precursors_of,
    prm_channels,
    srm_channels,
    with_products,
)


def peak_areas(
    run: Iterable[Scan | Chromatogram], assay: Assay = (), settings: CohortSettings | None = None
) -> pl.DataFrame:
    """The table of `peaks.tsv` for a run, such as an `MzmlRun`. With no assay, traces go by Q1 and Q3."""
    items, settings = list(run), settings or CohortSettings()
    channels = srm_channels(item for item in items if isinstance(item, Chromatogram))
    scans = [
        item
        for item in items
        if isinstance(item, Scan) and item.header.ms_level == 2 and item.header.precursors
    ]
    if not channels and not is_prm(np.array([scan.header.precursors[0].mz for scan in scans])):
        raise UserError("The run has neither SRM chromatograms nor PRM scans.")
    monitored = Monitored(channels or prm_channels(scans), settings.match_tolerance_mz)
    return peak_table(measure(precursors_of(monitored, with_products(assay)), Usual.unknown(), settings))
