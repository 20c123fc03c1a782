"""Reading reporter ions from a scan's unfiltered peaks."""

import functools
import math
from collections import deque

import numpy as np
from numpy.typing import NDArray

from mzpilot.chemistry.kits import CHANNELS, Kit
from mzpilot.domain.scan import Analyser, Scan
from mzpilot.kernels import kernel

# Heights are kept for every channel of every kit, so that a scan's record does not depend on the kit.
CHANNEL_MZ = np.array([channel.mz for channel in CHANNELS.values()])
CHANNEL_COLUMN = {name: column for column, name in enumerate(CHANNELS)}
UNIT_RESOLUTION: tuple[Analyser, ...] = ("ion-trap", "quadrupole")

MAX_OFFSET_PPM = 100.0
# The reporters of one scan agree on their offset to within this.
AGREEMENT_PPM = 8.0
MIN_ALIGNED_CHANNELS = 3
_FOLLOWED_SCANS = 15
# One scan leaves the followed offset only if that explains two more channels. One could be a noise peak.
_LEAVING_COST = 1.5
_MAX_PAIRINGS = 400
_SIDE_LOBE_SHARE = 0.01


@kernel("i8(ro(f8), f8)")
def first_at_or_above(ascending: NDArray, value: float) -> int:
    low, high = 0, len(ascending)
    while low < high:
        middle = (low + high) >> 1
        if ascending[middle] < value:
            low = middle + 1
        else:
            high = middle
    return low


@kernel("i8(ro(f8), ro(f4), f8, f8)")
def tallest_peak(mz: NDArray, intensity: NDArray, low_mz: float, high_mz: float) -> int:
    """The tallest peak above zero in a range, or -1."""
    tallest, height = -1, 0.0
    for peak in range(first_at_or_above(mz, low_mz), len(mz)):
        if mz[peak] > high_mz:
            break
        if intensity[peak] > height:
            tallest, height = peak, intensity[peak]
    return tallest


@kernel("Tuple((f8, i8))(ro(f8), ro(f4), ro(f8), f8, f8)")
def align_channels(
    mz: NDArray, intensity: NDArray, channel_mz: NDArray, expected_ppm: float, leaving_cost: float
) -> tuple[float, int]:
    """The mass offset at which the most channels have a peak, and how many do.

    Matching the whole pattern is what keeps a peak from its neighbour: an offset of 49 ppm puts each N ion
    exactly on a C channel, but leaves 126 and the C ions unexplained.
    """
    top = tallest_peak(mz, intensity, channel_mz[0] - 0.02, channel_mz[-1] + 0.02)
    if top < 0:
        return expected_ppm, 0
    errors, owners, count = np.empty(_MAX_PAIRINGS), np.empty(_MAX_PAIRINGS, np.int64), 0
    for channel in range(len(channel_mz)):
        for peak in range(first_at_or_above(mz, channel_mz[channel] * (1 - MAX_OFFSET_PPM * 1e-6)), len(mz)):
            error_ppm = (mz[peak] / channel_mz[channel] - 1) * 1e6
            if error_ppm > MAX_OFFSET_PPM or count == _MAX_PAIRINGS:
                break
            if intensity[peak] > _SIDE_LOBE_SHARE * intensity[top]:
                errors[count], owners[count] = error_ppm, channel
                count += 1
    best_score, best_ppm, best_channels = -math.inf, expected_ppm, 0
    for anchor in range(count):
        channels, total_ppm, last_owner = 0, 0.0, -1
        for other in range(count):
            if abs(errors[other] - errors[anchor]) <= AGREEMENT_PPM and owners[other] != last_owner:
                channels, total_ppm, last_owner = channels + 1, total_ppm + errors[other], owners[other]
        distance_ppm = abs(total_ppm / channels - expected_ppm)
        score = channels - leaving_cost * (distance_ppm > AGREEMENT_PPM) - distance_ppm * 1e-3
        if score > best_score:
            best_score, best_ppm, best_channels = score, total_ppm / channels, channels
    return best_ppm, best_channels


@kernel("f8(ro(f8), ro(f4), ro(f8), ro(i8), f8, f8, f4[::1])")
def read_heights(
    mz: NDArray,
    intensity: NDArray,
    channel_mz: NDArray,
    columns: NDArray,
    offset_ppm: float,
    half_width_da: float,
    heights: NDArray,
) -> float:
    """Put each channel's tallest peak into its column of `heights`, NaN if it has none. Returns their sum."""
    total = 0.0
    for channel in range(len(channel_mz)):
        centre = channel_mz[channel] * (1 + offset_ppm * 1e-6)
        peak = tallest_peak(mz, intensity, centre - half_width_da, centre + half_width_da)
        heights[columns[channel]] = math.nan if peak < 0 else intensity[peak]
        total += 0.0 if peak < 0 else intensity[peak]
    return total


@kernel("f8(ro(f8), ro(f4))")
def detection_floor(mz: NDArray, intensity: NDArray) -> float:
    """The lowest peak recorded near the reporters: a missing channel is at most about this tall."""
    lowest = math.inf
    for peak in range(first_at_or_above(mz, 300.0)):
        if intensity[peak] > 0:
            lowest = min(lowest, intensity[peak])
    return lowest if lowest < math.inf else math.nan


@kernel("f8(ro(f4))")
def ion_current(intensity: NDArray) -> float:
    total = 0.0
    for height in intensity:
        total += height
    return total


@kernel("f8(ro(f4), ro(f8), ro(f4))")
def _summed_signal_to_noise(heights: NDArray, noise_mz: NDArray, noise: NDArray) -> float:
    total = 0.0
    for column in range(len(heights)):
        if heights[column] > 0:
            above = min(first_at_or_above(noise_mz, CHANNEL_MZ[column]), len(noise) - 1)
            below = max(above - 1, 0)
            span = noise_mz[above] - noise_mz[below]
            along = min((CHANNEL_MZ[column] - noise_mz[below]) / span, 1.0) if span else 0.0
            total += heights[column] / (noise[below] + along * (noise[above] - noise[below]))
    return total if total < 1e30 else math.nan


def half_width_da(kit: Kit, analyser: Analyser) -> float | None:
    """How far from its place a reporter may lie: always under half the way to the next channel.

    None where the analyser cannot tell the kit's channels apart.
    """
    gap_da = float(np.diff(kit.reporter_mz).min())
    if analyser in UNIT_RESOLUTION:
        return 0.3 if gap_da > 0.5 else None
    # Even a 6-plex has impurities in the N or C position, 6.3 mDa from its own channels.
    return min(0.47 * gap_da, 0.01 if analyser == "tof" else 0.003 if kit.family == "tmt" else 0.005)


class OffsetFollower:
    """The reporters' mass offset: the median of the latest scans that showed it clearly."""

    def __init__(self, start_ppm: float | None = None) -> None:
        self._latest = deque([] if start_ppm is None else [start_ppm] * 3, _FOLLOWED_SCANS)
        self.ppm = start_ppm or 0.0

    def add(self, offset_ppm: float) -> None:
        self._latest.append(offset_ppm)
        self.ppm = sorted(self._latest)[len(self._latest) // 2]


class ReporterReader:
    """Reads one kit's reporters scan after scan, following their mass offset."""

    def __init__(self, kit: Kit, start_ppm: float | None = None) -> None:
        self.kit = kit
        self.columns = np.array([CHANNEL_COLUMN[name] for name in kit.channels], np.int64)
        self._channel_mz = kit.reporter_mz
        self._half_width_da = functools.cache(functools.partial(half_width_da, kit))
        self._offset = OffsetFollower(start_ppm)

    def read(self, scan: Scan, heights: NDArray[np.float32]) -> tuple[float, float]:
        """Fill `heights`, a value for each of `CHANNELS`. Returns their sum, and the scan's offset or NaN."""
        window_da = self._half_width_da(scan.header.analyser)
        if window_da is None:
            return 0.0, math.nan
        measured_ppm, offset_ppm = math.nan, self._offset.ppm
        if scan.header.analyser not in UNIT_RESOLUTION:
            own_ppm, channels = align_channels(
                scan.mz, scan.intensity, self._channel_mz, offset_ppm, _LEAVING_COST
            )
            if channels >= MIN_ALIGNED_CHANNELS or (
                channels > 1 and abs(own_ppm - offset_ppm) < AGREEMENT_PPM
            ):
                measured_ppm = offset_ppm = own_ppm
                self._offset.add(own_ppm)
        total = read_heights(
            scan.mz, scan.intensity, self._channel_mz, self.columns, offset_ppm, window_da, heights
        )
        return total, measured_ppm

    @staticmethod
    def summed_signal_to_noise(scan: Scan, heights: NDArray[np.float32]) -> float:
        """NaN where the scan carries no noise."""
        if scan.noise_mz is None or scan.noise is None or not len(scan.noise):
            return math.nan
        return _summed_signal_to_noise(heights, scan.noise_mz, scan.noise)
