"""A run as the checks see it: columns with a value for each scan, and the sets of rows that they share."""

import copy
import functools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from mzpilot.domain.findings import Alert
from mzpilot.domain.samples import ChannelSample
from mzpilot.domain.scan import Analyser
from mzpilot.errors import UserError
from mzpilot.quant.composition import Floats
from mzpilot.quant.reporters import CHANNEL_COLUMN
from mzpilot.workflows.inputs import Inputs
from mzpilot.workflows.records import ANALYSERS
from mzpilot.workflows.results import RunResult

Rows = NDArray[np.intp]
Flags = NDArray[np.bool_]
Value = TypeVar("Value")

MIN_PSMS = 50
_MIN_FINAL_SCANS = 30
# Without identifications to pick out peptides, the solvent's ions must be outnumbered first.
_UNIDENTIFIED_PATIENCE = 4


@dataclass(frozen=True)
class Unchecked:
    reason: str
    is_waiting: bool = False  # more scans would settle it


Outcome = list[Alert] | Unchecked | None
Check = Callable[["Run"], Outcome]

TOO_FEW_SCANS = Unchecked("too few scans", is_waiting=True)
TOO_FEW_PSMS = Unchecked("too few identifications", is_waiting=True)
NEEDS_FASTA = Unchecked("needs a FASTA file")


class Run:
    """`run["rt_min"]` is a column of the scans' facts."""

    def __init__(self, result: RunResult, inputs: Inputs) -> None:
        self.result, self.inputs, self.limits = result, inputs, inputs.settings.alerts
        self.kit, self.is_final = result.kit, result.is_final
        self._columns: dict[str, NDArray] = {}
        self.memory: dict[Callable, Any] = {}
        self.chosen = np.ones(len(result.records), np.bool_)
        self.psms = result.accepted.sort("row") if result.engine else pl.DataFrame({"row": []})
        self.psm_rows: Rows = self.psms["row"].to_numpy().astype(np.intp)
        self.has_psms = len(self.psms) >= MIN_PSMS
        self.is_identified = np.zeros(len(result.records), np.bool_)
        self.is_identified[self.psm_rows] = True
        children = np.flatnonzero(self["parent_row"] >= 0)
        self.is_identified[children] = self.is_identified[self["parent_row"][children]]
        self.is_quantifying = self["ms_level"] == (result.learned.choice.level or 2)
        self.has_reporters = self.is_quantifying & (self["reporter_sum"] > 0)

    def __getitem__(self, fact: str) -> NDArray:
        if fact not in self._columns:
            self._columns[fact] = np.ascontiguousarray(self.result.facts[fact])
        return self._columns[fact]

    def narrowed(self, chosen: Flags) -> "Run":
        """The same run, with `rows` giving only some of its scans."""
        part = copy.copy(self)
        part.chosen = chosen
        return part

    def rows(self, condition: Flags) -> Rows:
        return np.flatnonzero(condition & self.chosen)

    def peptide_rows(self) -> Rows:
        """The quantifying scans that are of peptides, as well as can be told."""
        is_peptide = self.has_reporters if self.kit else self.is_quantifying & (self["precursor_charge"] > 1)
        if self.has_psms:
            is_peptide = self.is_identified & (is_peptide if self.kit else self.is_quantifying)
        return self.rows(is_peptide)

    def thinned(self, rows: Rows, limit: int, *, keeps_latest: bool = True) -> Rows:
        """At most `limit` rows, evenly chosen. Live, a quarter are the very latest, so no alert is late."""
        latest = limit // 4 if keeps_latest and not self.is_final else 0
        early = max(len(rows) - latest, 0)
        stride = (
            1 << (early // (limit - latest)).bit_length()
        )  # a power of two keeps the choice as the run grows
        return np.concatenate([rows[:early:stride], rows[early:]])

    def has_enough(self, peptide_scans: int, wanted_live: int) -> bool:
        if self.is_final:
            return peptide_scans >= _MIN_FINAL_SCANS
        return peptide_scans >= wanted_live * (1 if self.has_psms else _UNIDENTIFIED_PATIENCE)

    def heights(self, rows: Rows) -> Floats:
        """A column for each channel of the kit, with 0 where there is no peak."""
        assert self.kit
        columns = [CHANNEL_COLUMN[name] for name in self.kit.channels]
        return np.nan_to_num(self.result.records.rows["heights"][rows][:, columns].astype(np.float64))

    def minute(self, row: int | np.integer) -> float | None:
        rt_min = float(self["rt_min"][row])
        return round(rt_min, 3) if np.isfinite(rt_min) else None

    def minutes_between(self, rows: Rows) -> float:
        """From the first row to the last; NaN where times are unknown."""
        return float(self["rt_min"][rows[-1]] - self["rt_min"][rows[0]]) if len(rows) else 0.0

    def analyser(self, rows: Rows) -> Analyser:
        return (
            ANALYSERS[np.bincount(self["analyser"][rows], minlength=1).argmax()] if len(rows) else "unknown"
        )

    @functools.cached_property
    def _sheets(self) -> tuple[tuple[ChannelSample | None, ...] | None, Floats | None, str | None]:
        sheet, lot = self.inputs.samples, self.inputs.lot
        if not self.kit:
            return None, None, None
        if self.inputs.injections:
            name = Path(self.inputs.settings.quant.samples or "").name
            return None, None, f"{name} has no `channel` column, so it is a targeted cohort's sheet."
        try:
            samples = sheet.layout(sheet.plex_of(self.result.info.name), self.kit) if sheet else None
            return samples, lot.matrix(self.kit) if lot else None, None
        except UserError as error:
            return None, None, str(error)

    @property
    def samples(self) -> tuple[ChannelSample | None, ...] | None:
        """What the sample sheet puts in each channel; None without a sheet that fits."""
        return self._sheets[0]

    @property
    def mixing(self) -> Floats | None:
        return self._sheets[1]

    @property
    def sheet_problem(self) -> str | None:
        return self._sheets[2]


def once_a_run(measure: Callable[[Run], Value]) -> Callable[[Run], Value]:
    """For a measure of all of a run's scans that several checks need."""

    @functools.wraps(measure)
    def remembered(run: Run) -> Value:
        if measure not in run.memory:
            run.memory[measure] = measure(run.narrowed(np.ones_like(run.chosen)))
        return run.memory[measure]

    return remembered
