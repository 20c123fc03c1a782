"""Reading any cohort table, and writing ours and MSstats's."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from mzpilot.domain.cohort import Cohort, Sample
from mzpilot.domain.text import counted
from mzpilot.errors import UserError
from mzpilot.formats import cohort_samples as described
from mzpilot.formats.cohort_long import AREA, LOG2, PROTEIN, read_long
from mzpilot.formats.numbers import MISSING, is_number
from mzpilot.formats.tables import Table, column_key, read_table

if TYPE_CHECKING:
    import polars as pl

# Numbers that describe the subject or the injection, and must never be taken for a protein.
_COVARIATES = (
    *("age", "age years", "sex", "gender", "bmi", "weight", "height", "stage", "grade", "smoking", "smoker"),
    *("pack years", "nodule size", "nodule size mm", "tumour size", "tumor size", "run order", "order"),
    *("injection", "injection order", "visit", "time", "timepoint", "day", "year", "date", "label", "status"),
    *("outcome", "case", "index", "row", "well", "centre", "center"),
)
_MAX_LOG2 = 64
_HEADER_KEYS = {column_key(name) for name in (*described.SAMPLE, *described.CLASS, *PROTEIN, "id", "subject")}


def read_cohort(path: Path, sheet: Path | None = None, covariates: Sequence[str] = ()) -> Cohort:
    """Read a transition-level table, a Skyline or MSstats report, or a table of proteins by samples.

    `sheet` gives or overrides each sample's class, batch, subject and type. `covariates` names the numeric
    columns of a protein-level table that are not proteins.
    """
    table = read_table(
        path, is_header=lambda cells: len(cells) > 1 and not _HEADER_KEYS.isdisjoint(map(column_key, cells))
    )
    if not any(table.columns):
        raise UserError(f"{path} has no column named 'sample'. Add one that names each injection.")
    if not len(table):
        raise UserError(f"{path} has a header and no rows.")
    rows = described.read_sheet(sheet) if sheet else {}
    if not table.has(PROTEIN):
        cohort = _read_wide(table, covariates)
    elif table.has(AREA) or table.has(LOG2):
        cohort = read_long(table)
    else:
        cohort = _read_protein_rows(table, rows)
    return replace(cohort, samples=described.with_sheet(cohort.samples, rows, sheet)) if sheet else cohort


def _is_numeric(table: Table, place: int) -> bool:
    """Whether a column is meant to be numbers, so that a stray word in it is an error."""
    cells = [cell for row in table.rows[:40] if (cell := row[place]).casefold() not in MISSING][:9]
    return 2 * sum(map(is_number, cells)) >= len(cells)


def _refuse_repeated(table: Table, names: Sequence[str], mend: str) -> None:
    seen: dict[str, int] = {}
    for row, name in enumerate(names):
        if seen.setdefault(name, row) != row:
            raise table.error(row, f"{name!r} is also on line {table.lines[seen[name]]}. {mend}")


def _read_wide(table: Table, covariates: Sequence[str]) -> Cohort:
    for name in covariates:
        table.text(name)
    names = described.injection_names(table)
    _refuse_repeated(table, names, "Give each injection its own name, and replicates the same `subject`.")
    further = described.other_columns(table, described.DESCRIPTIONS)
    unlisted = described.other_columns(table, [*described.DESCRIPTIONS, *_COVARIATES, *covariates])
    places = [place for place in unlisted if _is_numeric(table, place)]
    proteins = [table.columns[place] for place in places]
    if not proteins:
        raise UserError(f"{table.path} has no column of numbers. Give one column for each protein.")
    if len(set(proteins)) < len(proteins):
        twice = next(name for name in proteins if proteins.count(name) > 1)
        raise UserError(f"{table.path} has two columns named {twice!r}. Keep only one.")
    samples = described.read_samples(table, names, sorted(set(further) - set(places)))
    values = np.column_stack([table.numbers(place) for place in places])
    return _of_proteins(table, list(samples.values()), proteins, values)


def _read_protein_rows(table: Table, sheet: dict[str, Sample]) -> Cohort:
    places = [place for place, name in enumerate(table.columns) if described.run_key(name) in sheet]
    if not places:
        raise UserError(
            f"{table.path} has proteins but no 'area', 'light', 'intensity' or 'log2'. Add one or, if "
            "each sample is a column, give a sample sheet that names those columns with --samples."
        )
    proteins = table.text(PROTEIN)
    _refuse_repeated(table, proteins, "Give each protein one row.")
    values = np.array([table.numbers(place) for place in places])
    return _of_proteins(table, [Sample(table.columns[place]) for place in places], proteins, values)


def _of_proteins(
    table: Table, samples: Sequence[Sample], proteins: Sequence[str], values: NDArray[np.float64]
) -> Cohort:
    is_large = np.abs(values) > _MAX_LOG2
    if not is_large.any():
        # Beside log2 intensities far above it, 0 is what many programs write for "not found".
        is_gap = (values == 0) & ~(np.abs(values[values != 0]) < 5).any()
        notes = (
            (f"{table.path}: {counted(is_gap.sum(), 'zero was', 'zeros were')} read as missing.",)
            if is_gap.any()
            else ()
        )
        return replace(Cohort.of_proteins(samples, proteins, np.where(is_gap, np.nan, values)), notes=notes)
    if (values < 0).any() or 4 * is_large.any(axis=0).sum() < len(proteins):
        row, column = np.argwhere(is_large)[0]
        raise UserError(
            f"{table.path}: {proteins[column]} is {values[row, column]:g} in {samples[row].name}, too large "
            "for a log2 value like the others. Correct it or, if it is no protein, name it with --covariate."
        )
    cohort = Cohort.of_proteins(samples, proteins, np.log2(np.where(values > 0, values, np.nan)))
    return replace(cohort, notes=(f"{table.path} holds intensities, not logarithms: log2 was taken.",))


def cohort_frame(cohort: Cohort) -> "pl.DataFrame":
    """The table of `cohort.tsv`: a row for each injection and analyte."""
    import polars as pl

    texts = {"sample": "name", "class": "label"} | {
        name: name for name in ("type", "batch", "subject", described.QC_FAILURE)
    }
    kinds = {
        **{"protein": pl.String, "peptide": pl.String, "precursor_charge": pl.Int64, "fragment": pl.String},
        **{"product_charge": pl.Int64, "precursor_mz": pl.Float64, "product_mz": pl.Float64},
    }
    taken = {*texts, *kinds, "light", "heavy", "standard", "flags"}
    extra = dict.fromkeys(name for each in cohort.samples for name in each.covariates if name not in taken)
    columns = {title: [getattr(each, name) for each in cohort.samples] for title, name in texts.items()}
    columns |= {name: [each.covariates.get(name, "") for each in cohort.samples] for name in extra}
    samples = pl.DataFrame(columns, dict.fromkeys(columns, pl.String))
    analytes = pl.DataFrame(
        {name: [getattr(each, name) for each in cohort.analytes] for name in kinds}, kinds
    )
    rows, places = np.indices(cohort.light.shape).reshape(2, -1)
    flags = [""] * len(rows)
    for (row, place), words in cohort.flags.items():
        flags[row * len(cohort.analytes) + place] = ";".join(words)
    return pl.DataFrame([*samples[rows], *analytes[places]]).with_columns(
        light=pl.Series(cohort.light.ravel()).round_sig_figs(7),
        heavy=pl.Series(cohort.heavy.ravel()).round_sig_figs(7),
        standard=np.array([each.is_standard for each in cohort.analytes], int)[places],
        flags=pl.Series(flags, dtype=pl.String),
    )
