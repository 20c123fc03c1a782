"""The models alone: files in, tables of predictions out. `flags` says why a row is an extrapolation."""

from pathlib import Path

import numpy as np
import polars as pl

from mzpilot.chemistry.peptide import Peptide
from mzpilot.domain.proteome import Proteome
from mzpilot.errors import UserError
from mzpilot.formats.fasta import read_fasta
from mzpilot.formats.peptide_notation import parse_notation
from mzpilot.formats.peptide_tables import CHARGE, MAX_CHARGE, PEPTIDE
from mzpilot.formats.tables import Table, column_key, read_table
from mzpilot.formats.targets import read_targets
from mzpilot.models.base import batches
from mzpilot.models.charge import CHARGES, ChargeModel, best_charges
from mzpilot.models.evaluation import predicted_ions
from mzpilot.models.fragments import FragmentModel
from mzpilot.models.response import MAX_MASS_DA, MIN_MASS_DA, ResponseModel, alkylated, tryptic_candidates
from mzpilot.models.retention import RetentionModel
from mzpilot.models.runtime import Progress, no_progress
from mzpilot.transitions.targets import find_targets

_FLAG_BATCH = 20_000


def _chosen_proteins(proteome: Proteome, targets: Path) -> Proteome:
    found = find_targets(read_targets(targets), proteome)
    proteins = dict.fromkeys(protein for target in found for protein in target.proteins)
    return Proteome.from_entries((proteome.headers[at], proteome.sequence(at)) for at in proteins)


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
    scores, sequences = model.score(proteome, peptides, progress), peptides.sequences(proteome.residues)
    flags = [
        flag
        for rows in batches(len(sequences), _FLAG_BATCH)
        for flag in model.flags(alkylated(sequences[rows]))
    ]
    calls = model.calls(scores)
    table = (
        pl.DataFrame({"protein": peptides.protein, "peptide": sequences, "score": scores.round(4)})
        .with_columns(*([] if calls is None else [pl.Series("call", calls)]), flags=pl.Series(flags))
        .sort("protein", "score", descending=[False, True], maintain_order=True)
        .unique(["protein", "peptide"], keep="first", maintain_order=True)
        .with_columns(rank=pl.int_range(1, pl.len() + 1).over("protein"))
    )
    names = pl.Series(proteome.names)
    barren = names.gather(np.setdiff1d(np.arange(len(proteome)), peptides.protein)).to_list()
    ranked = table.with_columns(protein=names.gather(table["protein"]))
    return ranked.select("protein", "peptide", "score", "rank", pl.col("^(call|flags)$")), barren


def _read_peptides(path: Path) -> tuple[Table, list[Peptide]]:
    """A table with a `peptide` column, or a bare list with any charges in its second column."""
    names = set(map(column_key, PEPTIDE))
    table = read_table(path, is_header=lambda cells: not names.isdisjoint(map(column_key, cells)))
    peptides = []
    for row, text in enumerate(table.text(PEPTIDE if any(table.columns) else 0)):
        try:
            peptides.append(parse_notation(text))
        except UserError as error:
            raise table.error(row, str(error)) from None
    if not peptides:
        raise UserError(f"{path} lists no peptide. Put one on each line below the header.")
    return table, peptides


def _listed(peptides: list[Peptide], flags: list[str], **columns: np.ndarray) -> pl.DataFrame:
    return pl.DataFrame({"peptide": list(map(str, peptides)), **columns, "flags": flags})


def predict_fragments(model: FragmentModel, path: Path, progress: Progress = no_progress) -> pl.DataFrame:
    table, peptides = _read_peptides(path)
    is_bare_list = not any(table.columns) and len(table.columns) > 1
    charges = table.integers(1 if is_bare_list else CHARGE, 1, MAX_CHARGE)
    if lone := [row for row, peptide in enumerate(peptides) if len(peptide.sequence) < 2]:
        raise table.error(lone[0], "a single residue has no fragments. Remove the line.")
    listed = _listed(peptides, model.flags(peptides, charges), charge=charges)
    ions = predicted_ions(model, listed, progress)
    return ions.select(
        pl.exclude("intensity", "flags"), pl.col("intensity").cast(pl.Float64).round(5), "flags"
    )


def predict_retention(model: RetentionModel, path: Path, progress: Progress = no_progress) -> pl.DataFrame:
    _, peptides = _read_peptides(path)
    return _listed(peptides, model.flags(peptides), irt=model.predict(peptides, progress).round(2))


def predict_charge(
    model: ChargeModel, path: Path, max_charge: int = 3, progress: Progress = no_progress
) -> pl.DataFrame:
    _, peptides = _read_peptides(path)
    chances = model.probabilities(peptides, progress)
    columns = {f"p_{charge}": chances[:, at].round(4) for at, charge in enumerate(CHARGES)}
    return _listed(peptides, model.flags(peptides), charge=best_charges(chances, max_charge), **columns)
