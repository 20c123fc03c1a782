"""A lab's files as measurements for one kind of model, split by protein, and a model's marks on them."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np
import polars as pl

from mzpilot.callbacks import Note
from mzpilot.chemistry.modifications import ModificationRule
from mzpilot.errors import UserError
from mzpilot.formats.fasta import read_fasta
from mzpilot.formats.libraries import holds_fragments, is_spectrum_library, read_library
from mzpilot.formats.peptide_notation import PeptideRows
from mzpilot.formats.peptide_tables import open_results, read_run_folders, table_peptides
from mzpilot.models import evaluation
from mzpilot.models.base import PeptideModel
from mzpilot.models.card import Source
from mzpilot.models.charge import ChargeModel
from mzpilot.models.evaluation import Marks
from mzpilot.models.fragments import FragmentModel
from mzpilot.models.measurements import (
    PRECURSOR,
    Candidates,
    Measured,
    ResponseSet,
    bare,
    combine_runs,
    fold,
    isobaric,
    parse_peptides,
    precursors,
)
from mzpilot.models.response import ResponseModel
from mzpilot.models.retention import RetentionModel, match_scale

Kind = Literal["response", "fragments", "retention", "charge"]
MIN_RUN_PEPTIDES = 10  # fewer cannot tie a run's times to the iRT scale
_NEEDS = {
    "response": "intensities of peptides from the FASTA file's proteins",
    "fragments": "b and y ions of ordinal 3 or more",
    "retention": f"runs with the retention times of {MIN_RUN_PEPTIDES} or more peptides",
    "charge": "precursor charges of 2 or 3",
}


def _read_rows(kind: Kind, path: Path, fixed: Sequence[ModificationRule]) -> PeptideRows:
    if kind == "fragments":
        return read_library(path, () if path.is_dir() else fixed)
    if path.is_dir():
        return read_run_folders(path)
    if is_spectrum_library(path):
        read = read_library(path, fixed)
        read = replace(
            read, table=read.table.unique(PRECURSOR, maintain_order=True).with_columns(run=pl.lit(""))
        )
    else:
        table = open_results(path)
        read = table_peptides(table, fixed)
        if not holds_fragments(table):
            return read
    # A library's intensities are those of fragments, and say nothing of the precursor's.
    return replace(read, table=read.table.with_columns(intensity=pl.lit(None, pl.Float64)))


def _reduced(kind: Kind, rows: pl.DataFrame) -> pl.DataFrame:
    """The columns of `Measured` for this kind of model."""
    intensity = pl.col("intensity")
    if kind == "response":
        return combine_runs(rows)
    if kind == "retention":
        # Rows come strongest first, so this is the time of the strongest charge.
        times = rows.drop_nulls("rt").unique(["run", "peptide"], keep="first", maintain_order=True)
        is_usable = (pl.len() >= MIN_RUN_PEPTIDES) & (pl.col("rt").n_unique() > 1)
        return times.filter(is_usable.over("run")).select("run", "peptide", "protein", "rt")
    if kind == "charge":
        share = pl.when(intensity.max().over("peptide") > 0).then(intensity.fill_null(0)).otherwise(1.0)
        return rows.filter(pl.col("charge") > 1).select("peptide", "charge", "protein", share=share)
    return rows


@dataclass(frozen=True)
class LabData:
    """`sets` has an entry a file. For response, `proteins` has them matched to the FASTA file."""

    kind: Kind
    sets: list[Measured]
    proteins: list[ResponseSet]

    @classmethod
    def read(
        cls,
        kind: Kind,
        paths: Sequence[Path],
        fasta: Path | None,
        fixed: Sequence[ModificationRule],
        note: Note,
    ) -> "LabData":
        if not paths:
            raise UserError("Name at least one table, library or run folder.")
        if kind == "response" and not fasta:
            raise UserError("A response model needs --fasta, to know which peptides were not seen.")
        candidates = Candidates(read_fasta(fasta)) if fasta and kind == "response" else None
        sets, proteins = [], []
        for path in dict.fromkeys(paths):
            read = _read_rows(kind, path, fixed)
            for text in read.notes:
                note(text)
            table = _reduced(kind, read.table)
            digest = hashlib.sha256("\n".join(table["peptide"].unique().sort()).encode()).hexdigest()
            sets.append(Measured(Source(path.resolve().name, sha256=digest), table))
            if candidates:
                proteins.append(ResponseSet.match(sets[-1], candidates))
            if (proteins or sets)[-1].table.is_empty():
                raise UserError(f"{path} has no {_NEEDS[kind]}. Give a file that has them.")
        return cls(kind, sets, proteins)

    def split(self) -> tuple["LabData", "LabData"]:
        """Four fifths of the proteins to train on, and the rest. No sequence is on both sides."""
        if self.kind == "response":
            test = [data.where(fold(data.protein_names) == 0) for data in self.proteins]
            rest = [data.apart_from(test) for data in self.proteins]
            return self._with(proteins=rest), self._with(proteins=test)
        sequence = isobaric(bare(pl.col("peptide")))
        owner = pl.coalesce(pl.col("protein").str.split(";").list.first(), sequence)
        held = [data.where(fold(data.table.select(owner).to_series()) == 0) for data in self.sets]
        taken = pl.concat([data.table.select(sequence) for data in held]).to_series().implode()
        kept = [data.where(~sequence.is_in(taken)) for data in self.sets]
        return self._with(sets=kept), self._with(sets=held)

    def _with(self, sets: Sequence[Measured] = (), proteins: Sequence[ResponseSet] = ()) -> "LabData":
        proteins = [data for data in proteins if len(data.table)]
        sets = [data for data in sets if len(data.table)] or [data.measured for data in proteins]
        return LabData(self.kind, sets, proteins)

    def count_peptides(self) -> int:
        if self.kind == "response":
            return sum(len(data.table.filter(pl.col("intensity") > 0)) for data in self.proteins)
        return len({peptide for data in self.sets for peptide in data.table["peptide"]})

    def runs(self) -> list[Measured]:
        """Each run apart, since each has a gradient of its own."""
        runs = (replace(data, table=run) for data in self.sets for run in data.table.partition_by("run"))
        return [run for run in runs if run.table["rt"].n_unique() > 2]

    def response_table(self) -> tuple[list[ResponseSet], pl.DataFrame]:
        """The proteins that can be marked, and their candidates in one table."""
        sets = [evaluation.testable(data) for data in self.proteins]
        tables = [
            data.table.with_columns(pl.col("protein").cast(pl.Int64) * len(sets) + at)
            for at, data in enumerate(sets)
        ]
        return sets, pl.concat(tables) if tables else pl.DataFrame()

    def marks(self, model: PeptideModel) -> Marks | None:
        """None if there is nothing here that can be marked."""
        if not self.sets:
            return None
        if isinstance(model, ResponseModel):
            sets, table = self.response_table()
            scores = np.concatenate([model.score(data.proteome, data.peptides) for data in sets])
            return evaluation.response_marks(table, scores) if len(table) else None
        if isinstance(model, RetentionModel):
            return _retention_marks(self.runs(), model)
        table = pl.concat([data.table for data in self.sets], how="vertical_relaxed")
        if isinstance(model, ChargeModel):
            best = evaluation.dominant_charges(table)
            predicted = model.predict(parse_peptides(best["peptide"]))
            return evaluation.charge_marks(best["charge"].to_numpy(), predicted) if len(best) else None
        assert isinstance(model, FragmentModel)
        table = _first_spectra(self.sets).filter(evaluation.competes())
        predicted_ions = evaluation.predicted_ions(model, precursors(table))
        return evaluation.fragment_marks(table, predicted_ions) if len(table) else None


def _first_spectra(sets: Sequence[Measured]) -> pl.DataFrame:
    """A precursor that is in several libraries is marked on the first."""
    table = pl.concat(
        [data.table.with_columns(library=at) for at, data in enumerate(sets)], how="vertical_relaxed"
    )
    return table.filter(pl.col("library") == pl.col("library").min().over(PRECURSOR))


def _retention_marks(runs: Sequence[Measured], model: RetentionModel) -> Marks | None:
    """Each run's times are tied to the predictions, and then counted in shares of the run's own span."""
    measured, predicted = [], []
    for run in runs:
        times, irt = run.table["rt"].to_numpy(), model.predict(parse_peptides(run.table["peptide"]))
        if len(times) >= MIN_RUN_PEPTIDES:
            first, span = np.quantile(times, 0.005), evaluation.span(times) or np.ptp(times)
            measured.append((times - first) / span)
            predicted.append((match_scale(irt, irt, times) - first) / span)
    if not measured:
        return None
    return evaluation.retention_marks(np.concatenate(measured), np.concatenate(predicted), 1)
