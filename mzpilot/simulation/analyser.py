"""From a beam of ions to a scan: filling the trap, counting the ions, noise and resolution."""

import math
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from mzpilot.domain.scan import Precursor, Scan, ScanHeader
from mzpilot.simulation.faults import Timeline
from mzpilot.simulation.molecules import Floats
from mzpilot.simulation.seeds import stream
from mzpilot.simulation.spec import RunSpec

_AGC_PREDICTION_SD = 0.08  # the fill time rests on a prediction of the flux
_SHORTEST_FILL_MS = 0.02
_OVERHEAD_MS = 10.0
_DETECTION_SN = 1.6
_THERMAL_SD = 0.45  # in noise bands
_PEAK_HEIGHT_CV = 0.02
_NOISE_PEAKS = 30
_TRAP_PEAK_WIDTH_MZ = 0.35
_SPRAY_CV = 0.05


@dataclass(frozen=True)
class Stage:
    """The settings of one kind of scan. Without a resolution (at m/z 200), it is read in the ion trap."""

    ms_level: int
    resolution: float | None
    agc_target: float
    max_injection_ms: float
    low_mz: float
    high_mz: float
    isolation_width_mz: float = 0.0
    activation: Literal["hcd", "cid"] | None = None
    collision_energy: float | None = None

    @property
    def noise_charges(self) -> float:
        """The charges that give an S/N of 1. A longer transient lowers the noise."""
        return 3.1 * math.sqrt(50_000 / self.resolution) if self.resolution else 0.6

    @property
    def readout_ms(self) -> float:
        return self.resolution * 0.002 if self.resolution else 20.0

    def adjusted(self, spec: RunSpec) -> "Stage":
        """This stage with the settings that the spec gives for the quantifying scan."""
        return replace(
            self,
            resolution=spec.resolution or self.resolution,
            agc_target=spec.agc_target or self.agc_target,
            max_injection_ms=spec.max_injection_ms or self.max_injection_ms,
        )

    def isolate(
        self, mz: float, centre_mz: float, charge: int | None, parent: ScanHeader | None
    ) -> Precursor:
        half_mz = self.isolation_width_mz / 2
        return Precursor(
            mz,
            charge,
            parent.native_id if parent else None,
            parent.ms_level if parent else None,
            centre_mz - half_mz,
            centre_mz + half_mz,
            self.activation,
            self.collision_energy,
        )


SURVEY = Stage(1, 60_000, 1e6, 50, 350, 1500)


class Fill(NamedTuple):
    injection_ms: float
    share_of_target: float

    @property
    def seconds(self) -> float:
        return self.injection_ms / 1000


class Peaks(NamedTuple):
    """Ions on their way to the analyser."""

    mz: Floats
    flux: Floats  # charges a second
    charge: Floats

    @classmethod
    def singly_charged(cls, mz: Floats, flux: Floats) -> "Peaks":
        return cls(mz, flux, np.ones(len(mz)))

    @classmethod
    def join(cls, parts: "list[Peaks]") -> "Peaks":
        return cls(*(np.concatenate(column) for column in zip(*parts, strict=True)))


def _filter_string(stage: Stage, precursors: tuple[Precursor, ...], faims_cv: float | None) -> str:
    words = ["FTMS" if stage.resolution else "ITMS", "+ c NSI"]
    if faims_cv is not None:
        words.append(f"cv={faims_cv:.2f}")
    words.append({1: "Full ms", 2: "Full ms2", 3: "sps Full ms3"}[stage.ms_level])
    for ion in (precursors[-1:] + precursors[:1])[: stage.ms_level - 1]:
        words.append(f"{ion.mz:.4f}@{ion.activation}{ion.collision_energy:.2f}")
    return " ".join([*words, f"[{stage.low_mz:.4f}-{stage.high_mz:.4f}]"])


class Instrument:
    """A trapping mass spectrometer, with its clock and scan counter."""

    def __init__(self, spec: RunSpec) -> None:
        self.rng = stream(spec.seed, "instrument", spec.plex, spec.fraction, spec.injection)
        self.faults = Timeline(spec.faults)
        self.rt_min = 0.0
        self._offset_ppm = spec.mass_offset_ppm
        self._scan_number = 0
        self._losses = stream(spec.seed, "losses", spec.plex, spec.fraction, spec.injection)

    @property
    def mass_error_ppm(self) -> float:
        return self._offset_ppm + self.faults.drift("mass-drift", self.rt_min)

    @property
    def column_min(self) -> float:
        """The time at which what elutes now would have eluted from a steady column."""
        return self.rt_min - self.faults.drift("retention-drift", self.rt_min)

    def spray(self) -> float:
        """The share of the usual ion current that the source gives at this moment."""
        return self.faults.share_left("spray-loss", self.rt_min) * self.rng.lognormal(0, _SPRAY_CV)

    def loses_scan(self) -> bool:
        return self._losses.random() >= self.faults.share_left("lost-scans", self.rt_min)

    def fill(self, stage: Stage, flux: float) -> Fill:
        """Collect ions until the target should be reached, or until the time limit."""
        at_limit = flux * self.rng.lognormal(0, _AGC_PREDICTION_SD) * stage.max_injection_ms / 1000
        if at_limit <= stage.agc_target:
            return Fill(stage.max_injection_ms, at_limit / stage.agc_target)
        return Fill(max(stage.max_injection_ms * stage.agc_target / at_limit, _SHORTEST_FILL_MS), 1.0)

    def read(
        self,
        stage: Stage,
        fill: Fill,
        peaks: Peaks,
        precursors: tuple[Precursor, ...] = (),
        faims_cv: float | None = None,
    ) -> Scan:
        """Measure one fill and move the clock on. Intensities are charges a second, as vendors scale them."""
        self._scan_number += 1
        header = ScanHeader(
            f"controllerType=0 controllerNumber=1 scan={self._scan_number}",
            stage.ms_level,
            self.rt_min,
            "ft" if stage.resolution else "ion-trap",
            "positive",
            precursors,
            injection_ms=fill.injection_ms,
            max_injection_ms=float(stage.max_injection_ms),
            agc_target=float(stage.agc_target),
            agc_fill=fill.share_of_target,
            resolution=float(stage.resolution) if stage.resolution else None,
            faims_cv=faims_cv,
            low_mz=float(stage.low_mz),
            high_mz=float(stage.high_mz),
            filter_string=_filter_string(stage, precursors, faims_cv),
        )
        mz, charges = self._detect(stage, peaks, fill.seconds)
        # The next fill overlaps this readout, so the slower of the two sets the pace.
        self.rt_min += (max(fill.injection_ms, stage.readout_ms) + _OVERHEAD_MS) / 60_000
        intensity = (charges / fill.seconds).astype(np.float32)
        if not stage.resolution:
            return Scan(header, mz, intensity)
        noise = np.full(2, stage.noise_charges / fill.seconds, np.float32)
        return Scan(header, mz, intensity, np.array([stage.low_mz, stage.high_mz], float), noise)

    def _detect(self, stage: Stage, peaks: Peaks, seconds: float) -> tuple[Floats, Floats]:
        rng, band = self.rng, stage.noise_charges
        counted = rng.poisson(peaks.flux * seconds / peaks.charge) * peaks.charge
        seen = np.flatnonzero(counted > 0)
        spikes = rng.poisson(_NOISE_PEAKS)
        mz = np.concatenate([peaks.mz[seen], rng.uniform(stage.low_mz, stage.high_mz, spikes)])
        charges = np.concatenate([counted[seen], band * (_DETECTION_SN + rng.exponential(0.3, spikes))])
        mz, charges = merge_unresolved(mz, charges, stage.resolution)

        height_error, mz_error = rng.standard_normal((2, len(mz)))
        if stage.resolution:
            scatter_ppm = np.sqrt((0.4 + 40 * band / charges) * 50_000 / stage.resolution * mz / 500)
            mz = mz * (
                1 + 1e-6 * (self.mass_error_ppm + 0.4 * rng.standard_normal() + scatter_ppm * mz_error)
            )
        else:
            mz = mz + mz_error * np.sqrt(0.002 + 0.02 / charges)
        charges = charges + height_error * np.hypot(_THERMAL_SD * band, _PEAK_HEIGHT_CV * charges)
        kept = np.flatnonzero(
            (charges >= _DETECTION_SN * band) & (mz >= stage.low_mz) & (mz <= stage.high_mz)
        )
        kept = kept[np.argsort(mz[kept], kind="stable")]
        return mz[kept], charges[kept]


def merge_unresolved(mz: Floats, charges: Floats, resolution: float | None) -> tuple[Floats, Floats]:
    """Sort peaks, and make one centroid of those under one and a half peak widths apart."""
    if not len(mz):
        return mz, charges
    order = np.argsort(mz)
    mz, charges = mz[order], charges[order]
    upper = mz[1:]
    apart_mz = 1.5 * upper * np.sqrt(upper / 200) / resolution if resolution else _TRAP_PEAK_WIDTH_MZ
    starts = np.flatnonzero(np.concatenate([[True], upper - mz[:-1] > apart_mz]))
    total = np.add.reduceat(charges, starts)
    return np.add.reduceat(mz * charges, starts) / total, total
