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
from mzpilot.search.psms import IS_LABELLED, peptides, psm_table
from mzpilot.search.space import SearchSpace
from mzpilot.workflows.analyser import Learned
from mzpilot.workflows.evidence import evidence_table
from mzpilot.workflows.records import Records, RunInfo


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
        """Live, scans from before the kit was recognised had the wrong tag, and are left out."""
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
        table, is_rescored = psm_table(self.engine, self.space, matches[rows], rt_min, self.is_final)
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

    def reporter_scans(self) -> pl.DataFrame:
        """A row for each quantifying scan. `scan` is the row of the MS2 scan that it belongs to."""
        rows, channels = self.quant_rows, self.kit.channels if self.kit else ()
        owner = rows if self.learned.choice.level == 2 else self.facts["parent_row"][rows]
        return pl.DataFrame(
            {"scan": owner.astype(np.int64)}
            | {name: self.facts[name][rows] for name in ("ssn", "injection_ms")}
            | dict(zip(channels, self.heights[rows].T, strict=True))
        )

    def evidence(self) -> pl.DataFrame:
        """What pooling with other runs needs. Modifications are spelled out only once the run is final."""
        psms, channels = self.psms, self.kit.channels if self.kit else ()
        identified = psms.with_columns(
            scan=pl.col("row").cast(pl.Int64),
            peptide=peptides(psms, self.space) if self.is_final else "sequence",
            is_labelled=IS_LABELLED,
            isolation_specificity=pl.Series(self.facts["isolation_specificity"][psms["row"].to_numpy()]),
        )
        return evidence_table(identified, self.reporter_scans(), channels)
