"""A run's records, put together: identifications, and the reporter ions that belong to each."""

import functools
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from mzpilot.chemistry.kits import Kit
from mzpilot.quant.composition import Floats
from mzpilot.quant.reporters import CHANNEL_COLUMN
from mzpilot.search import matching
from mzpilot.search.engine import SearchEngine
from mzpilot.search.fdr import ACCEPTED_Q
from mzpilot.search.inference import infer_proteins
from mzpilot.search.psms import psm_table
from mzpilot.search.space import SearchSpace
from mzpilot.workflows.analyser import Learned
from mzpilot.workflows.records import Records, RunInfo

MIN_ISOLATION_SPECIFICITY = 0.5


@dataclass(frozen=True)
class RunResult:
    info: RunInfo
    records: Records
    learned: Learned
    engine: SearchEngine | None
    is_final: bool

    @property
    def kit(self) -> Kit | None:
        return self.learned.choice.kit

    @functools.cached_property
    def facts(self) -> NDArray[np.void]:
        return np.ascontiguousarray(self.records.rows["facts"])

    @functools.cached_property
    def heights(self) -> Floats:
        """A row for each scan, and a column for each channel of the kit."""
        columns = [CHANNEL_COLUMN[name] for name in self.kit.channels] if self.kit else []
        return self.records.rows["heights"][:, columns].astype(np.float64)

    @functools.cached_property
    def quant_rows(self) -> NDArray[np.intp]:
        return np.flatnonzero(self.facts["ms_level"] == (self.learned.choice.level or 0))

    @functools.cached_property
    def searched_rows(self) -> NDArray[np.intp]:
        """Live, scans from before the kit was recognised were searched under the wrong tag, and are left out."""
        return np.flatnonzero(self.facts["tag_mass"] == self.learned.choice.tag_mass)

    @functools.cached_property
    def space(self) -> SearchSpace:
        assert self.engine
        return SearchSpace.of(self.engine.settings, self.learned.choice.tag_mass)

    @functools.cached_property
    def _scored(self) -> tuple[pl.DataFrame, bool]:
        assert self.engine
        matches = self.records.rows["match"]
        rows = self.searched_rows[~np.isnan(matches[self.searched_rows, matching.SCORE])]
        rt_min = self.facts["rt_min"][rows]
        table, is_rescored = psm_table(self.engine, self.space, matches[rows], rt_min)
        return infer_proteins(table.with_columns(row=rows, rt_min=rt_min)), is_rescored

    @property
    def psms(self) -> pl.DataFrame:
        """Needs an engine. `row` is the scan's row in the records."""
        return self._scored[0]

    @property
    def is_rescored(self) -> bool:
        return self._scored[1]

    @functools.cached_property
    def accepted(self) -> pl.DataFrame:
        return self.psms.filter(pl.col("q_value") <= ACCEPTED_Q, ~pl.col("is_decoy"))

    def evidence(self) -> pl.DataFrame:
        """What pooling with other runs needs. PSMs that can quantify have a `floor` and a height for each channel."""
        psms = self.psms
        owner = (
            self.quant_rows if self.learned.choice.level == 2 else self.facts["parent_row"][self.quant_rows]
        )
        scans = self.quant_rows[(owner >= 0) & (self.facts["reporter_sum"][self.quant_rows] > 0)]
        owner = scans if self.learned.choice.level == 2 else self.facts["parent_row"][scans]
        reporters = pl.DataFrame(
            {"row": owner.astype(np.int64), "floor": self.facts["detection_floor"][scans].astype(np.float64)}
            | dict(
                zip(self.kit.channels if self.kit else (), np.nan_to_num(self.heights[scans]).T, strict=True)
            )
        )
        is_usable = (psms["q_value"] <= ACCEPTED_Q) & (psms["bare_n_terminus"] + psms["bare_lysines"] == 0)
        is_usable &= pl.Series(
            ~(self.facts["isolation_specificity"][psms["row"].to_numpy()] < MIN_ISOLATION_SPECIFICITY)
        )
        usable = (
            reporters.filter(pl.col("row").is_in(psms["row"].filter(is_usable).implode()))
            .group_by("row")
            .sum()
        )
        # Of the rejected PSMs, only each protein's best has a say in protein FDR.
        matters = (pl.col("q_value") <= ACCEPTED_Q) | (
            pl.col("score") == pl.col("score").max().over("protein")
        )
        kept = psms.filter(matters).select("row", "sequence", "protein", "score", "is_decoy", "q_value")
        return kept.join(usable, "row", "left", maintain_order="left").drop("row")
