"""The choices that a vendor's file needs and an assay does not hold."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from mzpilot.errors import UserError

Energies = Literal["auto", "keep", "instrument"]

_BOUNDS = {
    "run_length_min": (0.1, 1440),
    "window_min": (0.05, 1440),
    "dwell_ms": (0.1, 10_000),
    "declustering_v": (0, 400),
    "primaries": (1, 100),
    "experiment": (0, 100),
}


@dataclass(frozen=True, kw_only=True)
class ExportOptions:
    """How to write a list or method.

    Parameters
    ----------
    run_length_min
        How long a transition without a retention time is monitored.
    window_min
        The full window of a transition that has a retention time but no window.
    unscheduled
        Ignore the retention times, and monitor everything throughout the run.
    triggered
        Write a triggered list (vantage, sciex, agilent, agilent12).
    primaries
        How many transitions of each precursor are primary in a triggered list.
    energies
        keep: the assay's collision energies. instrument: this instrument's equation. auto: keep them unless
        they were made for another instrument.
    dwell_ms
        The dwell time, for lists that have one.
    declustering_v
        SCIEX's declustering potential.
    template
        A table exported from your own method editor, whose columns are followed.
    model
        The Thermo model named in method XML, such as OrbitrapAscend.
    experiment
        The experiment of the Thermo method that takes the list, from 0: by default 1, or 0 with inclusion.
    inclusion
        In method XML, fill the inclusion filter of a data-dependent method instead of a targeted scan.
    """

    run_length_min: float = 60.0
    window_min: float = 4.0
    unscheduled: bool = False
    triggered: bool = False
    primaries: int = 2
    energies: Energies = "auto"
    dwell_ms: float = 20.0
    declustering_v: float = 80.0
    template: Path | None = None
    model: str | None = None
    experiment: int | None = None
    inclusion: bool = False

    def __post_init__(self) -> None:
        for name, (low, high) in _BOUNDS.items():
            value = getattr(self, name)
            if value is not None and not low <= value <= high:
                raise UserError(f"--{name.replace('_', '-')} is {value:g}. It must be from {low} to {high}.")
