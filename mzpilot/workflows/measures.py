"""Figures that describe a run, for its findings and its checks."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from mzpilot.domain.findings import Identifications, LevelFills
from mzpilot.quant.agc import Fill, Source
from mzpilot.search.fdr import ACCEPTED_Q
from mzpilot.workflows.results import RunResult
from mzpilot.workflows.tables import label

TIME_STEPS = 120
_MIN_SITES = 30


def median(values: NDArray) -> float | None:
    known = values[np.isfinite(values)]
    return float(np.median(known)) if len(known) else None


class Gradient:
    """The run's time so far, cut into equal steps."""

    def __init__(self, rt_min: NDArray[np.float64]) -> None:
        known = rt_min[np.isfinite(rt_min)]
        self.first_min, self.last_min = (
            (float(known.min()), float(known.max())) if len(known) else (None, None)
        )
        self._steps = int(np.clip(len(known) // 10, 1, TIME_STEPS))

    def sums(self, rt_min: NDArray, values: NDArray | None = None) -> NDArray:
        if self.first_min is None or self.last_min is None:
            return np.zeros(0)
        known = np.isfinite(rt_min)
        weights = None if values is None else values[known].astype(np.float64)
        return np.histogram(
            rt_min[known], self._steps, (self.first_min, self.last_min + 1e-3), weights=weights
        )[0]

    def means(self, rt_min: NDArray, values: NDArray) -> list[float | None]:
        pairs = zip(self.sums(rt_min, values).tolist(), self.sums(rt_min).tolist(), strict=True)
        return [float(f"{total / count:.4g}") if count else None for total, count in pairs]


def level_fills(result: RunResult, gradient: Gradient) -> list[LevelFills]:
    fills = []
    for level in np.unique(result.facts["ms_level"]).tolist():
        scans = result.facts[result.facts["ms_level"] == level]
        judged = scans[scans["agc"] != Fill.UNKNOWN]
        reached = judged["agc"] == Fill.TARGET
        source = Source(np.bincount(judged["agc_source"], minlength=1).argmax())
        share = float(reached.mean()) if len(judged) else None
        fills.append(
            LevelFills(level, len(scans), share, label(source), gradient.means(judged["rt_min"], reached))
        )
    return fills


def _labelling(result: RunResult) -> tuple[float | None, float | None, float | None]:
    """The shares of free N-termini and of lysines that carry a tag, and of PSMs with a tag too many."""
    psms = result.accepted
    if not result.space.labelling_rules:
        return None, None, None
    sites = len(psms), int(psms["sequence"].str.count_matches("K").sum())
    n_termini, lysines = (
        1 - int(psms[bare].cast(pl.Int64).sum()) / count if count >= _MIN_SITES else None
        for bare, count in zip(("bare_n_terminus", "bare_lysines"), sites, strict=True)
    )
    return (
        n_termini,
        lysines,
        int(psms["extra_tags"].cast(pl.Int64).sum()) / len(psms) if n_termini is not None else None,
    )


def identifications(result: RunResult, gradient: Gradient) -> Identifications:
    accepted = result.accepted
    return Identifications(
        len(result.searched_rows),
        len(accepted),
        accepted.filter(pl.col("peptide_q_value") <= ACCEPTED_Q)["sequence"].n_unique(),
        accepted.filter(pl.col("protein_q_value") <= ACCEPTED_Q)["protein_group"].n_unique(),
        result.learned.tolerances,
        result.is_rescored,
        median(accepted["precursor_error_ppm"].to_numpy()),
        *_labelling(result),
        gradient.sums(accepted["rt_min"].to_numpy()).tolist(),
    )
