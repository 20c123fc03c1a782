"""What an instrument produces: scans and chromatograms. `None` always means not known."""

from dataclasses import dataclass
from typing import Literal

import msgspec
import numpy as np
from numpy.typing import NDArray

# "ft" is an Orbitrap or an ICR cell.
Analyser = Literal["ft", "tof", "ion-trap", "quadrupole", "unknown"]


class Precursor(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """One isolated ion. An SPS-MS3 scan has one for each notch, and often one for the peptide too."""

    mz: float  # the selected ion: monoisotopic where the instrument could tell
    charge: int | None = None
    parent_id: str | None = None  # the native ID of the scan in which the ion was selected
    parent_level: int | None = None  # that scan's MS level, where the source says so
    isolation_low_mz: float | None = None
    isolation_high_mz: float | None = None
    activation: str | None = None  # "hcd", "cid", "etd", ...
    collision_energy: float | None = None  # in the instrument's own unit


class ScanHeader(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """Everything about a scan but its peaks."""

    native_id: str
    ms_level: int
    rt_min: float | None = None
    analyser: Analyser = "unknown"
    polarity: Literal["positive", "negative"] | None = None
    precursors: tuple[Precursor, ...] = ()
    injection_ms: float | None = None
    max_injection_ms: float | None = None
    agc_target: float | None = None  # charges
    agc_fill: float | None = None  # the share of the target that was reached
    resolution: float | None = None
    faims_cv: float | None = None  # volts
    low_mz: float | None = None  # the scan range
    high_mz: float | None = None
    filter_string: str | None = None  # Thermo's one-line description of the scan


@dataclass(frozen=True, slots=True, eq=False)
class Scan:
    """A centroided spectrum. Arrays are contiguous and finite, and m/z ascends.

    Noise is a polyline over m/z, in the unit of `intensity`.
    """

    header: ScanHeader
    mz: NDArray[np.float64]
    intensity: NDArray[np.float32]
    noise_mz: NDArray[np.float64] | None = None
    noise: NDArray[np.float32] | None = None


class ChromatogramHeader(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    native_id: str
    kind: Literal["srm", "tic", "other"] = "other"
    precursor_mz: float | None = None
    product_mz: float | None = None
    collision_energy: float | None = None
    polarity: Literal["positive", "negative"] | None = None


@dataclass(frozen=True, slots=True, eq=False)
class Chromatogram:
    header: ChromatogramHeader
    rt_min: NDArray[np.float64]
    intensity: NDArray[np.float32]
