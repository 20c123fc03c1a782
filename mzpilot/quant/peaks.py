"""Picking one chromatographic peak over a peptide's transitions together, and integrating each of them."""

import functools
import math
import sys
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

MIN_SIGNAL_TO_NOISE = 3.0  # where a partner says that the peak must be
_MIN_SEARCHED_SIGNAL_TO_NOISE = 5.0  # the tallest point of mere noise passes 3
_MIN_SUPPORT_SIGNAL_TO_NOISE = 2.0
_MIN_POINTS = 3
_SPIKE_FOLD, _MAX_GRID_FOLD = 4, 10  # times a point's taller neighbour; times a trace's points
_LEAST_SMOOTHING_POINTS, _LEAST_SMOOTHING_MIN, _SMOOTHING_FWHMS = 0.7, 1 / 60, 0.2
_BASELINE_QUANTILE = 0.3
_ABSENT_ION_SHARE = 0.01  # how little a transition counts for where only others have signal
_FOOT, _VALLEY, _RISE, _CUT = 0.01, 0.5, 0.03, 0.1  # shares of the peak's height
_MAX_REACH_FWHMS, _FLANK_WIDTHS = 3.0, 2.0
_TOP_FWHMS = (-0.2, -0.1, 0, 0.1, 0.2)  # from the apex, where the height is read
_EXPECTED_SD_MIN, _UNEXPECTED_WEIGHT = 0.5, 0.1


class Trace(NamedTuple):
    """One transition's signal. Times ascend."""

    rt_min: Floats
    intensity: Floats


class Peak(NamedTuple):
    """Where a peptide elutes. All its transitions, light and heavy, are integrated within these bounds."""

    apex_min: float
    start_min: float
    end_min: float
    fwhm_min: float
    is_truncated: bool  # the monitored window ends while the signal is over 10% of its height


class Integral(NamedTuple):
    area: float  # intensity x seconds above the baseline; it can be below 0 where there is only noise
    height: float  # at the peak's apex, above the baseline
    noise: float
    apex_min: float  # this trace's own
    points: int
    raised_points: int  # those that stand above the noise

    @property
    def signal_to_noise(self) -> float:
        return self.height / self.noise if self.noise else 0.0


def _median(values: Floats) -> float:
    """Many times quicker than NumPy's own on short arrays."""
    ordered, middle = values.copy(), len(values) // 2
    ordered.sort()
    return (ordered.item(middle) + ordered.item(~middle)) / 2


@functools.lru_cache(256)
def _mirrored_places(points: int, reach: int) -> NDArray[np.intp]:
    return np.maximum(points - 1 - np.abs(points - 1 - np.abs(np.arange(-reach, points + reach))), 0)


@functools.lru_cache(4)  # the traces of one peak come one after another
def _gaussian(sigma_points: float) -> Floats:
    reach = math.ceil(3 * sigma_points)
    weights = [math.exp(-0.5 * (at / sigma_points) ** 2) for at in range(-reach, reach + 1)]
    return np.array(weights) / sum(weights)


def _smoothed(values: Floats, sigma_points: float) -> Floats:
    weights = _gaussian(sigma_points)
    return np.correlate(values[_mirrored_places(len(values), len(weights) // 2)], weights)


def _coelution(rows: list[Floats], sigma_points: float) -> tuple[Floats, Floats]:
    """Each trace above its baseline, and their geometric mean, high only where they rise together."""
    smooth = np.array([_smoothed(row, sigma_points) for row in rows])
    baselines = np.sort(smooth)[:, int(_BASELINE_QUANTILE * smooth.shape[1]), None]
    excess = np.maximum(smooth - baselines, 0)
    floor = _ABSENT_ION_SHARE * excess.max(axis=0) + sys.float_info.min
    return excess, np.exp(np.log(excess + floor).sum(axis=0) / len(rows))


def _best_apex(
    rt_min: Floats, excess: Floats, shape: Floats, expected_min: float | None, shares: Floats | None
) -> int:
    if expected_min is None and shares is None:
        return int(shape.argmax())
    edged = np.concatenate([[0], shape, [0]])
    tops = np.flatnonzero((shape >= edged[:-2]) & (shape >= edged[2:]))
    merit = shape[tops]
    if expected_min is not None:
        nearness = np.exp(-0.5 * ((rt_min[tops] - expected_min) / _EXPECTED_SD_MIN) ** 2)
        merit = merit * (_UNEXPECTED_WEIGHT + nearness)
    if shares is not None:
        seen = excess[:, tops]
        merit = merit * (np.sqrt(shares / shares.sum()) @ np.sqrt(seen / (seen.sum(axis=0) + 1e-30))) ** 8
    return int(tops[merit.argmax()])


def _half_width_min(side: Floats, rt_min: Floats) -> float | None:
    """`side` runs outwards from the apex. None if it ends above half height."""
    at = int((side < side[0] / 2).argmax())
    if not at:
        return None
    beyond = (side[0] / 2 - side[at]) / (side[at - 1] - side[at])
    return float(abs(rt_min[at] + beyond * (rt_min[at - 1] - rt_min[at]) - rt_min[0]))


def _fwhm_min(shape: Floats, rt_min: Floats, apex: int) -> float:
    halves = [_half_width_min(shape[apex::step], rt_min[apex::step]) for step in (-1, 1)]
    known = [half for half in halves if half is not None]
    return 2 * sum(known) / len(known) if known else float(rt_min[-1] - rt_min[0])


def _foot(side: Floats) -> int:
    """How many points out the peak meets the baseline, or the valley before the next peak."""
    height = lowest = side.item(0)
    foot = 0
    for at, value in enumerate(side.tolist()):
        if value < lowest:
            foot, lowest = at, value
        if value <= _FOOT * height or (value > lowest + _RISE * height and lowest < _VALLEY * height):
            return foot
    return len(side) - 1


def _vertex_min(rt_min: Floats, values: Floats, top: int) -> float:
    """The top of the parabola through a point and its neighbours."""
    if not 0 < top < len(values) - 1:
        return rt_min.item(top)
    before, middle, after = values[top - 1 : top + 2].tolist()
    bend = 2 * middle - before - after
    offset = min(max((after - before) / (2 * bend), -0.5), 0.5) if bend > 0 else 0.0
    return rt_min.item(top) + offset * (rt_min.item(top + 1) - rt_min.item(top - 1)) / 2


def integrate(trace: Trace, peak: Peak) -> Integral:
    """The trapezoid area of the raw points, less a level baseline that is the median beside the peak."""
    rt_min, values = trace
    reach_min = _FLANK_WIDTHS * (peak.end_min - peak.start_min)
    edges = peak.start_min - reach_min, peak.start_min - 1e-9, peak.end_min + 1e-9, peak.end_min + reach_min
    far_left, first, last, far_right = rt_min.searchsorted(edges).tolist()
    if first == last:
        return Integral(0.0, 0.0, 0.0, peak.apex_min, 0, 0)
    flanks = np.concatenate([values[far_left:first], values[last:far_right]])
    least = values.item(values.argmin())
    baseline = _median(flanks) if len(flanks) >= _MIN_POINTS else least
    # Sparse counts and thresholded scans are mostly level, so their noise is at least half of one step.
    higher = values[values > least]
    step = higher.item(higher.argmin()) - least if len(higher) else 0.0
    noise = max(1.4826 * _median(np.abs(flanks - baseline)) if len(flanks) else 0.0, step / 2)
    times = np.empty(last - first + 2)
    times[0], times[-1] = max(peak.start_min, rt_min.item(0)), min(peak.end_min, rt_min.item(-1))
    times[1:-1] = rt_min[first:last]
    excess = np.interp(times, rt_min, values) - baseline
    area = 30 * float((excess[1:] + excess[:-1]) @ (times[1:] - times[:-1]))
    near_min = [peak.apex_min + peak.fwhm_min * share for share in _TOP_FWHMS]
    height = sum(np.interp(near_min, rt_min, values).tolist()) / len(near_min) - baseline
    inside = values[first:last]
    sigma_points = _SMOOTHING_FWHMS * peak.fwhm_min * len(inside) / (peak.end_min - peak.start_min)
    smooth = _smoothed(inside, max(sigma_points, _LEAST_SMOOTHING_POINTS))
    apex_min = _vertex_min(rt_min[first:last], smooth, int(smooth.argmax()))
    return Integral(
        area, height, noise, apex_min, last - first, int(np.count_nonzero(inside > baseline + noise))
    )


def joint_signal_to_noise(integrals: Sequence[Integral]) -> float:
    """That of the transitions' sum, each in units of its own noise, so that a noisy one drowns no other."""
    return sum(each.signal_to_noise for each in integrals) / math.sqrt(len(integrals))


def _on_grid(traces: Sequence[Trace]) -> tuple[Floats, list[Floats]] | None:
    """Even times, and a row for each trace with its spikes cut down. None if there are too few points."""
    rt_min = max((trace.rt_min for trace in traces), key=len)
    steps_min = rt_min[1:] - rt_min[:-1]
    if len(rt_min) < _MIN_POINTS or (step_min := _median(steps_min)) <= 0:
        return None
    if steps_min.item(steps_min.argmax()) > 1.5 * step_min:  # cycles differ in length, or points were dropped
        count = min(round((rt_min[-1] - rt_min[0]) / step_min) + 1, _MAX_GRID_FOLD * len(rt_min))
        rt_min = np.linspace(rt_min[0], rt_min[-1], count)
    rows = []
    for times, values in traces:
        edged = values[_mirrored_places(len(values), 1)]
        rows.append(
            np.interp(rt_min, times, np.minimum(values, _SPIKE_FOLD * np.maximum(edged[:-2], edged[2:])))
        )
    return rt_min, rows


def _candidate(traces: Sequence[Trace], expected_min: float | None, shares: Floats | None) -> Peak | None:
    if not (grid := _on_grid(traces)):
        return None
    rt_min, rows = grid
    step_min = (rt_min.item(-1) - rt_min.item(0)) / (len(rt_min) - 1)
    most_points = len(rt_min) / 6
    sigma_points = max(_LEAST_SMOOTHING_POINTS, min(_LEAST_SMOOTHING_MIN / step_min, most_points))
    for _ in range(2):  # a jagged peak is picked again, smoothed to suit its width
        excess, shape = _coelution(rows, sigma_points)
        if not np.count_nonzero(excess):
            return None
        apex = _best_apex(rt_min, excess, shape, expected_min, shares)
        smoothed_fwhm_min, smoothing_min = _fwhm_min(shape, rt_min, apex), 2.355 * sigma_points * step_min
        fwhm_min = math.sqrt(max(smoothed_fwhm_min**2 - smoothing_min**2, step_min**2))
        suited_points = min(_SMOOTHING_FWHMS * fwhm_min / step_min, most_points)
        if suited_points < 1.3 * sigma_points:
            break
        sigma_points = suited_points
    reach = math.ceil(_MAX_REACH_FWHMS * smoothed_fwhm_min / step_min) + 1
    first, last = apex - _foot(shape[apex::-1][:reach]), apex + _foot(shape[apex:][:reach])
    if rt_min[first] == rt_min[last]:
        return None
    is_cut = any(shape[end] > _CUT * shape[apex] for end in {first, last} & {0, len(rt_min) - 1})
    return Peak(_vertex_min(rt_min, shape, apex), float(rt_min[first]), float(rt_min[last]), fwhm_min, is_cut)


def pick_peak(
    traces: Sequence[Trace], expected_min: float | None = None, shares: Floats | None = None
) -> tuple[Peak, list[Integral]] | None:
    """The best peak that the traces share, with each one's integral. See `is_convincing`: it may be noise.

    A peak near `expected_min`, or with the relative areas `shares`, is preferred to a somewhat taller one.
    """
    peak = _candidate(traces, expected_min, shares) if traces else None
    return (peak, [integrate(trace, peak) for trace in traces]) if peak else None


def is_convincing(integrals: Sequence[Integral]) -> bool:
    """Whether a peak that was searched for is more than noise, a spike, or one ion of something else."""
    rising = sum(each.signal_to_noise >= _MIN_SUPPORT_SIGNAL_TO_NOISE for each in integrals)
    is_wide = max(each.raised_points for each in integrals) >= _MIN_POINTS
    is_tall = joint_signal_to_noise(integrals) >= _MIN_SEARCHED_SIGNAL_TO_NOISE
    return is_tall and is_wide and rising >= min(len(integrals), 2)


def shifted_ions(integrals: Sequence[Integral], reference: Floats, tolerance: float) -> NDArray[np.bool_]:
    """Which transitions' areas are out of proportion with `reference` by more than `tolerance` and noise.

    Interference only adds, so of two transitions that disagree the higher is blamed.
    """
    is_known = reference > 0
    if np.count_nonzero(is_known) < 2:
        return np.zeros(len(integrals), bool)
    areas = np.array([each.area for each in integrals])
    is_clear = is_known & [
        each.signal_to_noise >= MIN_SIGNAL_TO_NOISE and each.area > 0 for each in integrals
    ]
    if not is_clear.any():
        return np.zeros(len(areas), bool)
    ratios = np.sort(areas[is_known] / reference[is_known])
    expected = max(ratios[(len(ratios) - 1) // 2], 0) * reference
    # The area that a signal as high as the noise would have.
    widths_s = (
        areas[is_clear] / [each.height for each, ok in zip(integrals, is_clear, strict=True) if ok]
    ).min()
    doubt = widths_s * np.array([each.noise for each in integrals])
    doubt = np.sqrt(doubt * (doubt + np.maximum(areas, 0)))  # counting error grows with the signal
    doubt = 2 * np.hypot(doubt, reference * _median(doubt[is_known] / reference[is_known]))
    is_high, is_low = areas > expected * (1 + tolerance) + doubt, areas < expected / (1 + tolerance) - doubt
    return (is_clear & is_high) | (is_known & is_low)
