"""The models alone: files in, tables of predictions out. `flags` says why a row is an extrapolation."""

import contextlib
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from mzpilot.callbacks import Progress, no_progress
from mzpilot.chemistry.peptide import Peptide
from mzpilot.domain.proteome import Proteome
from mzpilot.errors import UserError
from mzpilot.formats.fasta import read_fasta
from mzpilot.formats.peptide_notation import parse_notation
from mzpilot.formats.peptide_tables import CHARGE, MAX_CHARGE, PEPTIDE, peptide_texts
from mzpilot.formats.tables import Table, column_key, read_table
from mzpilot.models.charge import CHARGES, ChargeModel, best_charges
from mzpilot.models.coverage import alkylated_pattern
from mzpilot.models.evaluation import ion_table
from mzpilot.models.fragments import FragmentModel
from mzpilot.models.response import MAX_MASS_DA, MIN_MASS_DA, ResponseModel, alkylated, tryptic_candidates
from mzpilot.models.retention import RetentionModel

MAX_RESIDUES = 200
_WITH_CHARGE = re.compile(r"(.+)/([1-9])\+?")


def _chosen_proteins(proteome: Proteome, targets: Path) -> Proteome:
    from mzpilot.formats.targets import read_targets
    from mzpilot.transitions.targets import find_targets

    found = find_targets(read_targets(targets), proteome)
    proteins = dict.fromkeys(protein for target in found for protein in target.proteins)
    return Proteome.from_entries((proteome.headers[at], proteome.sequence(at)) for at in proteins)


def _response_flags(model: ResponseModel, sequences: pl.Series) -> pl.Series:
    outside = sequences.filter(~sequences.str.contains(alkylated_pattern(model.coverage))).unique()
    flags = pl.Series(model.flags(alkylated(outside)), dtype=pl.String)
    return sequences.replace_strict(outside, flags, default="", return_dtype=pl.String)


def predict_response(
    model: ResponseModel, fasta: Path, targets: Path | None = None, progress: Progress = no_progress
) -> tuple[pl.DataFrame, list[str]]:
    """Every tryptic candidate, the best of each protein first; and the proteins that have none."""
    proteome = read_fasta(fasta)
    if targets:
        proteome = _chosen_proteins(proteome, targets)
    peptides = tryptic_candidates(proteome)
    if not len(peptides):
        raise UserError(
            f"No chosen protein of {fasta} has a tryptic peptide of {MIN_MASS_DA:.0f}-{MAX_MASS_DA:,.0f} Da. "
            "Check that it holds protein sequences."
        )
    scores = model.score(proteome, peptides, progress)
    sequences = pl.Series(peptides.sequences(proteome.residues))
    flags = _response_flags(model, sequences)
    calls = model.calls(scores)
    table = (
        pl.DataFrame({"protein": peptides.protein, "peptide": sequences, "score": scores.round(4)})
        .with_columns(*([] if calls is None else [pl.Series("call", calls)]), flags=flags)
        .sort("protein", "score", descending=[False, True], maintain_order=True)
        .unique(["protein", "peptide"], keep="first", maintain_order=True)
        .with_columns(rank=pl.int_range(1, pl.len() + 1).over("protein"))
    )
    names = pl.Series(proteome.names)
    barren = names.gather(np.setdiff1d(np.arange(len(proteome)), peptides.protein)).to_list()
    ranked = table.with_columns(protein=names.gather(table["protein"]))
    return ranked.select("protein", "peptide", "score", "rank", pl.col("^(call|flags)$")), barren


@dataclass(frozen=True)
class _Listed:
    table: Table
    peptides: list[Peptide]
    names: list[str]  # ProForma, as the user wrote it where that was ProForma
    charges: list[str]  # from `PEPTIDE/2`; empty where none is written

    def frame(self, flags: list[str], **columns: np.ndarray) -> pl.DataFrame:
        return pl.DataFrame({"peptide": self.names, **columns, "flags": flags})


def _proforma(text: str) -> tuple[Peptide, str]:
    peptide = parse_notation(text)
    if not 2 <= len(peptide.sequence) <= MAX_RESIDUES:
        raise UserError(f"a peptide must have 2 to {MAX_RESIDUES} residues. Digest it, or remove the line.")
    if text == peptide.sequence:
        return peptide, text
    with contextlib.suppress(UserError):
        if re.sub(r"\[[^\]]*\]-?", "", text) == peptide.sequence and Peptide.parse(text) == peptide:
            return peptide, text
    return peptide, str(peptide)


def _read_peptides(path: Path) -> _Listed:
    """A table with a `peptide` column, or a bare list with any charges in its second column."""
    names = set(map(column_key, PEPTIDE))
    table = read_table(path, is_header=lambda cells: not names.isdisjoint(map(column_key, cells)))
    listed = _Listed(table, [], [], [])
    for row, cell in enumerate(peptide_texts(table) if any(table.columns) else table.text(0)):
        text, charge = found.groups() if (found := _WITH_CHARGE.fullmatch(cell)) else (cell, "")
        try:
            peptide, name = _proforma(text)
        except UserError as error:
            raise table.error(row, str(error)) from None
        listed.peptides.append(peptide)
        listed.names.append(name)
        listed.charges.append(charge)
    if not listed.peptides:
        raise UserError(f"{path} lists no peptide. Put one on each line below the header.")
    return listed


def _charges(listed: _Listed) -> NDArray[np.int64]:
    table = listed.table
    if table.has(CHARGE):
        return table.integers(CHARGE, 1, MAX_CHARGE)
    if all(listed.charges):
        return np.array(listed.charges, np.int64)
    if not any(table.columns) and len(table.columns) > 1:
        return table.integers(1, 1, MAX_CHARGE)
    raise UserError(
        f"{table.path} does not give every peptide's charge. Add a column named charge, "
        "or give the table that `mzpilot predict charge` writes."
    )


def predict_fragments(model: FragmentModel, path: Path, progress: Progress = no_progress) -> pl.DataFrame:
    listed = _read_peptides(path)
    charges = _charges(listed)
    rows = listed.frame(model.flags(listed.peptides, charges), charge=charges)
    ions = ion_table(rows, model.predict(listed.peptides, charges, progress))
    intensity = pl.col("intensity").cast(pl.Float64).round(5)
    return ions.select(pl.exclude("intensity", "flags"), intensity, "flags")


def predict_retention(model: RetentionModel, path: Path, progress: Progress = no_progress) -> pl.DataFrame:
    listed = _read_peptides(path)
    return listed.frame(model.flags(listed.peptides), irt=model.predict(listed.peptides, progress).round(2))


def predict_charge(
    model: ChargeModel, path: Path, max_charge: int = 3, progress: Progress = no_progress
) -> pl.DataFrame:
    listed = _read_peptides(path)
    chances = model.probabilities(listed.peptides, progress)
    columns = {f"p_{charge}": chances[:, at].round(4) for at, charge in enumerate(CHARGES)}
    return listed.frame(model.flags(listed.peptides), charge=best_charges(chances, max_charge), **columns)
