"""What a cohort's pools, blanks and calibrants say of each transition: the table of `cohort.qc.tsv`."""

import functools
from collections import Counter

import numpy as np
import polars as pl

from mzpilot.models.panel.levels import Floats, median
from mzpilot.quant.detection_limits import DetectionLimits, detection_limits
from mzpilot.workflows.targeted.cells import Flag, levels
from mzpilot.workflows.targeted.record import CohortRecord

_MIN_POOLS = 3


def _pool_rows(record: CohortRecord) -> list[int]:
    """Those of one material, if the sheet names several."""
    rows = np.flatnonzero(record.cohort.usable("pool")).tolist()
    materials = Counter(record.cohort.samples[row].subject for row in rows).most_common(1)
    if not materials or materials[0][1] < _MIN_POOLS:
        return rows
    return [row for row in rows if record.cohort.samples[row].subject == materials[0][0]]


def _cv(values: Floats, groups: list[str]) -> Floats:
    """By column, the SD within the groups as a share of their means."""
    squares, freedom = np.zeros((2, values.shape[1]))
    with np.errstate(invalid="ignore", divide="ignore"):
        for group in set(groups):
            own = values[np.array(groups) == group]
            counts = np.isfinite(own).sum(axis=0)
            squares += np.nansum((own / (np.nansum(own, axis=0) / counts) - 1) ** 2, axis=0)
            freedom += np.maximum(counts - 1, 0)
        return np.where(freedom >= _MIN_POOLS - 1, np.sqrt(squares / freedom), np.nan)


def _carry_over(record: CohortRecord) -> Floats:
    light, shares, before = record.table["light"].astype(float), [], None
    for row, each in enumerate(record.judged):
        if each.sample.type != "blank":
            before = row
        elif before is not None and not each.sample.qc_failure:
            is_monitored = record.table["flags"][row] & Flag.NOT_MONITORED == 0
            shares.append(np.where(is_monitored, np.nan_to_num(light[row]) / light[before], np.nan))
    return median(np.array(shares).reshape(-1, light.shape[1]))


@functools.lru_cache(1)  # the series stays the same while the samples come
def _limits(concentrations: tuple[float, ...], responses: bytes) -> list[DetectionLimits]:
    table = np.frombuffer(responses).reshape(len(concentrations), -1)
    return [detection_limits(np.array(concentrations), column) for column in table.T]


def _series_limits(record: CohortRecord) -> list[DetectionLimits]:
    rows = np.flatnonzero(record.cohort.usable("calibrant")).tolist()
    series = {row: amount for row in rows if (amount := record.concentration(row)) is not None}
    if not series:
        return [DetectionLimits()] * len(record.columns.analytes)
    return _limits(tuple(series.values()), levels(record.joined[list(series)]).tobytes())


def quality_table(record: CohortRecord) -> pl.DataFrame:
    pools, samples = _pool_rows(record), record.joined[record.cohort.usable("sample")]
    pooled, limits = levels(record.joined[pools]), np.array(_series_limits(record), float)
    with np.errstate(invalid="ignore", divide="ignore"):
        monitored = (samples["flags"] & Flag.NOT_MONITORED == 0).sum(axis=0)
        figures = {
            "detected_share": np.isfinite(samples["light"]).sum(axis=0) / monitored,
            "ion_ratio_share": (samples["flags"] & Flag.ION_RATIO > 0).sum(axis=0) / monitored,
            "truncated_share": (samples["flags"] & Flag.TRUNCATED > 0).sum(axis=0) / monitored,
            "pool_cv": _cv(pooled, [""] * len(pools)),
            "pool_cv_within_batch": _cv(pooled, [record.cohort.samples[row].batch for row in pools]),
            "carry_over": _carry_over(record),
            **dict(zip(DetectionLimits._fields, limits.T, strict=True)),
        }
    kinds = {"protein": str, "peptide": str, "precursor_charge": int, "fragment": str, "product_charge": int}
    kinds |= {"precursor_mz": float, "product_mz": float}
    names = pl.DataFrame(
        {key: [getattr(each, key) for each in record.columns.analytes] for key in kinds}, kinds
    )
    return names.hstack(pl.DataFrame(figures).select(pl.all().fill_nan(None).round_sig_figs(4)))
