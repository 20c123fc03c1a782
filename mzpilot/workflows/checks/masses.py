"""Mass drift, with its sign, from identified precursors and from reporter ions, which need no search."""

import numpy as np
from numpy.typing import NDArray

from mzpilot.quant.reporters import UNIT_RESOLUTION
from mzpilot.workflows.checks.reporters import is_mostly_fused, is_pulled
from mzpilot.workflows.checks.run import NEEDS_FASTA, TOO_FEW_SCANS, Outcome, Rows, Run, Unchecked
from mzpilot.workflows.checks.trouble import Detector, Trouble, most_pressing

_DRIFT = Detector(usual=0.25, faulty=0.8, evidence=20)
_MIN_ERRORS = 30
TOF_ALLOWANCE = 3.0
_LOW_MASS_ALLOWANCE = 1.5  # reporters lie below most calibrants, and often read a few ppm off in a sound run
_MAX_SCATTER_PPM = 15.0


def _offset(run: Run, rows: Rows, error_ppm: NDArray, limit_ppm: float) -> tuple[Trouble, float] | None:
    trouble = most_pressing(*(_DRIFT.find(run, rows, sign * error_ppm > limit_ppm) for sign in (1, -1)))
    if not trouble:
        return None
    errors = error_ppm[trouble.inside]
    return trouble, float(
        np.median(errors if run.is_final or trouble.is_over else errors[-2 * _MIN_ERRORS :])
    )


def _limit_ppm(run: Run, rows: Rows, error_ppm: NDArray, measured_in: Rows) -> float | None:
    """None where masses are too coarse to judge. Scatter tells that even where the analyser is not named."""
    analyser = run.analyser(measured_in)
    if len(rows) < _MIN_ERRORS or analyser in UNIT_RESOLUTION:
        return None
    scatter_ppm = float(np.median(np.abs(np.diff(error_ppm[-2000:]))))
    limit_ppm = run.limits.max_mass_offset_ppm * (TOF_ALLOWANCE if analyser == "tof" else 1)
    return max(limit_ppm, 2 * scatter_ppm) if scatter_ppm < _MAX_SCATTER_PPM else None


def mass_accuracy(run: Run) -> Outcome:
    found: dict[str, tuple[Trouble, float] | None] = {}
    if run.result.engine:
        error_ppm = run.psms["precursor_error_ppm"].to_numpy()
        if limit_ppm := _limit_ppm(run, run.psm_rows, error_ppm, run.rows(run["ms_level"] == 1)):
            found["precursors"] = _offset(run, run.psm_rows, error_ppm, limit_ppm)
    if run.kit and not is_mostly_fused(run):
        rows = run.rows(run.has_reporters & np.isfinite(run["reporter_offset_ppm"]))
        rows = rows[~is_pulled(run, rows)]
        error_ppm = run["reporter_offset_ppm"][rows]
        if limit_ppm := _limit_ppm(run, rows, error_ppm, rows):
            found["reporters"] = _offset(
                run, rows, error_ppm, limit_ppm * (_LOW_MASS_ALLOWANCE if found else 1)
            )
    if not found:
        if run.has_psms:
            return Unchecked("masses are measured too coarsely")
        return TOO_FEW_SCANS if run.kit or run.result.engine else NEEDS_FASTA
    offsets = {ions: offset for ions, offset in found.items() if offset}
    trouble = most_pressing(
        *sorted((trouble for trouble, _ in offsets.values()), key=lambda one: one.first_row)
    )
    if not trouble:
        return []
    sizes = " and ".join(
        f"{ions} {ppm:+.1f} ppm" for ions, (own, ppm) in offsets.items() if own.is_over == trouble.is_over
    )
    action = "Calibrate before the next run, and check the lock mass. This analysis follows the offset."
    return [trouble.alert("warning", "mass-offset", f"Masses read off: {sizes}.", action)]
