"""Refreshing a locked assay, of which only the windows may change."""

from dataclasses import replace

from mzpilot.domain.assay import Assay, Transition
from mzpilot.domain.settings.assay import AssaySettings
from mzpilot.transitions.evidence import Knowledge, run_times
from mzpilot.transitions.labels import light_form
from mzpilot.transitions.limits import Limits
from mzpilot.transitions.lookup import isobaric
from mzpilot.transitions.plan import MEASURED_TIME, PREDICTED_TIME
from mzpilot.transitions.timing import pool_times, steadied
from mzpilot.transitions.windows import window_for


def retimed(locked: Assay, knowledge: Knowledge, settings: AssaySettings, previous: Assay = ()) -> Assay:
    """Windows centred on the measured times. Those of peptides that were not seen follow the others' drift.

    A window never narrows, unless it was around a predicted time that has now been measured.
    """
    limits = Limits.of(settings)
    keys = {peptide: isobaric(str(light_form(peptide))) for peptide in {row.peptide for row in locked}}
    planned = {keys[row.peptide]: row.rt_min for row in locked if row.rt_min is not None}
    pooled = pool_times(run_times(knowledge.runs), planned)
    before = {row.peptide: (row.rt_min, row.window_min) for row in (*locked, *previous)}

    def moved(row: Transition) -> Transition:
        key, evidence = keys[row.peptide], row.evidence
        if key in pooled.times:
            rt_min, doubt_min = pooled.times[key]
            least_min = 0 if PREDICTED_TIME in evidence else row.window_min or 0
            window_min = max(window_for(doubt_min, settings, limits), least_min)
            evidence = evidence.replace(PREDICTED_TIME, MEASURED_TIME)
        elif row.rt_min is not None and row.window_min and pooled.times:
            rt_min, window_min = row.rt_min + pooled.planned[key] - planned[key], row.window_min
        else:
            return row
        rt_min, window_min = steadied((round(max(rt_min, 0.01), 2), window_min), before[row.peptide])
        return replace(row, rt_min=rt_min, window_min=window_min, evidence=evidence)

    return tuple(map(moved, locked))
