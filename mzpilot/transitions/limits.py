"""What one injection can hold, and the count that proves an assay to be within it."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mzpilot.domain.assay import Assay, split_injections
from mzpilot.domain.instruments import Instrument, find_instrument
from mzpilot.domain.settings.assay import AssaySettings
from mzpilot.errors import UserError

# The least dwell or fill time and the pause between scans in ms, then the Q1 and product widths in m/z.
_TRIPLE_QUAD = (20.0, 2.0, 0.7, 0.7)
_ORBITRAP = (54.0, 10.0, 1.6, 0.04)
_OTHERS = {"astral": (10.0, 3.0, 1.6, 0.04), "stellar": (10.0, 5.0, 1.0, 0.7)}
_MAX_PEPTIDES = {"waters": 512, "shimadzu": 1000}  # in one method
_ONE_WINDOW = ("sciex", "waters")  # their methods have a single window width
_LEAD_IN_MIN = 0.1
_TICKS_A_MIN = 200  # times have two decimals, so windows start and end on these


@dataclass(frozen=True)
class Limits:
    instrument: Instrument
    capacity: int  # concurrent transitions or, in PRM, precursors
    peak_width_s: float
    points_per_peak: int
    min_dwell_ms: float
    pause_ms: float
    q1_width_mz: float
    q3_width_mz: float
    max_peptides: int | None

    @classmethod
    def of(cls, settings: AssaySettings) -> "Limits":
        instrument = find_instrument(settings.instrument)
        usual = _TRIPLE_QUAD if instrument.is_triple_quad else _OTHERS.get(instrument.name, _ORBITRAP)
        dwell_ms, pause_ms = settings.min_dwell_ms or usual[0], usual[1]
        capacity = math.floor(1000 * settings.peak_width_s / settings.points_per_peak / (dwell_ms + pause_ms))
        if not capacity:
            raise UserError("A single dwell time is longer than the cycle. Lower --min-dwell-ms.")
        return cls(
            instrument,
            min(capacity, settings.max_concurrent or capacity),
            settings.peak_width_s,
            settings.points_per_peak,
            dwell_ms,
            pause_ms,
            settings.q1_width_mz or usual[2],
            settings.q3_width_mz or usual[3],
            _MAX_PEPTIDES.get(instrument.name),
        )

    @property
    def unit(self) -> str:
        return "transitions" if self.instrument.is_triple_quad else "precursors"

    @property
    def cycle_s(self) -> float:
        return self.peak_width_s / self.points_per_peak

    @property
    def has_one_window(self) -> bool:
        return self.instrument.name in _ONE_WINDOW

    def rounded_window(self, width_min: float) -> float:
        step = 1.0 if self.instrument.name == "waters" else 0.1
        return round(math.ceil(width_min / step - 1e-6) * step, 1)

    def span(self, rt_min: float | None, window_min: float | None) -> tuple[int, int] | None:
        """The ticks in which a window takes up the instrument, from the first to just past the last.

        Both ends count, so windows that touch overlap. Some lists move an early window instead of cutting it.
        """
        if rt_min is None or window_min is None:
            return None
        stop_min = rt_min + window_min / 2
        if self.has_one_window or self.instrument.name.startswith("agilent"):
            stop_min = max(stop_min, window_min + _LEAD_IN_MIN)
        start = math.floor((rt_min - window_min / 2) * _TICKS_A_MIN + 1e-6) // 2 * 2
        return max(start, 0), -(-math.ceil(stop_min * _TICKS_A_MIN - 1e-6) // 2) * 2 + 1

    def size(self, rows: Assay) -> int:
        """How much of the capacity these rows take up when all are monitored."""
        if self.instrument.is_triple_quad:
            return len(rows)
        return len({(row.precursor_mz, row.precursor_charge) for row in rows})


@dataclass(frozen=True)
class Load:
    """One injection's concurrency: `concurrent[i]` holds from `times_min[i]` to `times_min[i + 1]`."""

    times_min: NDArray[np.float64]
    concurrent: NDArray[np.int64]
    transitions: int
    peak: int
    dwell_ms: float  # at the peak, with the cycle time that gives the wanted points
    points_per_peak: float  # at the peak, with the least dwell time


def injection_loads(assay: Assay, limits: Limits, run_length_min: float) -> list[Load]:
    """Counted from the finished rows, apart from the scheduler's own books."""
    return [_load(rows, limits, run_length_min) for rows in split_injections(assay)]


def _load(rows: Assay, limits: Limits, run_length_min: float) -> Load:
    scans = rows if limits.instrument.is_triple_quad else {row.precursor_mz: row for row in rows}.values()
    timed = [limits.span(row.rt_min, row.window_min) for row in scans]
    end = max([round(run_length_min * _TICKS_A_MIN), *(span[1] for span in timed if span)])
    starts, stops = np.array([span or (0, end) for span in timed], np.int64).reshape(-1, 2).T
    ticks = np.unique(np.concatenate([[0, end], starts, stops]))
    concurrent = np.sort(starts).searchsorted(ticks, "right") - np.sort(stops).searchsorted(ticks, "right")
    peak = int(concurrent.max())
    return Load(
        ticks / _TICKS_A_MIN,
        concurrent[:-1],
        len(rows),
        peak,
        1000 * limits.cycle_s / max(peak, 1) - limits.pause_ms,
        1000 * limits.peak_width_s / (max(peak, 1) * (limits.min_dwell_ms + limits.pause_ms)),
    )
