"""When each peptide elutes in this lab, and how wide a window that needs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mzpilot.models.retention import match_scale

Floats = NDArray[np.float64]

# The error of an iRT, by its source. The model's is that of peptides from other labs than it learned from.
IRT_SD = {"predicted": 7.0, "library": 3.5, "standard": 1.0}
_ASSUMED_IRT, _ASSUMED_SHARE_OF_RUN = (-30.0, 140.0), (0.08, 0.88)
_ASSUMED_DOUBT = 0.02  # of the run's length
_MIN_ANCHORS, _MIN_ANCHOR_SPAN_IRT, _MIN_CORRELATION = 4, 30.0, 0.8
_POINTS_TO_BEND, _POINTS_TO_TRUST_SPREAD, _POINTS_FOR_SLOPE = 100, 50, 300
_Z_PREDICTED, _Z_MEASURED = 1.96, 3.0
_SLOPE_DOUBT = 0.2  # beyond the anchors, a gradient may go on differently
_RECENT_RUNS, _TREND_RUNS = 12, 3


def robust_curve(x: Floats, y: Floats) -> Callable[[Floats], Floats]:
    """A rising curve through points of which some are wrong: a line, or with many points one that bends."""
    sample = x.argsort(kind="stable")[:: 1 + len(x) // _POINTS_FOR_SLOPE]
    run, rise = (each[sample, None] - each[sample] for each in (x, y))
    slope = float(np.median(rise[run > 0] / run[run > 0])) if (run > 0).any() else 1.0
    intercept = float(np.median(y - slope * x))
    if len(x) < _POINTS_TO_BEND:
        return lambda values: slope * values + intercept
    miss = np.abs(y - slope * x - intercept)
    near = miss <= 8 * np.median(miss)
    return lambda values: match_scale(values, x[near], y[near])


@dataclass(frozen=True)
class Gradient:
    """The map from iRT to minutes, and its doubt."""

    curve: Callable[[Floats], Floats]
    min_per_irt: float
    anchors: Floats  # the iRTs that it was fitted to; none if it is only assumed
    residual_min: float = 0.0
    extra_min: float = 0.0  # the part of the residual that the anchors' own errors do not explain
    shrink: float = 1.0  # below 1 where iRTs proved better than is usual

    @classmethod
    def assumed(cls, run_length_min: float) -> "Gradient":
        first, last = (share * run_length_min for share in _ASSUMED_SHARE_OF_RUN)
        slope = (last - first) / (_ASSUMED_IRT[1] - _ASSUMED_IRT[0])
        return cls(
            lambda irt: first + slope * (irt - _ASSUMED_IRT[0]),
            slope,
            np.empty(0),
            extra_min=_ASSUMED_DOUBT * run_length_min,
        )

    @classmethod
    def fit(cls, irt: Floats, irt_sd: Floats, rt_min: Floats) -> "Gradient | None":
        """None if the peptides are too few, or span too little of the gradient, to say anything."""
        if len(irt) < _MIN_ANCHORS or np.ptp(irt) < _MIN_ANCHOR_SPAN_IRT or not np.ptp(rt_min):
            return None
        if np.corrcoef(irt.argsort().argsort(), rt_min.argsort().argsort())[0, 1] < _MIN_CORRELATION:
            return None
        curve = robust_curve(irt, rt_min)
        ends = np.quantile(irt, [0.1, 0.9])
        slope = float(np.ptp(curve(ends)) / (np.ptp(ends) or 1))
        miss = np.abs(rt_min - curve(irt))
        residual = float(np.quantile(miss, 0.95) / _Z_PREDICTED * np.sqrt(len(irt) / (len(irt) - 2)))
        expected = slope * float(np.sqrt(np.mean(irt_sd**2)))
        shrink = np.clip(residual / expected, 0.6, 1) if len(irt) >= _POINTS_TO_TRUST_SPREAD and slope else 1
        return cls(curve, slope, irt, residual, np.sqrt(max(residual**2 - expected**2, 0)), float(shrink))

    @property
    def is_measured(self) -> bool:
        return bool(len(self.anchors))

    def doubt_min(self, irt: Floats, irt_sd: Floats) -> Floats:
        """How far either way 95% of such peptides elute from the curve."""
        variance = (self.min_per_irt * irt_sd * self.shrink) ** 2 + self.extra_min**2
        if self.is_measured:
            anchors = self.anchors
            leverage = (1 + (irt - anchors.mean()) ** 2 / anchors.var()) / len(anchors)
            beyond = np.abs(irt - np.clip(irt, anchors.min(), anchors.max()))
            variance += self.residual_min**2 * leverage + (_SLOPE_DOUBT * self.min_per_irt * beyond) ** 2
        return _Z_PREDICTED * np.sqrt(variance)


@dataclass(frozen=True)
class MeasuredTimes:
    """Each peptide's expected time in the next run, and how far either way it may be off."""

    times: dict[str, tuple[float, float]]
    drift_min: float  # from one run to the next, if the last few all moved one way
    planned: dict[str, float]  # the planned times, moved with the measured ones


def _shift(before: Floats, now: Floats) -> Callable[[Floats], Floats]:
    """From one run's time scale to the next one's, by the peptides that both have."""
    common = np.isfinite(before) & np.isfinite(now)
    if common.sum() < 3:
        return lambda values: values
    x, y = before[common], now[common]
    if len(x) >= 5 and np.ptp(x) >= 0.3 * (np.nanmax(before) - np.nanmin(before)):
        return robust_curve(x, y)
    offset = np.median(y - x)
    return lambda values: values + offset


def _column_medians(table: Floats) -> Floats:
    ordered, count, columns = (
        np.sort(table, axis=0),
        np.isfinite(table).sum(axis=0),
        np.arange(table.shape[1]),
    )
    return (ordered[np.maximum(count - 1, 0) // 2, columns] + ordered[count // 2, columns]) / 2


def pool_times(
    runs: Sequence[Mapping[str, float]], planned: Mapping[str, float] | None = None
) -> MeasuredTimes:
    """Bring all runs to the time scale of the last, and take each peptide's median over its recent runs.

    `planned` times are carried along with the drift, but are no measurement.
    """
    names = list(dict.fromkeys(name for run in (planned or {}, *runs) for name in run))
    column = {name: at for at, name in enumerate(names)}

    def as_row(run: Mapping[str, float]) -> Floats:
        row = np.full(len(names), np.nan)
        row[[column[name] for name in run]] = list(run.values())
        return row

    plan, recent = as_row(planned or {}), np.full((_RECENT_RUNS, len(names)), np.nan)
    count, steps = np.zeros(len(names), np.intp), []
    for run in filter(None, runs):
        now, known = as_row(run), _column_medians(recent)
        if np.isfinite(known + now).sum() >= 3:
            steps.append(float(np.nanmedian(now - known)))
        shift = _shift(np.where(count > 0, known, plan), now)
        plan, recent, seen = shift(plan), shift(recent), np.flatnonzero(np.isfinite(now))
        recent[count[seen] % _RECENT_RUNS, seen] = now[seen]
        count[seen] += 1
    last = np.array(steps[-_TREND_RUNS:] or [0.0])
    is_trend = len(last) == _TREND_RUNS and abs(np.sign(last).sum()) == _TREND_RUNS
    drift = float(np.median(last)) if is_trend else 0.0
    centre = _column_medians(recent)
    spread = 1.48 * _column_medians(np.abs(recent - centre))
    doubt = _Z_MEASURED * spread + (float(np.median(np.abs(last))) if len(steps) >= _TREND_RUNS else 0.0)
    times = {
        name: (time + drift, off)
        for name, time, off, seen in zip(names, centre.tolist(), doubt.tolist(), count.tolist(), strict=True)
        if seen
    }
    return MeasuredTimes(times, drift, {name: float(plan[column[name]]) + drift for name in planned or {}})


def steadied(new: tuple[float, float], old: tuple[float | None, float | None]) -> tuple[float, float]:
    """A time and a window, each replaced by the earlier one if that is nearly the same."""
    (rt_min, window_min), (old_rt_min, old_window_min) = new, old
    if old_rt_min is None or old_window_min is None:
        return new
    return (
        old_rt_min if abs(rt_min - old_rt_min) <= 0.1 * window_min else rt_min,
        old_window_min if 0.9 <= old_window_min / window_min <= 1.25 else window_min,
    )
