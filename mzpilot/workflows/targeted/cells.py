"""What is kept of each transition of each injection, and what recent injections lead one to expect."""

import enum
from dataclasses import dataclass

import msgspec
import numpy as np
from numpy.typing import NDArray

from mzpilot.domain.cohort import Analyte
from mzpilot.domain.findings import Alert
from mzpilot.models.panel.levels import Floats, median
from mzpilot.workflows.targeted.columns import Columns
from mzpilot.workflows.targeted.mass_offset import MassOffset


class Flag(enum.IntFlag):
    NO_PEAK = enum.auto()
    WEAK = enum.auto()  # listed in `peaks.tsv`, but not taken as a measurement
    TRUNCATED = enum.auto()
    ION_RATIO = enum.auto()
    LOST_STANDARD = enum.auto()
    FEW_POINTS = enum.auto()
    RETENTION = enum.auto()
    NOT_MONITORED = enum.auto()

    @property
    def words(self) -> tuple[str, ...]:
        return tuple((flag.name or "").lower().replace("_", "-") for flag in self)


# A transition with its heavy partner. NaN is unknown, and an area is NaN where there is no peak.
CELL = np.dtype(
    [
        ("light", "<f4"),
        ("heavy", "<f4"),
        ("apex_min", "<f4"),
        ("room_before_min", "<f4"),  # between the peak and the edge of its window
        ("room_after_min", "<f4"),
        ("flags", "u1"),
        ("is_listed", "?"),  # in this injection's list, or monitored in it
        ("has_standard", "?"),
    ]
)
Cells = NDArray[np.void]


def empty_cells(*shape: int) -> Cells:
    return np.full(shape, np.array((*[np.nan] * 5, Flag.NOT_MONITORED, False, False), CELL))


def levels(cells: Cells) -> Floats:
    """Light over heavy where there is a standard, and else the light area."""
    return cells["light"].astype(float) / np.where(cells["has_standard"], cells["heavy"], 1)


class Injection(msgspec.Struct, frozen=True):
    """A measured injection, as it is stored with its run."""

    run: str
    sent_as: str  # the sender's name for it, which a re-injection shares with the first
    started_s: float
    acquisition: str  # a digest of the data
    is_simulated: bool
    method_version: int | None
    has_list: bool  # whether there was one to match it to
    is_scouting: bool  # it only measures times for the list, and is no part of the cohort
    alerts: list[Alert]  # about its delivery
    analytes: list[Analyte]
    cells: bytes
    part: int = 0  # which of the list's injections it is, from 0
    parts: int = 1
    mass_offset: MassOffset = MassOffset()


@dataclass(frozen=True)
class Usual:
    """By analyte, the medians over recent sound injections."""

    columns: Columns
    light: Floats
    heavy: Floats
    shares: Floats  # of the precursor's signal, for the standard if there is one
    apex_min: Floats  # over the last few only, since columns drift
    seen_share: Floats

    @classmethod
    def of(cls, recent: Cells, columns: Columns) -> "Usual":
        is_whole = recent["flags"] & (Flag.TRUNCATED | Flag.LOST_STANDARD | Flag.RETENTION) == 0
        light, heavy, apex_min = (
            np.where(is_whole, recent[name].astype(float), np.nan) for name in ("light", "heavy", "apex_min")
        )
        guide = np.where(recent["has_standard"], heavy, light)
        totals = np.array([columns.sums(row)[columns.precursor] for row in guide])
        with np.errstate(invalid="ignore", divide="ignore"):
            shares = guide / totals.reshape(guide.shape)
            seen_share = np.isfinite(light).sum(axis=0) / recent["is_listed"].sum(axis=0)
        # One earlier injection may itself be the odd one out.
        shares[:, np.isfinite(shares).sum(axis=0) < 3] = np.nan
        return cls(columns, median(light), median(heavy), median(shares), median(apex_min[-3:]), seen_share)

    @classmethod
    def unknown(cls) -> "Usual":
        return cls.of(empty_cells(0, 0), Columns())

    def of_analytes(self, values: Floats, analytes: list[Analyte]) -> Floats:
        places = self.columns.places
        return np.array([values[places[each]] if each in places else np.nan for each in analytes])
