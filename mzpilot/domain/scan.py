"""What an instrument produces: scans and chromatograms. `None` always means not known."""

from dataclasses import dataclass
from typing import Annotated, Literal

import msgspec
import numpy as np
from numpy.typing import NDArray

# "ft" is an Orbitrap or an ICR cell.
Analyser = Literal["ft", "tof", "ion-trap", "quadrupole", "unknown"]

# These bounds hold for whatever is decoded from the wire. They also keep out NaN and infinity.
Number = Annotated[float, msgspec.Meta(ge=-1e12, le=1e12)]
Text = Annotated[str, msgspec.Meta(max_length=2000)]
Level = Annotated[int, msgspec.Meta(ge=1, le=20)]
Charge = Annotated[int, msgspec.Meta(ge=-1000, le=1000)]


class Precursor(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """One isolated ion. An SPS-MS3 scan has one for each notch, and often one for the peptide too."""

    mz: Number  # the selected ion: monoisotopic where the instrument could tell
    charge: Charge | None = None
    parent_id: Text | None = None  # the native ID of the scan in which the ion was selected
    parent_level: Level | None = None  # that scan's MS level, where the source says so
    isolation_low_mz: Number | None = None
    isolation_high_mz: Number | None = None
    activation: Text | None = None  # "hcd", "cid", "etd", ...
    collision_energy: Number | None = None  # in the instrument's own unit


class ScanHeader(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """Everything about a scan but its peaks."""

    native_id: Text
    ms_level: Level
    rt_min: Number | None = None
    analyser: Analyser = "unknown"
    polarity: Literal["positive", "negative"] | None = None
    precursors: Annotated[tuple[Precursor, ...], msgspec.Meta(max_length=1000)] = ()
    injection_ms: Number | None = None
    max_injection_ms: Number | None = None
    agc_target: Number | None = None  # charges
    agc_fill: Number | None = None  # the share of the target that was reached
    resolution: Number | None = None
    faims_cv: Number | None = None  # volts
    low_mz: Number | None = None  # the scan range
    high_mz: Number | None = None
    filter_string: Text | None = None  # Thermo's one-line description of the scan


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
    native_id: Text
    kind: Literal["srm", "tic", "other"] = "other"
    precursor_mz: Number | None = None
    product_mz: Number | None = None
    collision_energy: Number | None = None
    polarity: Literal["positive", "negative"] | None = None


@dataclass(frozen=True, slots=True, eq=False)
class Chromatogram:
    header: ChromatogramHeader
    rt_min: NDArray[np.float64]
    intensity: NDArray[np.float32]
