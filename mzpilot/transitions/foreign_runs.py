"""Keeping a wash, or a QC run on another gradient, from moving an assay's windows."""

from collections.abc import Mapping, Sequence

import numpy as np
from msgspec.structs import replace

from mzpilot.domain.assay import Assay
from mzpilot.domain.observations import Observations
from mzpilot.transitions.evidence import run_times
from mzpilot.transitions.labels import light_form
from mzpilot.transitions.lookup import isobaric
from mzpilot.transitions.plan import PREDICTED_TIME

_MIN_COMMON_PEPTIDES = 3
# A peptide may move by this share of its time, and this much more, and still be on the same gradient.
_MAX_STRETCH, _DRIFT_MIN = 0.15, 0.2


def _fits(times: Mapping[str, float], known: Mapping[str, float]) -> bool:
    """A run that shares too few peptides with what is known cannot be placed on its scale."""
    common = np.array([(times[name], known[name]) for name in times.keys() & known.keys()])
    if len(common) < _MIN_COMMON_PEPTIDES:
        return False
    allowed_min = _DRIFT_MIN + _MAX_STRETCH * common.min(axis=1)
    return bool(np.mean(np.abs(common[:, 0] - common[:, 1]) <= allowed_min) >= 0.7)


def on_one_gradient(runs: Sequence[Observations], locked: Assay) -> tuple[list[Observations], list[str]]:
    """The runs, less the times of those that fit neither earlier ones nor the locked assay; and their names.

    A targeted run always counts, since it is run with the assay's own method.
    """
    known = {
        isobaric(str(light_form(row.peptide))): row.rt_min
        for row in locked
        if row.rt_min is not None and PREDICTED_TIME not in row.evidence
    }
    kept, foreign = [], []
    for run, times in zip(runs, run_times(runs), strict=True):
        if run.is_targeted or not times or len(known) < _MIN_COMMON_PEPTIDES or _fits(times, known):
            known |= times
            kept.append(run)
        else:
            foreign.append(run.run)
            kept.append(replace(run, sightings=tuple(replace(each, rt_min=None) for each in run.sightings)))
    return kept, foreign
