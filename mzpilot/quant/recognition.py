"""Telling from a run's scans which kit was used, and which MS level holds its reporters."""

import math
import statistics
from collections import Counter
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from mzpilot.chemistry.kits import CHANNELS, KITS, Kit
from mzpilot.chemistry.masses import PROTON, RESIDUES, WATER
from mzpilot.domain.scan import Scan
from mzpilot.kernels import kernel
from mzpilot.quant.composition import leaked_shares
from mzpilot.quant.reporters import (
    AGREEMENT_PPM,
    CHANNEL_COLUMN,
    CHANNEL_MZ,
    MIN_ALIGNED_CHANNELS,
    UNIT_RESOLUTION,
    OffsetFollower,
    align_channels,
    read_heights,
    tallest_peak,
)

_ALL_COLUMNS = np.arange(len(CHANNELS), dtype=np.int64)
_LABELS = {kit.label: kit.tag_mass for kit in KITS.values()}
# A tag shows its own mass as a free ion and in the y1 ion of lysine.
_LABEL_ION_MZ = np.array(
    [[mass + PROTON, mass + RESIDUES["K"] + WATER + PROTON] for mass in _LABELS.values()]
)
_UNIT_KITS = [KITS[name] for name in ("itraq8", "tmt6", "itraq4")]

_MIN_REPORTER_SHARE = 0.1  # of an MS level's scans
_MIN_UNIT_REPORTER_SHARE = 0.3  # at unit resolution immonium ions can pass for reporters
_MIN_REPORTER_SCANS = 5
_MAX_IMPURITY = 0.2  # lots put up to 10% of a tag into the channel one heavy atom away
_MIN_FILLED_SHARE = 0.03  # of the second strongest channel, since the strongest may be a carrier
_MIN_SHARE_OF_CARRIER = 0.004  # above its rarer isotopes
_LEAVING_COST = 0.5
_START_SCANS = 50


@dataclass(frozen=True)
class KitChoice:
    kit: Kit | None
    level: int | None  # the MS level that quantifies
    reason: str
    seen: Kit | None = None  # what the data suggest, whatever was declared
    start_ppm: float | None = None

    @property
    def tag_mass(self) -> float:
        return self.kit.tag_mass if self.kit else 0.0


@dataclass
class _Level:
    scans: int = 0
    reporter_scans: int = 0
    tof_scans: int = 0
    scans_by_channels: Counter[int] = field(default_factory=Counter)  # by how many channels each shows
    shares: NDArray[np.float64] = field(default_factory=lambda: np.zeros(len(CHANNELS)))
    unit_kit_scans: list[int] = field(default_factory=lambda: [0] * len(_UNIT_KITS))

    def often_shows_more_than(self, channels: int) -> bool:
        richer = sum(scans for shown, scans in self.scans_by_channels.items() if shown > channels)
        return richer > _MIN_REPORTER_SHARE * self.reporter_scans


@kernel("void(ro(f4), f8, f8[::1])")
def _add_shares(heights: NDArray, total: float, shares: NDArray) -> None:
    for channel in range(len(heights)):
        if heights[channel] > 0:
            shares[channel] += heights[channel] / total


@kernel("f8(ro(f8), ro(f4), ro(f8, 2), f8, i8[::1])")
def _count_label_ions(
    mz: NDArray, intensity: NDArray, ion_mz: NDArray, half_width_da: float, counts: NDArray
) -> float:
    """Count the labels that have a tall ion in this scan. Returns the height that counts as tall."""
    base_peak = tallest_peak(mz, intensity, 0.0, math.inf)
    tall = math.inf if base_peak < 0 else 0.05 * intensity[base_peak]
    for label in range(len(ion_mz)):
        for ion in range(2):
            peak = tallest_peak(
                mz, intensity, ion_mz[label, ion] - half_width_da, ion_mz[label, ion] + half_width_da
            )
            counts[label] += peak >= 0 and intensity[peak] > tall
    return tall


@kernel("i8(ro(f8), ro(f4), ro(f8), f8, f8)")
def _count_tall_channels(
    mz: NDArray, intensity: NDArray, channel_mz: NDArray, half_width_da: float, tall: float
) -> int:
    count = 0
    for centre in channel_mz:
        peak = tallest_peak(mz, intensity, centre - half_width_da, centre + half_width_da)
        count += peak >= 0 and intensity[peak] > tall
    return count


class KitEvidence:
    """What the fragment scans seen so far say about the kit."""

    def __init__(self) -> None:
        self._levels: dict[int, _Level] = {}
        self._label_ions = np.zeros(len(_LABELS), np.int64)
        self._offset = OffsetFollower()
        self._first_offsets_ppm: list[float] = []
        self._heights = np.empty(len(CHANNELS), np.float32)
        self._unit_kit_mz = [kit.reporter_mz for kit in _UNIT_KITS]

    def add(self, scan: Scan) -> None:
        mz, intensity, analyser = scan.mz, scan.intensity, scan.header.analyser
        level = self._levels.get(scan.header.ms_level) or self._levels.setdefault(
            scan.header.ms_level, _Level()
        )
        level.scans += 1
        is_unit = analyser in UNIT_RESOLUTION
        half_width_da = 0.3 if is_unit else 0.02
        tall = _count_label_ions(mz, intensity, _LABEL_ION_MZ, half_width_da, self._label_ions)
        if is_unit or analyser == "tof":
            level.tof_scans += not is_unit
            for number, channel_mz in enumerate(self._unit_kit_mz):
                count = _count_tall_channels(mz, intensity, channel_mz, half_width_da, tall)
                level.unit_kit_scans[number] += count >= max(len(channel_mz) - 1, 4)
        if is_unit:
            return
        offset_ppm, channels = align_channels(mz, intensity, CHANNEL_MZ, self._offset.ppm, _LEAVING_COST)
        if channels >= MIN_ALIGNED_CHANNELS or (
            channels > 1 and abs(offset_ppm - self._offset.ppm) < 2 * AGREEMENT_PPM
        ):
            self._offset.add(offset_ppm)
            if abs(offset_ppm - self._offset.ppm) > AGREEMENT_PPM:
                return
            total = read_heights(mz, intensity, CHANNEL_MZ, _ALL_COLUMNS, offset_ppm, 0.0014, self._heights)
            if channels < MIN_ALIGNED_CHANNELS and total < tall:
                return
            if len(self._first_offsets_ppm) < _START_SCANS:
                self._first_offsets_ppm.append(offset_ppm)
            _add_shares(self._heights, total, level.shares)
            level.reporter_scans += 1
            level.scans_by_channels[channels] += 1

    def choose(self, declared: str = "auto") -> KitChoice:
        """The kit and level to quantify with. A declared kit is kept, but `tmt6` means either reagent set."""
        if declared == "none":
            return KitChoice(None, None, "no tags, as declared", self.choose().kit)
        start_ppm = statistics.median(self._first_offsets_ppm) if self._first_offsets_ppm else None
        number, seen, share = max(self._levels, default=2), None, 0.0
        for candidate in sorted(self._levels, reverse=True):
            seen, level_share = self._kit_at(self._levels[candidate])
            if seen:
                number, share = candidate, level_share
                break
            share = max(share, level_share)
        found = f"reporters in {share:.0%} of MS{number} scans"
        if declared == "auto":
            reason = (
                f"{seen.name} in MS{number}, recognised from {found}"
                if seen
                else "no reporter ions recognised"
            )
            return KitChoice(seen, number if seen else None, reason, seen, start_ppm)
        kit = KITS[declared]
        if declared == "tmt6" and number in self._levels:
            shares = self._levels[number].shares
            kit = max(
                kit,
                KITS["tmt6-original"],
                key=lambda kit: sum(shares[CHANNEL_COLUMN[name]] for name in kit.channels),
            )
        return KitChoice(kit, number, f"{kit.name} in MS{number}, as declared; {found}", seen, start_ppm)

    def _kit_at(self, level: _Level) -> tuple[Kit | None, float]:
        share = level.reporter_scans / level.scans
        # Most TOFs blur N and C into one peak. One that parts them shows more channels than a 6-plex has.
        is_blurred = level.tof_scans and not level.often_shows_more_than(8)
        if (
            share >= (_MIN_REPORTER_SHARE if level.reporter_scans >= _MIN_REPORTER_SCANS else 0.5)
            and not is_blurred
        ):
            return self._smallest_kit(_unfused(_filled_channels(level.shares), level)), share
        for kit, scans in zip(_UNIT_KITS, level.unit_kit_scans, strict=True):
            if scans >= max(_MIN_UNIT_REPORTER_SHARE * level.scans, _MIN_REPORTER_SCANS):
                return kit, scans / level.scans
        return None, share

    def _smallest_kit(self, filled: set[str]) -> Kit:
        """Ten channels of TMTpro look like TMT10, so the tag's own ions have a say."""
        fitting = sorted(
            (kit for kit in KITS.values() if filled <= set(kit.channels)), key=lambda kit: len(kit.channels)
        )
        ions = dict(zip(_LABELS, self._label_ions.tolist(), strict=True))
        other = max(fitting, key=lambda kit: ions[kit.label])
        return other if ions[other.label] > 3 * ions[fitting[0].label] + _MIN_REPORTER_SCANS else fitting[0]


def _unfused(filled: set[str], level: _Level) -> set[str]:
    """An N and a C reporter that fuse lie where a deuterated one would, but leave a scan with fewer peaks."""
    deuterated = {name for name in filled if CHANNELS[name].deuterium}
    masses = {name[:3] for name in deuterated}
    pairs = {name for name, channel in CHANNELS.items() if name[:3] in masses and not channel.deuterium}
    plain = filled - deuterated | pairs
    return plain if "126" in filled and not level.often_shows_more_than(len(plain)) else filled


def _filled_channels(summed_shares: NDArray[np.float64]) -> set[str]:
    """The channels with more signal than their neighbours' impurities explain."""
    shares = dict(zip(CHANNELS, summed_shares.tolist(), strict=True))
    leaked, strongest = leaked_shares(shares), max(shares, key=shares.__getitem__)
    own = {
        name: share
        for name, share in shares.items()
        if CHANNELS[name].family == CHANNELS[strongest].family and share > _MAX_IMPURITY * leaked[name]
    }
    second = min(sorted(own.values())[-2:], default=0.0)
    floor = max(_MIN_FILLED_SHARE * second, _MIN_SHARE_OF_CARRIER * shares[strongest])
    return {name for name, share in own.items() if share > floor}
