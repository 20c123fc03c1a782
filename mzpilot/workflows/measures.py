"""Figures that describe a run, for its findings and its checks."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from mzpilot.chemistry.masses import PROTON, WATER
from mzpilot.domain.findings import Identifications, LevelFills
from mzpilot.quant.agc import Fill, Source
from mzpilot.search.fdr import ACCEPTED_Q
from mzpilot.workflows.results import RunResult
from mzpilot.workflows.tables import label

TIME_STEPS = 120
_MIN_SITES = 30
_NOTCH_TOLERANCE_MZ = 0.5


def median(values: NDArray) -> float | None:
    known = values[np.isfinite(values)]
    return float(np.median(known)) if len(known) else None


class Gradient:
    """The run's time so far, cut into equal steps."""

    def __init__(self, rt_min: NDArray[np.float64]) -> None:
        known = rt_min[np.isfinite(rt_min)]
        self.first_min = float(known.min()) if len(known) else None
        self.last_min = float(known.max()) if len(known) else None
        self._steps = int(np.clip(len(known) // 10, 1, TIME_STEPS))

    def sums(self, rt_min: NDArray, values: NDArray | None = None) -> NDArray:
        if self.first_min is None or self.last_min is None:
            return np.zeros(0)
        known = np.isfinite(rt_min)
        step = (rt_min[known] - self.first_min) * (self._steps / (self.last_min + 1e-3 - self.first_min))
        return np.bincount(step.astype(np.intp), None if values is None else values[known], self._steps)

    def means(self, rt_min: NDArray, values: NDArray) -> list[float | None]:
        pairs = zip(self.sums(rt_min, values).tolist(), self.sums(rt_min).tolist(), strict=True)
        return [float(f"{total / count:.4g}") if count else None for total, count in pairs]


def level_fills(result: RunResult, gradient: Gradient) -> list[LevelFills]:
    fills = []
    levels, agc, sources, rt_min = (
        np.ascontiguousarray(result.facts[name]) for name in ("ms_level", "agc", "agc_source", "rt_min")
    )
    for level, scans in enumerate(np.bincount(levels).tolist()):
        if scans:
            judged = (levels == level) & (agc != Fill.UNKNOWN)
            reached = agc[judged] == Fill.TARGET
            source = Source(int(np.bincount(sources[judged], minlength=1).argmax()))
            share = float(reached.mean()) if len(reached) else None
            fills.append(
                LevelFills(level, scans, share, label(source), gradient.means(rt_min[judged], reached))
            )
    return fills


def sps_match(result: RunResult, ms3_rows: NDArray[np.intp]) -> NDArray[np.float64]:
    """For MS3 scans of identified peptides, the share of notches on a b or y ion; NaN if none are listed."""
    owners = pl.DataFrame({"row": result.facts["parent_row"][ms3_rows].astype(np.int64)})
    psms = owners.join(result.accepted, "row", "left", maintain_order="left")
    prefix = np.full((len(psms), psms["sequence"].str.len_bytes().to_numpy().max()), np.nan)
    for row, (sequence, form) in enumerate(psms.select("sequence", "form").iter_rows()):
        prefix[row, : len(sequence)] = result.space.peptide(sequence, form, False).residue_masses()
    prefix = prefix.cumsum(axis=1)
    whole = np.nanmax(prefix, axis=1, keepdims=True)
    prefix[prefix == whole] = np.nan
    fragments = np.hstack([prefix, whole - prefix + WATER]).astype(np.float32)
    notch_mz, charges = result.records.rows["notch_mz"][ms3_rows], psms["charge"].to_numpy()[:, None]
    fits = np.zeros(notch_mz.shape, np.bool_)
    for charge in (1, 2, 3):
        error_da = (notch_mz[:, :, None] - np.float32(PROTON)) * charge - fragments[:, None, :]
        fits |= (np.abs(error_da) < _NOTCH_TOLERANCE_MZ * charge).any(axis=2) & (charge <= charges)
    notches = np.isfinite(notch_mz).sum(axis=1)
    return fits.sum(axis=1) / np.where(notches, notches, np.nan)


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
