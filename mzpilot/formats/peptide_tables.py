"""Identified peptides with their signal and times: MaxQuant, FragPipe, DIA-NN, our runs, or a plain table."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from mzpilot.chemistry.modifications import ModificationRule
from mzpilot.errors import UserError
from mzpilot.formats.files import open_binary, read_text
from mzpilot.formats.peptide_notation import ALKYLATION, PeptideRows, labelled_error, with_proforma
from mzpilot.formats.tables import Table, column_key, read_table

MAX_Q_VALUE = 0.01
MAX_CHARGE = 20
MAX_RESULT_BYTES = 1024**3
_MODIFIED = (
    "FullUniModPeptideName",
    "ModifiedPeptideSequence",
    "Peptide Modified Sequence",
    "modification_sequence",
    "Modified sequence",
    "ModifiedPeptide",
)
_PLAIN = ("peptide", "Peptide Sequence", "Sequence", "peptides")
PEPTIDE = (*_PLAIN, *_MODIFIED)
CHARGE = ("charge", "PrecursorCharge", "prec_z", "z")
PROTEIN = (
    "protein",
    "Leading razor protein",
    "Protein.Group",
    "ProteinGroups",
    "Proteins",
    "ProteinId",
    "ProteinName",
)
TIME = (
    "rt",
    "rt_min",
    "Retention time",
    "Retention",
    "irt",
    "NormalizedRetentionTime",
    "Tr_recalibrated",
    "RT_detected",
)
_RUN = ("run", "Raw file", "Spectrum File", "File.Name")
_INTENSITY = ("precursor_intensity", "Precursor.Quantity", "intensity")
_FLAGS = ("is_decoy", "decoy", "Reverse", "Potential contaminant", "Contaminant")
_UNWANTED_PROTEIN = r"(?i)^(rev_|decoy_|con_|contam_)"
# A column a run: MaxQuant's peptides.txt, FragPipe's combined tables and DIA-NN's precursor matrix.
_RUN_COLUMN = re.compile(
    r"Intensity[ .].+|(?!.*(LFQ|Precursor|Total|Unique) Intensity).+ Intensity|.+\.(?i:raw|mzml|d|dia|wiff)"
)
_NOT_A_RUN = {"intensitycoverage", "intensityl", "intensitym", "intensityh"}
_ASSIGNED = re.compile(r"(\d*)(?:[A-Z]|N-term)\((-?[\d.]+)\)")


def _read_parquet(path: Path) -> Table:
    wanted = {column_key(name) for name in (*PEPTIDE, *CHARGE, *PROTEIN, *TIME, *_RUN, *_INTENSITY, *_FLAGS)}
    wanted |= {"qvalue", "fragmenttype", "fragmentseriesnumber", "fragmentcharge", "fragmentlosstype"}
    try:
        with open_binary(path) as stream:
            frame = pl.read_parquet(stream)
        frame = frame.select(
            name for name in frame.columns if column_key(name) in wanted | {"relativeintensity"}
        )
        rows = [list(row) for row in frame.cast(pl.String).fill_null("").iter_rows()]
    except (OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException):
        raise UserError(f"{path} is not a Parquet file, or is damaged. Copy it again.") from None
    return Table(path, tuple(frame.columns), rows, list(range(1, len(rows) + 1)), "\t")


def open_results(path: Path) -> Table:
    """A program's table of peptides or fragments, as text or as DIA-NN's Parquet."""
    if path.suffix.lower() == ".parquet":
        return _read_parquet(path)
    return read_table(path, [PEPTIDE], max_bytes=MAX_RESULT_BYTES)


def _fragpipe_peptide(sequence: str, assigned: str) -> str:
    """FragPipe's modified peptides have rounded masses, and its list of assigned shifts has exact ones."""
    parts = ["", *sequence]
    for position, mass in _ASSIGNED.findall(assigned):
        parts[min(int(position or 0), len(sequence))] += f"[{float(mass):+.4f}]"
    return "".join(parts)


def peptide_texts(table: Table) -> list[str]:
    """Each row's peptide as it is written, from the column that shows its modifications."""
    if table.has("Assigned Modifications"):
        return list(map(_fragpipe_peptide, table.text(_PLAIN), table.text("Assigned Modifications")))
    if not table.has(_MODIFIED):
        return table.text(_PLAIN)
    pairs = zip(table.text(_MODIFIED), table.text(_PLAIN, optional=True), strict=True)
    return [modified or plain for modified, plain in pairs]


def is_trusted(table: Table) -> NDArray[np.bool_]:
    """Rows that are no decoy or contaminant, and pass 1% FDR where the table has q-values."""
    trusted = ~(table.numbers("q_value", optional=True) > MAX_Q_VALUE)
    for flag in _FLAGS:
        trusted &= np.array(
            [cell.lower() not in ("+", "1", "true") for cell in table.text(flag, optional=True)], bool
        )
    proteins = pl.Series(table.text(PROTEIN, optional=True), dtype=pl.String)
    return trusted & ~proteins.str.contains(_UNWANTED_PROTEIN).to_numpy()


def precursor_columns(table: Table) -> pl.DataFrame:
    """`run`, `peptide` as written, `charge`, `protein` and `rt` for every row. What is not given is null."""
    if any(column_key(name).startswith("reporterintensity") for name in table.columns):
        raise labelled_error(table.path)
    charge = table.numbers(CHARGE, optional=True)
    is_charge = np.isnan(charge) | ((charge % 1 == 0) & (charge >= 1) & (charge <= MAX_CHARGE))
    table.check(CHARGE, is_charge, f"a whole number from 1 to {MAX_CHARGE}")
    columns = {
        "run": pl.Series(table.text(_RUN, optional=True), dtype=pl.String),
        "peptide": pl.Series(peptide_texts(table), dtype=pl.String),
        "charge": pl.Series(charge).fill_nan(None).cast(pl.Int64),
        "protein": pl.Series(table.text(PROTEIN, optional=True), dtype=pl.String).replace("", None),
        "rt": pl.Series(table.numbers(TIME, optional=True)).fill_nan(None),
    }
    return pl.DataFrame(columns)


def table_peptides(table: Table, fixed: Sequence[ModificationRule] = (ALKYLATION,)) -> PeptideRows:
    """A row for each `run`, `peptide` and `charge`, with `protein`, `rt` and `intensity` where known."""
    rows, trusted = precursor_columns(table), is_trusted(table)
    by_run = [
        name for name in table.columns if _RUN_COLUMN.fullmatch(name) and column_key(name) not in _NOT_A_RUN
    ]
    if by_run and not table.has(_RUN):
        parts = [rows.with_columns(run=pl.lit(name), intensity=table.numbers(name)) for name in by_run]
    else:
        parts = [rows.with_columns(intensity=table.numbers(_INTENSITY, optional=True))]
    read = with_proforma(table.path, pl.concat([part.filter(trusted) for part in parts]), fixed)
    # A precursor that was fragmented several times is counted once, where it was strongest.
    strongest = (
        read.table.with_columns(pl.col("intensity").fill_nan(None))
        .sort("intensity", descending=True, nulls_last=True, maintain_order=True)
        .unique(["run", "peptide", "charge"], keep="first", maintain_order=True)
    )
    return PeptideRows(strongest, read.notes)


def _is_labelled(run: Path) -> bool:
    path = run / "summary.json"
    try:
        return json.loads(read_text(path))["kit"] is not None
    except (ValueError, KeyError, TypeError):
        raise UserError(f"{path} does not say which kit the run used. Analyse the run again.") from None


def read_run_folders(folder: Path) -> PeptideRows:
    """The unlabelled runs of an output folder, or one run's own folder."""
    runs = [run for run in (folder, *sorted(folder.glob("*"))) if (run / "psms.tsv").is_file()]
    if not runs:
        raise UserError(
            f"{folder} holds no run with a psms.tsv. Name the --out folder of a run with a FASTA."
        )
    tables, notes = [], []
    for run in runs:
        if _is_labelled(run):
            notes.append(f"Left out {run}, which is labelled.")
            continue
        table = open_results(run / "psms.tsv")
        if is_trusted(table).any():
            tables.append(table_peptides(table, ()).table.with_columns(run=pl.lit(run.resolve().name)))
        else:
            notes.append(f"Left out {run}, which has no match at 1% FDR.")
    if not tables:
        raise UserError(f"{folder} has no unlabelled run with peptides, which the models need. {notes[0]}")
    return PeptideRows(pl.concat(tables), tuple(notes))
